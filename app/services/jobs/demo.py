"""The jobs that `serve --demo` queues, once."""

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from canitrace.app.services.jobs import submission
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.jobs.submission import Plan
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.app.store.tables.jobs import Job, Priority
from canitrace.probe.contract.backends import BACKENDS, DEFAULT_BACKENDS

ENVIRONMENTS = ["2.8", "2.7", "latest"]
_ARCHITECTURES = ["bert", "llama", "vit"]
# A compile takes longer than all the others together.
_BACKENDS = [name for name in DEFAULT_BACKENDS if not BACKENDS[name].needs_compiler]
_MARK = "demo"


def was_queued(session: Session) -> bool:
    return bool(session.scalar(select(exists().where(Job.request_digest == _MARK))))


def plan(database: Database, settings: Settings) -> Plan:
    models = [ModelRequest(suite="examples"), *(ModelRequest(architecture=name) for name in _ARCHITECTURES)]
    request = JobRequest(models=models, environments=ENVIRONMENTS, backends=_BACKENDS)
    return submission.plan(database, settings, LOCAL_ADMIN, request)


def enqueue(session: Session, settings: Settings, planned: Plan) -> int:
    # Whatever the user submits meanwhile goes first.
    job = session.get_one(Job, submission.enqueue(session, settings, LOCAL_ADMIN, planned, Priority.LARGE))
    job.title, job.request_digest = "Demo", _MARK
    return job.id
