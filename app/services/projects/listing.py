"""Lists a folder's files, in bounded time however much data lies there."""

import heapq
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules import archives
from canitrace.app.services.projects.ignoring import Ignoring

_MOST_SHARED = 200_000
_MOST_PRIVATE = 50_000
_MOST_IN_A_PRIVATE_FOLDER = 5_000
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


@dataclass(frozen=True)
class File:
    path: Path
    size: int
    # It is ignored, or a link to what is, or to something hidden or elsewhere. It stays on this machine.
    private: bool
    # How many entries the fullest folder on its way has. Data sets have many.
    crowd: int = 0


@dataclass
class Listing:
    """By path within the folder. Nothing hidden is in it."""

    files: dict[str, File] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    cut_short: bool = False


def list_folder(top: Path, ignoring: Ignoring, leaves_out: Callable[[Path, bool], bool]) -> Listing:
    """`leaves_out` takes a path, and whether it is a folder."""
    found, linked = Listing(), []
    room = {False: _MOST_SHARED, True: _MOST_PRIVATE}
    # Whether it is private, its crowd, its name, and the real folders on its way. The least crowded go first.
    waiting: list[tuple[bool, int, str, tuple[Path, ...]]] = [(False, 0, "", (top.resolve(),))]
    while waiting:
        private, crowd, prefix, real = heapq.heappop(waiting)
        most = min(room[private], _MOST_IN_A_PRIVATE_FOLDER) if private else room[private]
        entries = _entries(top / prefix, most + 1)
        room[private] -= min(len(entries), most)
        if len(entries) > most and not private:
            raise TooLargeError(
                f"{top} holds over {_MOST_SHARED:,} files that are not ignored, at {prefix or '.'}. "
                "Put its data in .gitignore, or under `exclude` in [tool.canitrace]."
            )
        found.cut_short |= len(entries) > most
        crowd = max(crowd, len(entries) if prefix else 0)
        for entry in entries[:most]:
            name, path = prefix + entry.name, Path(entry.path)
            # It may go meanwhile, or be a link to nothing.
            with suppress(OSError):
                is_folder, is_link = entry.is_dir(), entry.is_symlink()
                if not _is_wanted(name, path, is_folder) or leaves_out(path, is_folder):
                    continue
                target = path.resolve() if is_link else real[-1] / entry.name
                is_private = private or is_link or ignoring.ignores(path, is_folder)
                if is_folder and not any(each.is_relative_to(target) for each in real):
                    found.folders.append(name)
                    heapq.heappush(waiting, (is_private, crowd, f"{name}/", (*real, target)))
                elif entry.is_file() and os.access(path, os.R_OK):
                    found.files[name] = File(path, entry.stat().st_size, is_private, crowd)
                    linked += [(name, target)] if is_private and target != real[0] / name else []
    real_top = top.resolve()
    for name, target in (each for each in linked if each[1].is_relative_to(real_top)):
        original = found.files.get(target.relative_to(real_top).as_posix())
        if original and not original.private and not ignoring.ignores(top / name):
            found.files[name] = replace(found.files[name], private=False)
    return found


def _entries(folder: Path, most: int) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(islice(entries, most), key=lambda entry: entry.name)
    return []


def _is_wanted(name: str, path: Path, is_folder: bool) -> bool:
    if path.name.startswith(".") or path.name == "node_modules" or archives.is_litter(name):
        return False
    if is_folder and any((path / mark).exists() for mark in _MARKS_OF_AN_ENVIRONMENT):
        return False
    with suppress(BadInputError):
        return archives.safe_path(name) == name
    return False
