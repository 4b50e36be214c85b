"""The jobs that `serve --demo` queues, once."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from canitrace.app.services.jobs import submission
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.jobs.submission import Plan
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.app.store.tables.jobs import Job, Priority
from canitrace.probe.contract.backends import BACKENDS

# In the order in which they are built and run. The oldest has the most to show.
ENVIRONMENTS = ["2.7", "2.8", "latest"]
_ARCHITECTURES = ["bert", "llama", "vit"]
_MARK = "demo"


class _QuickPlan(Plan):
    def backends_of(self, draft: Draft) -> Sequence[str]:
        """A compile takes longer than all the others together. The examples as written make none."""
        return [name for name in super().backends_of(draft) if not BACKENDS[name].needs_compiler]


def was_queued(session: Session) -> bool:
    return bool(session.scalar(select(exists().where(Job.request_digest == _MARK))))


def plan(database: Database, settings: Settings) -> Plan:
    models = [ModelRequest(suite="examples"), *(ModelRequest(architecture=name) for name in _ARCHITECTURES)]
    planned = submission.plan(database, settings, LOCAL_ADMIN, JobRequest(models=models, environments=ENVIRONMENTS))
    drafts = sorted(planned.selection.drafts, key=_turn_of)
    return _QuickPlan(**vars(replace(planned, selection=replace(planned.selection, drafts=drafts))))


def _turn_of(draft: Draft) -> tuple[bool, bool, int]:
    """Scripts as written go first and architectures last. A short script is soon run, and soon read."""
    return not draft.source.as_written, not draft.files, sum(map(len, draft.files.values()))


def enqueue(session: Session, settings: Settings, planned: Plan) -> int:
    # Whatever the user submits meanwhile goes first.
    job = session.get_one(Job, submission.enqueue(session, settings, LOCAL_ADMIN, planned, Priority.LARGE))
    job.title, job.request_digest = "Demo", _MARK
    return job.id
