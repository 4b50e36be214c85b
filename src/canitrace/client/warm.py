"""The warm probes that the local jobs of one process share, and leave to the next."""

import atexit
import os
import threading
import time
from functools import cache

from canitrace.app.settings import Settings
from canitrace.workers import machine
from canitrace.workers.probing.kept import KeepingPool

_MOST_IDLE = 16
_LOOK_SECONDS = 30


def pool_for(settings: Settings) -> KeepingPool:
    pool = shared_pool()
    pool.follow(settings)
    return pool


def shared_pool() -> KeepingPool:
    return _pool_of(os.getpid())


@cache
def _pool_of(pid: int) -> KeepingPool:
    """A fork must neither use its parent's probes nor end them."""
    pool = KeepingPool(max_idle=min(2 * machine.usable_cores(), _MOST_IDLE))

    def retire_idle_probes() -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            pool.retire()

    threading.Thread(target=retire_idle_probes, name="canitrace-idle", daemon=True).start()
    atexit.register(lambda: pool.close() if os.getpid() == pid else None)
    return pool
