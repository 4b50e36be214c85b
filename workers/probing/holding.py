"""Takes the files that a cell has left out of its reach, until they are stored. Nothing in them is trusted yet."""

import os
import stat
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from canitrace.probe.contract import LEFT, LeftFile
from canitrace.workers.probing.scratch import Scratch


class Holding:
    """Close it. It is beside the cells' own folders, so that a file of any size is moved and never copied."""

    def __init__(self, scratch_parent: Path) -> None:
        self._folder = Scratch(scratch_parent)

    def take(self, scratch: Scratch, files: Iterable[LeftFile]) -> None:
        """Call it once the cell has ended. What is no plain file of the promised size is passed over."""
        with suppress(OSError), ExitStack() as stack:
            folder = os.open(scratch.path / LEFT, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, folder)
            for file in files:
                with suppress(OSError):
                    moved = self._folder.path / file.sha256
                    os.rename(file.sha256, moved, src_dir_fd=folder)
                    status = moved.lstat()
                    if not stat.S_ISREG(status.st_mode) or status.st_size != file.size:
                        moved.rename(moved.with_name(f"refused-{os.urandom(8).hex()}"))

    def path_of(self, file: LeftFile) -> Path | None:
        path = self._folder.path / file.sha256
        return path if path.exists() else None

    def close(self) -> None:
        self._folder.remove()
