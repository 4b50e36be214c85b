"""What every web process does in the background. All its state is in the database, so any number may run."""

import logging
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from canitrace.app.errors import CanitraceError, DatabaseUnavailableError, RemovedError
from canitrace.app.rules.text import one_line
from canitrace.app.services import bisect, jobs, retention
from canitrace.app.services.sweeps import definitions, runs, webhooks
from canitrace.app.services.sweeps.requests import SweepRequest
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.probe.contract import Device

TICK_SECONDS = 1.0
_FIRST_PRUNING_SECONDS = 600
_PRUNING_SECONDS = 86_400

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, settings: Settings, database: Database, wake: Callable[[Device, int], None]) -> None:
        self._settings = settings
        self._database = database
        self._wake = wake
        self._stopping = threading.Event()
        self._collided: set[tuple[Any, int]] = set()

    def start(self) -> None:
        """A thread for each duty, so that a slow index or receiver holds up no other."""
        duties: list[tuple[Callable[[], None], float, float]] = [
            (duty, TICK_SECONDS, TICK_SECONDS)
            for duty in (self.start_due, self.advance_runs, self.advance_bisects, self.notify)
        ]
        for duty, first, every in [*duties, (self.prune, _FIRST_PRUNING_SECONDS, _PRUNING_SECONDS)]:
            threading.Thread(target=self._repeat, args=(duty, first, every), name=duty.__name__, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def start_due(self) -> None:
        runs.start_due(self._database)

    def advance_runs(self) -> None:
        with self._database.read() as session:
            ready = runs.ready_to_advance(session)
        for run_id in ready:
            self.advance_run(run_id)

    def advance_run(self, run_id: int) -> None:
        self._step(runs.advance, partial(runs.give_up, self._settings), run_id)

    def advance_bisects(self) -> None:
        with self._database.read() as session:
            ready = bisect.ready_to_advance(session)
        for bisect_id in ready:
            self.advance_bisect(bisect_id)

    def advance_bisect(self, bisect_id: int) -> None:
        self._step(bisect.advance, bisect.give_up, bisect_id)

    def notify(self) -> None:
        webhooks.send_due(self._database, self._settings)

    def prune(self) -> None:
        if self._settings.retention_days:
            pruned = retention.prune(self._database, self._settings.retention_days)
            log.info("Pruned %(results)s results, %(graphs)s graphs, %(jobs)s jobs and %(files)s files.", vars(pruned))

    def _step(
        self,
        advance: Callable[[Database, Settings, int], Iterable[int]],
        give_up: Callable[[Session, int, str], None],
        its_id: int,
    ) -> None:
        try:
            job_ids = advance(self._database, self._settings, its_id)
        except DatabaseUnavailableError:
            raise
        except Exception as error:
            if isinstance(error, IntegrityError | RemovedError) and (advance, its_id) not in self._collided:
                # A model or a column was removed between reading and writing. The next try does not see it.
                self._collided.add((advance, its_id))
                return
            named = isinstance(error, CanitraceError)
            log.warning("A sweep's run or a bisect has failed: %s", error, exc_info=not named)
            problem = one_line(str(error), 4000) if named else "This is a fault in canitrace. The log has the details."
            with self._database.write() as session:
                give_up(session, its_id, problem)
            return
        with self._database.read() as session:
            for job_id in job_ids:
                for device, batches in jobs.queued_batches(session, job_id).items():
                    self._wake(device, batches)

    def _repeat(self, duty: Callable[[], None], wait: float, every: float) -> None:
        failing = False
        while not self._stopping.wait(wait):
            wait = every
            try:
                duty()
                failing = False
            except Exception as error:
                # An outage is logged once, not every second.
                if not failing and not self._stopping.is_set():
                    log.warning("%s", error, exc_info=not isinstance(error, CanitraceError))
                failing = True


def start_scheduler(
    settings: Settings, database: Database, wake: Callable[[Device, int], None], kept: list[SweepRequest], demo: bool
) -> Scheduler:
    """With the shipped sweep if that is asked for, and those that are `kept` in the sweeps file."""
    if demo or settings.nightly != "off":
        with database.write() as session:
            definitions.ship_nightly(session, paused=settings.nightly != "on")
    if kept:
        # Checking them may use the network, which the pages must not wait for.
        threading.Thread(target=_apply, args=(settings, database, kept), name="sweeps-file", daemon=True).start()
    scheduler = Scheduler(settings, database, wake)
    scheduler.start()
    return scheduler


def _apply(settings: Settings, database: Database, kept: list[SweepRequest]) -> None:
    try:
        definitions.apply(database, settings, LOCAL_ADMIN, kept)
    except CanitraceError as error:
        log.error("%s was not applied, and no sweep has changed. %s", settings.sweeps_file, error)
