"""Shrinks a result to its end, here or on a server. A first Ctrl-C asks for the best so far."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from canitrace.app.services import jobs, results, shrinks
from canitrace.app.services.jobs import JobView
from canitrace.app.services.results import reruns
from canitrace.app.services.shrinks import ShrinkView
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from canitrace.app.store.database import open_database
from canitrace.client.local import running
from canitrace.client.progress import Progress

_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class Shrinking:
    view: Callable[[], ShrinkView]
    job: Callable[[], JobView]
    stop: Callable[[], object]
    cancel: Callable[[], object]

    def wait(self, tell: Callable[[str], None]) -> ShrinkView:
        try:
            return self._follow(tell)
        except KeyboardInterrupt:
            self.stop()
        try:
            return self._follow(tell)
        except KeyboardInterrupt:
            self.cancel()
            return self.view()

    def _follow(self, tell: Callable[[str], None]) -> ShrinkView:
        started = time.monotonic()
        while (view := self.view()).running:
            delay = "" if view.doing else Progress(self.job(), time.monotonic() - started).delay
            tell(delay or view.status)
            time.sleep(_POLL_SECONDS)
        return view


@contextmanager
def local_shrinking(settings: Settings, result_id: int, seconds: float | None) -> Iterator[Shrinking]:
    with closing(open_database(settings)) as database:

        def enqueue() -> int:
            with database.write() as session:
                return reruns.shrink(session, settings, LOCAL_ADMIN, result_id, seconds)

        def view() -> ShrinkView:
            with database.read() as session:
                return shrinks.newest(session, result_id)

        def stop() -> None:
            with database.write() as session:
                shrinks.stop(session, LOCAL_ADMIN, result_id)

        def cancel() -> None:
            with database.write() as session:
                jobs.cancel(session, LOCAL_ADMIN, job.id)

        with database.read() as session:
            device = results.find(session, result_id).setup.device
        with running(settings, database, device, enqueue) as job:
            yield Shrinking(view, job.view, stop, cancel)
