"""Which of the builds that a worker's cells ask for may run now."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from canitrace.app.rules.compiler_commands import NotCacheableError

# No one tells us when a slot falls idle or a cell ends.
_LOOK_SECONDS = 0.1


class Turns:
    """A cell runs one build in its own slot, and one in each idle slot. No file is built twice at once."""

    def __init__(self, idle_slots: Callable[[], int] = lambda: 0) -> None:
        self._idle_slots = idle_slots
        # Each cell is known by the event that says it has ended.
        self._running: dict[tuple[str, str], threading.Event] = {}
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, tenant: str, key: str, ended: threading.Event) -> Iterator[None]:
        with self._changed:
            while (tenant, key) in self._running or not self._has_room(ended):
                if ended.is_set():
                    raise NotCacheableError("its cell has ended")
                self._changed.wait(_LOOK_SECONDS)
            self._running[tenant, key] = ended
        try:
            yield
        finally:
            with self._changed:
                del self._running[tenant, key]
                self._changed.notify_all()

    def _has_room(self, cell: threading.Event) -> bool:
        cells = set(self._running.values())
        return cell not in cells or len(self._running) - len(cells) < self._idle_slots()
