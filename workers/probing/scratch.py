"""The one folder that a probe may write to. It is wiped before and after every cell."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

FOLDERS = ("model", "home", "tmp", "cache", "shm", "hub")


class Scratch:
    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        with _locked(parent):
            _remove_abandoned(parent)
            self.path = Path(tempfile.mkdtemp(dir=parent))
            # The lock ends with this process, however that ends, and so tells others when the folder is abandoned.
            self.lock = os.open(self.path, os.O_RDONLY)
            fcntl.flock(self.lock, fcntl.LOCK_SH)
        for name in FOLDERS:
            (self.path / name).mkdir()
        self._given_bytes = 0
        self.keep_present_folders()

    @classmethod
    def taken_over(cls, path: Path, lock: int) -> "Scratch":
        """From another process, which has wiped it and passed on its lock."""
        scratch = cls.__new__(cls)
        scratch.path, scratch.lock, scratch._given_bytes = path, lock, 0
        scratch.keep_present_folders()
        return scratch

    def keep_present_folders(self) -> None:
        """The sandbox's mount points are among them, as are folders that torch makes once and then counts on."""
        self._kept = {Path(folder) for folder, _, _ in os.walk(self.path)}

    def reset(self, files: Mapping[str, bytes]) -> None:
        """Takes the files by their paths within the folder."""
        self._given_bytes = sum(map(len, files.values()))
        _empty(self.path, self._kept)
        for folder in self._kept:
            folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def copy(self, name: str, original: Path) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        self._given_bytes += shutil.copyfile(original, self.path / name).stat().st_size

    def link(self, name: str, target: Path) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).symlink_to(target)

    def written_bytes(self) -> int:
        """By the cell, since the last reset."""
        total = 0
        for folder, _, names in os.walk(self.path):
            for name in names:
                with contextlib.suppress(OSError):
                    total += Path(folder, name).lstat().st_blocks * 512
        return total - self._given_bytes

    def remove(self) -> None:
        _remove(self.path)
        os.close(self.lock)


def _empty(folder: Path, kept: set[Path]) -> None:
    # A script may have taken its own permissions away.
    folder.chmod(0o700)
    for entry in folder.iterdir():
        if entry.is_symlink() or not entry.is_dir():
            entry.unlink()
            continue
        _empty(entry, kept)
        if entry not in kept:
            entry.rmdir()


def _remove(folder: Path) -> None:
    with contextlib.suppress(OSError, RecursionError):
        _empty(folder, set())
        shutil.rmtree(folder)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.iterdir():
        with contextlib.suppress(OSError), _locked(folder, fcntl.LOCK_NB):
            _remove(folder)


def _locked(folder: Path, flags: int = 0) -> contextlib.ExitStack:
    with contextlib.ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        return stack.pop_all()
