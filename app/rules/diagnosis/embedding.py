"""Carries a model's script and its other files in a repro, unchanged, and loads it as `probe.models.script` does."""

import base64
import re
import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from canitrace.probe.contract import Repro

MOST_EMBEDDED_BYTES = 200_000
LOADER = "load_script"
MAIN = "__main__"
# What a check may take from the script by its bare name. It reaches all else through `script`.
_OFFERED = ("model", "inputs", "other_inputs", "dynamic_shapes")
_BARE_NAME = re.compile(r"""#.*|"[^"\n]*"|'[^'\n]*'|\.\w+|(\w+)\b(?!=)""")
_ASSIGNED = re.compile(r"^ *(\w+) = ", re.MULTILINE)
_SEEDS = {"random": "random.seed(0)", "numpy": "numpy.random.seed(0)"}
# A second block of metadata would stop uv, even inside a string.
_METADATA = re.compile(r"^#(?= /// )", re.MULTILINE)
_WRITING = (
    "global folder",
    'folder = pathlib.Path(tempfile.mkdtemp(prefix="repro-")).resolve()',
    "for name, content in FILES.items():",
    "    (folder / name).parent.mkdir(parents=True, exist_ok=True)",
    "    (folder / name).write_bytes(content)",
)
_LINKER = """\
def link(project, folder):
    for path in project.iterdir():
        if path.is_dir() and (folder / path.name).is_dir():
            link(path, folder / path.name)
        elif not (path.name.startswith(".") or (folder / path.name).exists()):
            (folder / path.name).symlink_to(path)"""


@dataclass(frozen=True)
class Project:
    """A repro carries only those of its files that the script is seen to use."""

    script: str
    # In order, with the script's own folder.
    import_paths: Sequence[str]
    working_folder: str
    folders: Sequence[str]
    # Whether it has any file that the repro is not given.
    has_more: bool


def embed(
    files: Mapping[str, bytes],
    unread: Collection[str],
    entry: str,
    repro: Repro,
    imported: Collection[str],
    module: str,
    project: Project | None = None,
) -> str:
    """Defines the loader, which a check may call again for a fresh model. `imported` is what the files import,
    and `module` a name for the script that hides no other.
    """
    carried = _that_fit(files, entry, project.script if project else entry)
    beside = sorted({*files, *unread} - carried.keys())
    seeded = [name for name in _SEEDS if name in imported]
    modules = ["importlib.util", "os", "pathlib", "sys", "tempfile", *{"random"}.intersection(seeded)]
    modules += ["importlib.machinery"] * (not entry.endswith(".py"))
    modules += ["base64"] * any(_encoding(name, content) is None for name, content in carried.items())
    modules += ["shutil"] * bool(project and beside)
    libraries = [*["import numpy"] * ("numpy" in seeded), "import torch"]
    if repro.module == MAIN:
        modules = [*(name for name in modules if not name.startswith("importlib")), "types"]
        libraries = [*repro.setup.splitlines(), *libraries]
    lines = [f"import {', '.join(sorted(modules))}", "", *libraries, ""]
    if repro.imported_first:
        lines += [
            f"import {', '.join(repro.imported_first)}  # Before the model's files of the same name hide them.",
            "",
        ]
    lines += ["FILES = {}", *(f"FILES[{_quoted(name)}] = {bytes_literal(name, carried[name])}" for name in carried)]
    if project and beside:
        lines += [
            "# These are too large to carry, or are the project's alone. Put this file in its root.",
            f"NOT_CARRIED = [{', '.join(map(_quoted, beside))}]",
        ]
    elif beside:
        lines += [
            "# These are too large to carry. Put this file in the model's folder, beside them.",
            f"for name in [{', '.join(map(_quoted, beside))}]:",
            "    FILES[name] = (pathlib.Path(__file__).resolve().parent / name).read_bytes()",
        ]
    sources = [content for name, content in files.items() if name.endswith(".py") or name == entry]
    working = f"folder / {_quoted(project.working_folder)}" if project and project.working_folder else "folder"
    if project:
        functions = [*[_LINKER] * (project.has_more or bool(beside)), _project_unpacker(project, module, bool(beside))]
    else:
        functions = [_unpacker(entry, module if repro.module == MAIN else repro.module)]
    if repro.module == MAIN:
        functions.append(_runner(entry, seeded, working))
    else:
        functions.append(_loader(entry, repro, seeded, sources, working))
    return "\n\n\n".join(["\n".join(lines), *functions])


def _that_fit(files: Mapping[str, bytes], entry: str, script: str) -> dict[str, bytes]:
    """The script always does. Then comes code, and then data, the smallest first."""
    carried, room = {entry: files[entry], script: files[script]}, MOST_EMBEDDED_BYTES
    for name in sorted(
        files.keys() - carried.keys(), key=lambda name: (not name.endswith(".py"), len(files[name]), name)
    ):
        if len(files[name]) <= room:
            carried[name], room = files[name], room - len(files[name])
    return carried


def _unpacker(entry: str, module: str) -> str:
    path = PurePosixPath(entry)
    places = ["str(folder)", *[f"str(folder / {_quoted(str(path.parent))})"] * bool(path.parent.name)]
    if path.stem.isidentifier() and module != path.stem:
        finding = f"sys.path += [{', '.join(places)}]  # Last, as the script has the name of another module."
    else:
        finding = f"sys.path[:0] = [{', '.join(reversed(places))}]"
    return _function("write_files", [*_WRITING, finding, f"sys.argv = [str(folder / {_quoted(entry)})]"])


def _project_unpacker(project: Project, module: str, lacks_files: bool) -> str:
    lines = list(_WRITING)
    if project.folders:
        lines += [f"for name in {list(project.folders)!r}:", "    (folder / name).mkdir(parents=True, exist_ok=True)"]
    if project.has_more or lacks_files:
        lines += ["project, sys.dont_write_bytecode = pathlib.Path(__file__).resolve().parent, True"]
    if lacks_files:
        lines += [
            "for name in NOT_CARRIED:  # Copied, as the script may save over one.",
            "    (folder / name).parent.mkdir(parents=True, exist_ok=True)",
            "    if (project / name).is_file() and not (project / name).is_symlink():",
            "        shutil.copy(project / name, folder / name)",
        ]
    if project.has_more or lacks_files:
        lines += [
            'if (project / "pyproject.toml").exists():',
            "    link(project, folder)  # For whatever else it reads.",
        ]
    script, first = PurePosixPath(project.script), list(project.import_paths)
    if script.stem.isidentifier() and module != script.stem:
        first.remove(own := str(script.parent))
        lines += [f"sys.path += [str(folder / {_quoted(own)})]  # Last, as the script has the name of another module."]
    lines += [
        f"sys.path[:0] = [str(folder / path) for path in {first!r}]",
        f"sys.argv = [str(folder / {_quoted(project.script)})]",
    ]
    return _function("write_files", lines)


def _loader(entry: str, repro: Repro, seeded: list[str], sources: list[bytes], working: str) -> str:
    used = set(_BARE_NAME.findall(repro.check)) - set(_ASSIGNED.findall(repro.check)) | {"model"}
    taken, assigned = [name for name in _OFFERED if name in used], _ASSIGNED.findall(repro.setup)
    lines = [f"global {', '.join(['script', *taken, *assigned])}"]
    if f"{LOADER}()" in repro.check:
        if len(sources) > 1:
            lines += [
                "for name, module in list(sys.modules.items()):",
                '    if folder.name in str(getattr(module, "__dict__", {}).get("__spec__")):',
                "        del sys.modules[name]",
            ]
        lines += ["torch.set_default_dtype(torch.float32)"] * any(b"set_default_" in source for source in sources)
    name, path = _quoted(repro.module), f"folder / {_quoted(entry)}"
    if entry.endswith(".py"):
        finding = f"spec_from_file_location({name}, {path})"
    else:
        finding = f"spec_from_loader({name}, importlib.machinery.SourceFileLoader({name}, str({path})))"
    lines += [
        f"os.chdir({working})",
        *(_SEEDS[name] for name in seeded),
        "torch.manual_seed(0)",
        f"spec = importlib.util.{finding}",
        "script = sys.modules[spec.name] = importlib.util.module_from_spec(spec)",
        "with torch.enable_grad():",
        "    spec.loader.exec_module(script)",
        f"{', '.join(taken)} = {', '.join(f'script.{name}' for name in taken)}",
        *repro.setup.splitlines(),
    ]
    return _function(LOADER, lines)


def _runner(entry: str, seeded: list[str], working: str) -> str:
    lines = [
        "global repro",
        f"os.chdir({working})",
        *(_SEEDS[name] for name in seeded),
        "torch.manual_seed(0)",
        'repro, main = sys.modules["__main__"], types.ModuleType("__main__")',
        f'sys.modules["__main__"], main.__file__ = main, str(folder / {_quoted(entry)})',
        f'exec(compile(FILES[{_quoted(entry)}], main.__file__, "exec"), vars(main))',
    ]
    return _function("run_script", lines)


def _function(name: str, lines: list[str]) -> str:
    return f"def {name}():\n" + textwrap.indent("\n".join(lines), "    ")


def _quoted(text: str) -> str:
    return repr(text) if '"' in text or "'" in text else f'"{repr(text)[1:-1]}"'


def _encoding(name: str, content: bytes) -> str | None:
    """None for what is not text."""
    try:
        return None if "\0" in content.decode() else "utf-8"
    except UnicodeDecodeError:
        # Whatever its coding line says, this gives every byte back.
        return "latin-1" if name.endswith(".py") else None


def bytes_literal(name: str, content: bytes) -> str:
    """Text keeps its lines, and has no escapes unless it needs them."""
    encoding = _encoding(name, content)
    if encoding is None:
        return f'base64.b64decode("""\n{base64.encodebytes(content).decode()}""")'
    text = content.decode(encoding)
    quote = min(("'''", '"""'), key=text.count)
    escaped = re.sub(r"[^\n\t -\[\]-~]", lambda found: repr(found[0])[1:-1], text)
    escaped = re.sub(rf"{quote[0]}(?={quote[0]}{{2}}|{quote[0]}*\Z)", r"\\\g<0>", _METADATA.sub(r"\\x23", escaped))
    if "\\" in text and escaped == text.replace("\\", "\\\\") and not text.endswith("\\"):
        literal = f"r{quote}\n{text}{quote}[1:]"
    else:
        literal = f"{quote}\\\n{escaped}{quote}"
    return f"{literal}.encode({_quoted(encoding) * (encoding != 'utf-8')})"
