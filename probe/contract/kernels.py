"""How a probe asks the worker for compiled kernels.

On a socket in its scratch folder it sends one JSON object. The answer is a line with a size and then that many bytes,
or nothing.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

SOCKET = "kernels.socket"
# A compiler's output; and which instruction sets are known to work, which only a batch process may tell.
BUILD, RECALL, REMEMBER = "build", "recall", "remember"
MAX_REQUEST_BYTES = 8_000_000
# How many requests of one cell are read at a time.
AT_ONCE = 4
SOURCE = r"/.*\.(?:cpp|hpp|h)"
OWN_INCLUDE = r'(?m)^[ \t]*#include "(/[^"\n]*)"'


@contextlib.contextmanager
def address_in(scratch: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes."""
    folder = os.open(scratch, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET}"
    finally:
        os.close(folder)
