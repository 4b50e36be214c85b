"""Jobs run through the database that the settings name, by a worker in this process unless a broker is set."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from canitrace.app.errors import UnavailableError
from canitrace.app.rules.all_clear import Gap
from canitrace.app.services import jobs, results
from canitrace.app.services.jobs import JobView, chosen_cells, job_cells, submission
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.queue.wakeups import Wakeups
from canitrace.app.services.results import ResultView, artifacts
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database, open_database
from canitrace.client.progress import Tell, wait_for
from canitrace.client.warm import pool_for
from canitrace.probe.contract import Device, LeftFile
from canitrace.workers.worker import Worker

_SHORT_JOB_SECONDS = 1.0


@dataclass(frozen=True)
class LocalJob:
    settings: Settings
    database: Database
    id: int
    device: Device
    _began: float = field(default_factory=time.monotonic)
    if_interrupted = "Run the same command again, or `canitrace serve`, to finish it."

    def view(self) -> JobView:
        # The view of an unfinished job takes a dozen queries more, which would hold up a short one's worker.
        while time.monotonic() - self._began < _SHORT_JOB_SECONDS and self._has_work():
            time.sleep(0.015)
        if self.database.disk_error:
            raise UnavailableError(f"{self.database.disk_error}. Make some room. {self.if_interrupted}")
        with self.database.read() as session:
            return jobs.view(session, self.id)

    def _has_work(self) -> bool:
        with self.database.read() as session:
            return jobs.has_work(session, [self.id])

    def results(self) -> list[ResultView]:
        found: list[ResultView] = []
        after: int | None = 0
        with self.database.read() as session:
            while after is not None:
                page = results.of_job(session, self.id, 1000, after)
                found += page.results
                after = page.next_after
        return found

    def not_run(self) -> list[Gap]:
        with self.database.read() as session:
            return job_cells.not_run(session, self.id)

    def fetch(self, result_id: int, file: LeftFile) -> Iterator[bytes]:
        return artifacts.parts(self.database, file)

    def confirm(self, result_ids: list[int]) -> AbstractContextManager["LocalJob"]:
        def enqueue() -> int:
            with self.database.write() as session:
                return chosen_cells.confirm(session, self.settings, LOCAL_ADMIN, self.id, result_ids)

        return running(self.settings, self.database, self.device, enqueue)


@contextmanager
def running(settings: Settings, database: Database, device: Device, enqueue: Callable[[], int]) -> Iterator[LocalJob]:
    with ExitStack() as cleanup:
        # Made first, so that a missing GPU or sandbox is reported before anything is queued.
        worker = None if settings.clustered else Worker(settings, database, device, pool=pool_for(settings))
        if worker:
            cleanup.callback(worker.stop)
        job_id = enqueue()
        if worker:
            worker.start(only_job=job_id)
        elif settings.broker_url:
            with database.read() as session:
                batches = jobs.queued_batches(session, job_id).get(device, 0)
            Wakeups(settings.broker_url).send(device, batches)
        yield LocalJob(settings, database, job_id, device)


def finish(settings: Settings, database: Database, job_id: int | None, tell: Tell) -> None:
    """Runs what is left of a job that is already queued."""
    with database.read() as session:
        device = jobs.device_with_work(session, [job_id])
    if job_id and device:
        with running(settings, database, device, lambda: job_id) as job:
            wait_for(job.view, tell)


@contextmanager
def local_job(settings: Settings, request: JobRequest) -> Iterator[LocalJob]:
    with closing(open_database(settings)) as database:

        def enqueue() -> int:
            plan = submission.plan(database, settings, LOCAL_ADMIN, request)
            with database.write() as session:
                return submission.resume(session, plan) or submission.enqueue(session, settings, LOCAL_ADMIN, plan)

        with running(settings, database, request.device, enqueue) as job:
            yield job
