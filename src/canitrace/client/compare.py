"""Runs all that a comparison of two environments needs, and then makes it."""

from contextlib import closing
from typing import NamedTuple

from canitrace.app.rules.changes import ChangeKind
from canitrace.app.services import compare, environments
from canitrace.app.services.compare import Comparison, follow_ups, report
from canitrace.app.services.compare.report import ReportFormat
from canitrace.app.services.compare.side_by_side import FollowUp, Scope
from canitrace.app.services.jobs import submission
from canitrace.app.services.jobs.limits import NoSuchBackendError
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database, open_database
from canitrace.client.local import finish, running
from canitrace.client.progress import Tell, wait_for


class Questions(NamedTuple):
    """What is asked beside the cells."""

    drift: bool = True
    measure: bool = False
    blame: bool = False
    diagnose: bool = False
    report: ReportFormat | None = None


def run_comparison(
    settings: Settings, asked: JobRequest | Scope, questions: Questions, timeout: float | None, tell: Tell
) -> tuple[Comparison, str | None]:
    """Gives its report too. A job names the two environments, and is run first. A scope compares what is stored."""
    # Eager's numbers come after all that may run a cell again, as they stand for the results that there were.
    steps = {
        FollowUp.CONFIRM: True,
        FollowUp.MEASURE: questions.measure and isinstance(asked, Scope),
        FollowUp.DRIFT: questions.drift,
        FollowUp.BLAME: questions.blame,
        FollowUp.DIAGNOSE: questions.diagnose,
    }
    with closing(open_database(settings)) as database:
        scope = asked if isinstance(asked, Scope) else _run_both(settings, database, asked, tell)
        scope = scope.model_copy(update={"drift": questions.drift})
        for follow_up in filter(steps.get, steps):
            try:
                job_id = follow_ups.start(database, settings, LOCAL_ADMIN, scope, follow_up, timeout)
            except NoSuchBackendError as error:
                tell(str(error))
            else:
                finish(settings, database, job_id, tell)
        with database.read() as session:
            found = compare.compare(session, scope, list(ChangeKind), limit=None)
            return found, questions.report and report.write(session, scope, questions.report)


def _run_both(settings: Settings, database: Database, request: JobRequest, tell: Tell) -> Scope:
    def enqueue() -> int:
        return submission.submit(database, settings, LOCAL_ADMIN, request)

    with running(settings, database, request.device, enqueue) as job:
        wait_for(job.view, tell)
    before, after = (environments.resolve(database, settings, spec).name for spec in request.environments)
    return Scope(before=before, after=after, job=job.id)
