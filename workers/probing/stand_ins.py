"""Files that stand where a cell expects another, and tell whether it read them. One that it saves over is not read."""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from canitrace.workers.probing.scratch import Scratch

# A syntax error, as a module.
_CONTENT = b"canitrace: this file's content is not here.\n"
_ACCESS, _MODIFY, _CLOSE_NOWRITE, _ONESHOT = 0x1, 0x2, 0x10, 0x8000_0000
_EVENT = struct.Struct("iIII")
# Many a Linux disk keeps no times of access. Those of macOS do.
HAS_INOTIFY = sys.platform == "linux"


class StandIns:
    def __init__(self, scratch: Scratch, view: Path, names: Sequence[str]) -> None:
        """`view` is where the probe sees the scratch folder."""
        self._files = {name: scratch.path / "absent" / name for name in names}
        self._watches: dict[int, str] = {}
        self._events: int | None = None
        for name, file in self._files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(_CONTENT)
            os.utime(file, (0, 1))
            # A link, which the probe can copy with the model's folder without reading it.
            scratch.link(f"model/{name}", view / "absent" / name)
        if names and HAS_INOTIFY:
            self._watch()

    def read(self) -> frozenset[str]:
        if self._events is None:
            return frozenset(name for name, file in self._files.items() if _was_only_read(file))
        events = b""
        with suppress(BlockingIOError):
            while True:
                events += os.read(self._events, 1 << 16)
        reads = (watch for watch, mask, _, _ in _EVENT.iter_unpack(events) if mask & (_ACCESS | _CLOSE_NOWRITE))
        return frozenset(self._watches[watch] for watch in reads)

    def close(self) -> None:
        if self._events is not None:
            os.close(self._events)

    def _watch(self) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        self._events = _checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        first_use = ctypes.c_uint32(_ACCESS | _MODIFY | _CLOSE_NOWRITE | _ONESHOT)
        try:
            for name, file in self._files.items():
                self._watches[_checked(libc.inotify_add_watch(self._events, os.fsencode(file), first_use))] = name
        except OSError:
            self.close()
            raise


def _checked(answer: int) -> int:
    if answer < 0:
        raise OSError(ctypes.get_errno(), f"inotify: {os.strerror(ctypes.get_errno())}")
    return answer


def _was_only_read(file: Path) -> bool:
    with suppress(OSError):
        return file.stat().st_atime > 0 and file.stat().st_mtime == 1
    return False
