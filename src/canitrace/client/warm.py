"""The warm probes that the local jobs of one process share."""

import atexit
import os
import threading
import time
from functools import cache

from canitrace.workers import machine
from canitrace.workers.probing.runner import ProbePool

_MOST_IDLE = 16
_LOOK_SECONDS = 30


def shared_pool() -> ProbePool:
    return _pool_of(os.getpid())


@cache
def _pool_of(pid: int) -> ProbePool:
    """A fork must neither use its parent's probes nor end them."""
    pool = ProbePool(max_idle=min(2 * machine.usable_cores(), _MOST_IDLE))

    def retire_idle_probes() -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            pool.retire()

    threading.Thread(target=retire_idle_probes, name="canitrace-idle", daemon=True).start()
    atexit.register(lambda: pool.close() if os.getpid() == pid else None)
    return pool
