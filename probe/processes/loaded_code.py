"""Tells whether a warm process still holds the code that a new one would load."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path


class LoadedCode:
    """Make it once the imports are done. `began_ns` is when they began."""

    def __init__(self, began_ns: int) -> None:
        # torch writes modules there, and they are wiped with the rest of the scratch folder.
        own = tuple(os.environ[name] + os.sep for name in ("TMPDIR", "XDG_CACHE_HOME") if name in os.environ)
        self._folders = [folder for folder in sys.path if not f"{folder}{os.sep}".startswith(own)]
        hooks = [str(file) for folder in self._folders for file in Path(folder).glob("*.pth")]
        self._files = [file for file in {*_modules(), *_libraries(), *hooks} if not file.startswith(own)]
        self._stamps, self._names = _stamps(self._files), _importable(self._folders)
        # Such a file may have been read before it changed.
        self._changed_meanwhile = any(stamp and stamp[0] >= began_ns for stamp in self._stamps)

    def is_current(self) -> bool:
        unchanged = self._stamps == _stamps(self._files) and self._names == _importable(self._folders)
        return unchanged and not self._changed_meanwhile


def _modules() -> Iterable[str]:
    for module in list(sys.modules.values()):
        try:
            # Asked in the usual way, a lazy module would import something.
            file = object.__getattribute__(module, "__dict__").get("__file__")
        except AttributeError:
            continue
        if isinstance(file, str) and file.startswith(os.sep):
            yield file


def _libraries() -> Iterable[str]:
    try:
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    except OSError:
        return []
    return [line[line.index("/") :] for line in lines if "/" in line and "x" in line.split()[1]]


def _stamps(files: list[str]) -> list[tuple[int, ...]]:
    stamps: list[tuple[int, ...]] = []
    for file in files:
        try:
            status = os.stat(file)  # noqa: PTH116 (thousands of files: Path objects would double the time)
            stamps.append((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino))
        except OSError:
            stamps.append(())
    return stamps


def _importable(folders: list[str]) -> list[set[str]]:
    """By name, since one of them may be the user's project, whose own time changes whenever an editor saves."""
    found = []
    for folder in folders:
        try:
            names = set(os.listdir(folder)) - {"__pycache__"}  # noqa: PTH208
        except OSError:
            names = set()
        found.append({name for name in names if name.isidentifier() or name.endswith((".py", ".so", ".pth", "-info"))})
    return found
