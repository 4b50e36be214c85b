"""Where a project's packages are, as its build backend is told, and what an install would add to them."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

ROOT = "."
# On the import path. It holds what an install would have made.
INSTALLED = ".canitrace"
_PLAIN = re.compile(r"[\w.!+-]{1,200}", re.ASCII)
_RENAMING = """\
# The project installs this folder under another name.
import importlib.util, pathlib, sys

folder = pathlib.Path(__file__).parents[{depth}].joinpath(*{parts!r})
spec = importlib.util.spec_from_file_location(__name__, folder / "__init__.py")
sys.modules[__name__] = importlib.util.module_from_spec(spec)
if (folder / "__init__.py").exists():
    spec.loader.exec_module(sys.modules[__name__])
"""
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Layout:
    # Relative to the root, which comes last. Some may not exist.
    import_paths: list[str]
    # The folder of each package that is not called as its folder is.
    renamed: dict[str, str]


def at(document: Any, key: str, kind: type[_Value]) -> _Value:
    """Empty where the dotted key is missing or holds something else: other tools' tables are theirs to check."""
    for part in key.split("."):
        document = document.get(part) if isinstance(document, dict) else None
    return document if isinstance(document, kind) else kind()


def texts_at(document: Any, key: str) -> list[str]:
    return [each for each in at(document, key, list) or [at(document, key, str)] if each and isinstance(each, str)]


def name_of(document: Mapping[str, Any]) -> str:
    return at(document, "project.name", str) or at(document, "tool.poetry.name", str)


def layout_of(document: Mapping[str, Any]) -> Layout:
    paths, renamed = [], {}
    for package, given in [*_declared(at(document, "tool", dict)), ("", "src")]:
        folder = posixpath.normpath(str(given).replace("\\", "/"))
        parts = package.replace("/", ".").strip(".").split(".") if package.strip("/.") else []
        if folder.startswith(("/", "../")) or folder == ".." or not all(part.isidentifier() for part in parts):
            continue
        if not parts:
            paths.append(folder)
        elif folder.split("/")[-len(parts) :] == parts:
            paths.append("/".join(folder.split("/")[: -len(parts)]) or ROOT)
        else:
            renamed[".".join(parts)] = folder
    return Layout([*dict.fromkeys(path for path in paths if path != ROOT), ROOT], renamed)


def _declared(tool: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A package and its folder. With no package, the folder holds packages."""
    yield from at(tool, "setuptools.package-dir", dict).items()
    for build in (at(tool, "hatch.build.targets.wheel", dict), at(tool, "hatch.build", dict)):
        yield from ((posixpath.basename(each.rstrip("/")), each.strip("/")) for each in texts_at(build, "packages"))
        yield from (("", each.strip("/")) for each in texts_at(build, "sources"))
        yield from ((str(package), folder) for folder, package in at(build, "sources", dict).items())
    yield from (("", at(each, "from", str) or ROOT) for each in at(tool, "poetry.packages", list))
    for key in (
        "setuptools.packages.find.where",
        "pdm.build.package-dir",
        "uv.build-backend.module-root",
        "maturin.python-source",
        "pytest.ini_options.pythonpath",
    ):
        yield from (("", folder) for folder in texts_at(tool, key))


def installed_files(document: Mapping[str, Any], renamed: Mapping[str, str]) -> dict[str, bytes]:
    """A module for each renamed package, and the metadata that a package often reads its own version from."""
    files = {
        f"{package.replace('.', '/')}.py": _RENAMING.format(depth=package.count(".") + 1, parts=folder.split("/"))
        for package, folder in renamed.items()
    }
    name, version = name_of(document), at(document, "project.version", str) or at(document, "tool.poetry.version", str)
    if _PLAIN.fullmatch(name):
        record, version = re.sub(r"[-_.]+", "_", name).lower(), version if _PLAIN.fullmatch(version) else "0.0.0"
        files[f"{record}.dist-info/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        groups = at(document, "project.entry-points", dict)
        for group, points in ((group, points) for group, points in groups.items() if isinstance(points, dict)):
            section = f"[{group}]\n" + "".join(f"{point} = {target}\n" for point, target in points.items())
            listing = f"{record}.dist-info/entry_points.txt"
            files[listing] = files.get(listing, "") + section
    return {f"{INSTALLED}/{name}": text.encode() for name, text in files.items()}
