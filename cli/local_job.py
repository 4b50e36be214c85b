"""A job run through the database that the settings name, by a worker in this process unless a broker is set."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from app.services import jobs, results, submission
from app.services.jobs import JobView
from app.services.requests import JobRequest
from app.services.results import ResultView
from app.services.tokens import LOCAL_ADMIN
from app.services.wakeups import Wakeups
from app.settings import Settings
from app.store.database import Database, open_database
from workers.worker import Worker


@dataclass(frozen=True)
class LocalJob:
    database: Database
    id: int
    if_interrupted = "Run the same command again, or `canitrace serve`, to finish it."

    def view(self) -> JobView:
        with self.database.read() as session:
            return jobs.view(session, self.id)

    def results(self) -> list[ResultView]:
        found: list[ResultView] = []
        after: int | None = 0
        with self.database.read() as session:
            while after is not None:
                page = results.of_job(session, self.id, 1000, after)
                found += page.results
                after = page.next_after
        return found


@contextmanager
def local_job(settings: Settings, request: JobRequest) -> Iterator[LocalJob]:
    with closing(open_database(settings)) as database, ExitStack() as cleanup:
        # Made first, so that a missing GPU or sandbox is reported before anything is queued.
        worker = None if settings.clustered else Worker(settings, database, request.device)
        if worker:
            cleanup.callback(worker.stop)
        plan = submission.plan(database, settings, LOCAL_ADMIN, request)
        with database.write() as session:
            job_id = jobs.interrupted(session, plan) or submission.enqueue(session, settings, LOCAL_ADMIN, plan)
        if worker:
            worker.start(only_job=job_id)
        elif settings.broker_url:
            Wakeups(settings.broker_url).send(request.device, len(plan.tracks) * len(plan.selection.drafts))
        yield LocalJob(database, job_id)
