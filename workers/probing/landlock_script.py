"""`python landlock_script.py SCRATCH FOLDER... -- COMMAND...` runs a command that can change nothing in those folders.

For a worker with no sandbox. Landlock needs no privilege, and Docker's default settings allow it. It knows only of
what is allowed, so that is everything beside the way to each folder.
"""

import ctypes
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES = 38
# The first that can refuse to truncate a file. It came with Linux 6.2.
_OLDEST_VERSION = 3
_OF_A_FILE = 1 << 1 | 1 << 14
# Also to make, remove and move what is in it.
_OF_A_FOLDER = _OF_A_FILE | sum(1 << bit for bit in range(4, 14))


def _call(number: int, *arguments: int | bytes | None) -> int:
    typed = [ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments)]
    answer: int = ctypes.CDLL(None, use_errno=True).syscall(*typed)
    if answer < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return answer


def is_available() -> bool:
    with suppress(OSError):
        return sys.platform == "linux" and _call(_CREATE_RULESET, None, 0, 1) >= _OLDEST_VERSION
    return False


def restrict(scratch: Path, kept: set[Path]) -> None:
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", _OF_A_FOLDER), 8, 0)
    on_the_way = {parent for folder in kept for parent in folder.parents}
    allowed = [scratch]
    for folder in (each for each in on_the_way if kept.isdisjoint([each, *each.parents])):
        with suppress(OSError):
            allowed += [each for each in folder.iterdir() if each not in on_the_way | kept and not each.is_symlink()]
    for path in allowed:
        with suppress(OSError):
            opened = os.open(path, os.O_PATH | os.O_CLOEXEC)
            try:
                _call(
                    _ADD_RULE, ruleset, 1, struct.pack("=Qi", _OF_A_FOLDER if path.is_dir() else _OF_A_FILE, opened), 0
                )
            finally:
                os.close(opened)
    ctypes.CDLL(None).prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


if __name__ == "__main__":
    end = sys.argv.index("--")
    restrict(Path(sys.argv[1]), {Path(each).resolve() for each in sys.argv[2:end]})
    os.execv(sys.argv[end + 1], sys.argv[end + 1 :])
