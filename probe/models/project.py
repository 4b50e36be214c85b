"""Makes a project's packages importable, as an install would. Nothing here imports torch."""

from __future__ import annotations

import importlib
import importlib.machinery
import re
import sys
from pathlib import Path

from ..contract import ModelSource
from ..contract.imports import reached

_INSTALLED = re.compile(r"/(site-packages|dist-packages|extras-[0-9a-f]{16})/")
_THE_COLUMNS = ("torch", "numpy")


def enter_project(folder: str, model: ModelSource) -> None:
    root = Path(folder).resolve()
    script = root / (model.entry or "")
    own = str(script.parent)
    first = [str(root / path) for path in model.import_paths if str(root / path) != own]
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in (own, *first))]
    importlib.invalidate_caches()
    if importlib.machinery.PathFinder.find_spec(script.stem, sys.path):
        # It has the name of a module, which it may well import.
        sys.path.append(own)
    else:
        sys.path.insert(0, own)
        first.append(own)
    _forget_hidden(first)


def _forget_hidden(places: list[str]) -> None:
    """The warm process may have imported a library of which the project is another version, or has the name."""
    for name in {path.stem for place in places for path in Path(place).glob("*")}.difference(_THE_COLUMNS):
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        spec = importlib.machinery.PathFinder.find_spec(name, places) if _INSTALLED.search(str(file)) else None
        if spec and spec.origin:
            for module in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[module]


def own_sources(folder: str, model: ModelSource) -> list[bytes]:
    """The user's code that the script may run. A project holds much that it never does."""
    root = Path(folder)
    # A link stands for a file that is not there.
    names = [
        path.relative_to(root).as_posix() for path in root.rglob("*.py") if path.is_file() and not path.is_symlink()
    ]
    if not model.import_paths:
        return [(root / name).read_bytes() for name in names]
    return list(reached(model.entry or "", names, model.import_paths, lambda name: (root / name).read_bytes()).values())
