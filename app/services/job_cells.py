"""A job's cells in brief, whether or not they have a result."""

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.services import jobs
from app.store.tables.environments import Track
from app.store.tables.jobs import Batch, BatchState, Cell, Lane
from app.store.tables.models import Model, Revision
from app.store.tables.results import Result
from probe.contract import Backend, Device, Scenario, Verdict


class JobCell(BaseModel):
    id: int
    model: str
    model_id: int
    environment: str
    backend: Backend
    scenario: Scenario
    device: Device
    # Of its batch, which says why a cell has no result yet.
    state: BatchState
    result_id: int | None
    verdict: Verdict | None
    summary: str | None
    seconds: float | None
    reused: bool


def of_job(session: Session, job_id: int, limit: int, after: int = 0, verdict: Verdict | None = None) -> list[JobCell]:
    """In the job's own order."""
    jobs.find(session, job_id)
    page = select(Cell.id).where(Cell.job_id == job_id, Cell.id > after)
    if verdict:
        page = page.join(Result).where(Result.verdict == verdict)
    cell_ids = session.scalars(page.order_by(Cell.id).limit(limit)).all()
    place = (Model.name.label("model"), Revision.model_id, Track.name.label("environment"), Cell.backend, Cell.scenario)
    outcome = (Batch.state, Cell.result_id, Result.verdict, Result.summary, Result.seconds, Cell.reused)
    rows = select(Cell.id, *place, Lane.device, *outcome).join_from(Cell, Batch).join(Lane).join(Track)
    rows = rows.join(Revision, Revision.id == Batch.revision_id).join(Model)
    rows = rows.outerjoin(Result, Result.id == Cell.result_id).where(Cell.id.in_(cell_ids)).order_by(Cell.id)
    return [JobCell(**row) for row in session.execute(rows).mappings()]
