"""Reads a cell's command for the C++ compiler, and accepts it only if all that it reads is known.

That is the sources that came with it, and installed folders. A cell runs any other command itself.
"""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from canitrace.probe.contract.kernels import OWN_INCLUDE, SOURCE

# Stand for the scratch folder and the output. No argument or accepted source holds a NUL.
_SCRATCH, _OUTPUT = "\0scratch", "\0output"
# Those that name no file, and neither read nor write one unasked.
_PLAIN_FLAG = re.compile(
    r"-(shared|c|E|P|w|pedantic|pthread|nostdinc|O\w*|g(\d|line-tables-only)?|std=[\w+]+|l[\w+.-]+|W[\w=+-]+"
    r"|m(?!llvm)[\w=.+-]+|[DU]\w+(=[\w.-]*)?|-compile"
    r"|f(no-)?(PIC|pic|openmp(=libg?omp)?|[\w-]*math[\w-]*|signed-zeros|fp-contract=\w+|excess-precision=\w+|wrapv"
    r"|omit-frame-pointer|tree-[\w-]+|unroll-[\w-]+|strict-[\w-]+|visibility[\w=-]+|(data|function)-sections))"
)
# torch, its neighbours and ordinary scripts set these, and no compiler reads them.
_HARMLESS_VARIABLE = re.compile(
    r"_?(PY)?TORCH\w*|(AOTI?|INDUCTOR|ATEN|DNNL|ONEDNN|MKL|OMP|KMP|TRITON|CUDA|CUBLAS|HF|TRANSFORMERS|TOKENIZERS|TF|ORT"
    r"|MASTER|WANDB)_\w+|PYTHON(HASHSEED|WARNINGS)|(LOCAL_)?RANK|WORLD_SIZE|PWD"
)
_INSTALLED_INCLUDE = re.compile(r"(?m)^[ \t]*#[ \t]*include[ \t]*<(?![^>\n]*\.\.)\w[\w./+-]*>")
# What is left once the includes that we follow are taken out. `??/` and a backslash can split a word.
_READS_MORE = re.compile(
    r"(#|%:)\s*(/\*|include|import|embed)|__has_(include|embed)|incbin|\.include|__DATE__|__TIME|\w\\\r?\n\w|\?\?[=/]|\0"
)


class NotCacheableError(ValueError):
    pass


@dataclass(frozen=True)
class Surroundings:
    """As a cell finds them when it starts."""

    compiler: str
    scratch: str
    # Folders that a cell does not write to.
    installed: Sequence[str]
    variables: Mapping[str, str]

    def is_installed(self, path: str) -> bool:
        path = posixpath.normpath(path)
        return any(f"{path}/".startswith(f"{folder}/") for folder in self.installed) and not self.own(path)

    def own(self, path: str) -> str | None:
        """The path within the scratch folder, of a file where torch writes its sources."""
        inner = path.removeprefix(f"{self.scratch}/")
        return inner if inner != path and re.fullmatch(r"(cache|tmp)(/\w[\w.+-]*)+", inner) else None


@dataclass(frozen=True)
class Command:
    """The same in every scratch folder. Equal commands build equal files, until something is installed."""

    arguments: tuple[str, ...]
    # Texts, by their paths within the scratch folder.
    files: tuple[tuple[str, str], ...]
    header_folders: tuple[str, ...]
    library_folders: tuple[str, ...]

    def arguments_in(self, scratch: str, output: str) -> list[str]:
        return [each.replace(_SCRATCH, scratch).replace(_OUTPUT, output) for each in self.arguments]

    def files_in(self, scratch: str) -> dict[str, bytes]:
        return {name: text.replace(_SCRATCH, scratch).encode() for name, text in self.files}


def read_command(
    arguments: Sequence[str], variables: Mapping[str, str], files: Mapping[str, str], around: Surroundings
) -> Command:
    changed = {name for name, _ in variables.items() ^ around.variables.items()}
    if unknown := sorted(name for name in changed if not _HARMLESS_VARIABLE.fullmatch(name)):
        raise NotCacheableError(f"the compiler may read {unknown[0]}, which the cell has changed")
    if list(arguments[:1]) != [around.compiler] or "\0" in "".join(arguments):
        raise NotCacheableError("it is another compiler")
    kept: list[str] = [around.compiler]
    texts: dict[str, str] = {}
    folders: dict[str, list[str]] = {"-I": [], "-L": []}
    rest = iter(arguments[1:])
    for argument in rest:
        if argument in ("-D", "-I", "-L", "-x"):
            argument += next(rest, "")
        if argument == "-o" and next(rest, ""):
            kept += ["-o", _OUTPUT]
        elif argument[:2] in folders and around.is_installed(argument[2:]):
            folders[argument[:2]].append(argument[2:])
            kept.append(argument)
        elif argument in ("-include", "-xc++-header") or _PLAIN_FLAG.fullmatch(argument):
            kept.append(argument)
        elif re.fullmatch(SOURCE, argument):
            # torch preprocesses its header in a folder with a random name.
            name = f"tmp/{posixpath.basename(argument)}" if {"-E", "-P"} <= set(arguments) else None
            kept.append(_take(argument, files, around, texts, name))
        else:
            raise NotCacheableError(f"it has the argument {argument}")
        if kept[-2] == "-include" and not kept[-1].startswith(_SCRATCH):
            raise NotCacheableError("it includes a file that did not come with it")
    if kept.count(_OUTPUT) != 1 or not texts:
        raise NotCacheableError("it does not build one file from a source")
    return Command(tuple(kept), tuple(sorted(texts.items())), tuple(folders["-I"]), tuple(folders["-L"]))


def _take(path: str, files: Mapping[str, str], around: Surroundings, texts: dict[str, str], name: str | None) -> str:
    """Adds the file to `texts`, with those that it includes."""
    own = around.own(path)
    if own is None or path not in files:
        raise NotCacheableError(f"it reads {path}")
    name, text = name or own, files[path]
    if name not in texts:
        if found := _READS_MORE.search(_INSTALLED_INCLUDE.sub("", re.sub(OWN_INCLUDE, "", text))):
            raise NotCacheableError(f"its source has {found[0]!r}")
        # First, as headers may include each other.
        texts[name] = ""
        texts[name] = re.sub(OWN_INCLUDE, lambda it: f'#include "{_take(it[1], files, around, texts, None)}"', text)
    return f"{_SCRATCH}/{name}"
