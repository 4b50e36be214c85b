"""Asks for the diagnosis of one stored result."""

from sqlalchemy import update
from sqlalchemy.orm import Session

from app.errors import BadInputError
from app.services import diagnoses, results, running
from app.services.tokens import Actor
from app.settings import Settings
from app.store.tables.jobs import Cell, Job
from app.store.tables.tokens import Role
from probe.contract import FINDINGS


def request(session: Session, settings: Settings, actor: Actor, result_id: int) -> int:
    """Gives the job that does it. Its one cell already has this result, so the matrix stays as it is."""
    actor.require(Role.SUBMITTER, "diagnose a result")
    result = results.find(session, result_id)
    if result.verdict not in FINDINGS:
        raise BadInputError(f"Result {result_id} is {result.verdict}, so there is nothing to diagnose.")
    if job_id := diagnoses.job_under_way(session, result_id):
        return job_id
    job = session.get_one(Job, running.run_again(session, settings, actor, result_id))
    job.diagnose, job.title = True, f"Diagnosis of {result.revision.model.name}"
    # No interrupted `check` may take this job for its own.
    job.request_digest = f"diagnosis of {result_id}"
    session.connection().execute(update(Cell).where(Cell.job_id == job.id).values(result_id=result_id, reused=True))
    return job.id
