"""The files that a cell leaves for the worker to store, and those of another result that it is given."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from pathlib import Path

from .contract import GIVEN, LEFT, CellRequest, LeftFile

_AT_ONCE = 1 << 20


def new_path(name: str) -> Path:
    return Path(tempfile.mkdtemp(), name)


def described(path: Path) -> LeftFile:
    digest, size = hashlib.sha256(), 0
    with path.open("rb") as file:
        while part := file.read(_AT_ONCE):
            digest.update(part)
            size += len(part)
    return LeftFile(path.name, size, digest.hexdigest())


def leave(request: CellRequest, path: Path, as_seen: LeftFile | None = None) -> LeftFile:
    """Put the answer in the outcome's `files`. The worker refuses a file that is no longer `as_seen`."""
    file, folder = as_seen or described(path), Path(request.scratch, LEFT)
    folder.mkdir(exist_ok=True)
    # By its hash, as a cell may be run again in one process, and either outcome may stand.
    shutil.move(str(path), folder / file.sha256)
    return file


def given(request: CellRequest, name: str) -> Path | None:
    path = Path(request.scratch, GIVEN, name)
    return path if path.exists() else None
