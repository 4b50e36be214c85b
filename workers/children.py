"""Starts child processes that end when we do, `kill -9` included, and measures their memory."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import psutil

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


@cache
def _spawner(pid: int) -> ThreadPoolExecutor:
    """The death signal fires when the spawning *thread* ends, so one that lives as long as we do spawns them all.

    A fork of a program that uses the Python API has lost that thread, and gets its own.
    """
    return ThreadPoolExecutor(max_workers=1, thread_name_prefix="spawner")


def spawn(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Like Popen, in a session of its own, so that a Ctrl-C at the terminal reaches only us."""
    parent = os.getpid()

    def die_with_parent() -> None:
        if _prctl is not None:
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value)
            if os.getppid() != parent:
                os._exit(1)

    def start() -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, preexec_fn=die_with_parent, start_new_session=True, **options)

    return _spawner(parent).submit(start).result()


def memory_of(processes: Iterable[psutil.Process], shared_once: bool = False) -> int:
    """Resident sizes count the pages that forks share once for each, but are much quicker to read."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            size = process.memory_info().rss
            with suppress(psutil.AccessDenied):
                size = getattr(process.memory_full_info(), "pss", size) if shared_once else size
            total += size
    return total
