"""A job's cells in brief, whether or not they have a result, and whether or not their model is still there."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Select, func, insert, literal, select
from sqlalchemy.orm import Session

from canitrace.app.rules.all_clear import Gap
from canitrace.app.services import queue, suites
from canitrace.app.services.jobs import job_rows
from canitrace.app.services.validation import Caveats
from canitrace.app.store.tables.diagnoses import Diagnosis
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.jobs import Batch, BatchState, Cell, Job, Lane, PastCell
from canitrace.app.store.tables.models import Model, Revision
from canitrace.app.store.tables.results import Result
from canitrace.probe.contract import Device, Scenario, Verdict

_NOT_YET = "It has not been run yet."
# What a past cell has too.
_BRIEF: tuple[Any, ...] = (
    Cell.id,
    Model.name.label("model"),
    Track.name.label("environment"),
    Cell.backend,
    Cell.scenario,
    Lane.device,
    Result.verdict,
    Result.summary,
    Result.caveats,
    Result.seconds,
    Cell.reused,
)


class JobCell(BaseModel):
    id: int
    model: str
    model_id: int | None = Field(default=None, description="Null if the cell is `gone`.")
    revision_id: int | None = Field(default=None, description="The revision that the job asked for.")
    environment: str
    backend: str
    scenario: Scenario
    device: Device
    state: BatchState
    result_id: int | None = None
    verdict: Verdict | None
    summary: str | None
    caveats: Caveats = []
    diagnosed: bool = False
    passes_with: str | None = Field(default=None, description="The workaround that a diagnosis saw it pass with.")
    seconds: float | None
    reused: bool
    gone: str | None = Field(default=None, description="Why the job has only this much left of the cell.")


class Unanswered(Gap):
    verdict: Verdict | None = Field(default=None, description="That of a result which has since been deleted.")


class UnansweredPage(BaseModel):
    cells: list[Unanswered]
    # Pass it as `after` for the next page.
    next_after: int | None


def of_job(session: Session, job_id: int, limit: int, after: int = 0, verdict: Verdict | None = None) -> list[JobCell]:
    """In the job's own order."""
    job_rows.find(session, job_id)
    if verdict is None:
        return _page(session, job_id, limit, after, [], [])
    has_it = select(Result.verdict).where(Result.id == Cell.result_id).scalar_subquery() == verdict
    return _page(session, job_id, limit, after, [has_it], [PastCell.verdict == verdict])


def unanswered(session: Session, job_id: int, limit: int | None = None, after: int = 0) -> UnansweredPage:
    """All that the job asked for and has no result for. Read its results first, and a removal can hide no cell."""
    job = job_rows.find(session, job_id)
    unlisted = [] if after else list(_never_listed(session, job))
    found = _page(session, job_id, limit and limit + 1, after, [Cell.result_id.is_(None)], [])
    cells = [Unanswered(**dict(cell), why=cell.gone or _why(job, cell.state)) for cell in found[:limit]]
    return UnansweredPage(cells=unlisted + cells, next_after=found[limit - 1].id if limit and found[limit:] else None)


def not_run(session: Session, job_id: int) -> list[Gap]:
    return [Gap(**dict(cell)) for cell in unanswered(session, job_id).cells]


def keep_as_past(session: Session, which: ColumnElement[bool], why: str) -> None:
    """For cells that are about to be deleted. The condition may name their batch and their result."""
    rows = _cells(*_BRIEF, Cell.job_id, literal(why).label("why")).where(which)
    session.execute(insert(PastCell).from_select(list(rows.selected_columns.keys()), rows))


def _page(
    session: Session,
    job_id: int,
    limit: int | None,
    after: int,
    of_cells: list[ColumnElement[bool]],
    of_past_cells: list[ColumnElement[bool]],
) -> list[JobCell]:
    page = select(Cell.id).where(Cell.job_id == job_id, Cell.id > after, *of_cells).order_by(Cell.id).limit(limit)
    links = (Revision.model_id, Batch.revision_id, Cell.result_id, Batch.state)
    diagnosis = (Diagnosis.result_id.is_not(None).label("diagnosed"), Diagnosis.passes_with)
    present = _cells(*_BRIEF, *links, *diagnosis).outerjoin(Diagnosis, Diagnosis.result_id == Cell.result_id)
    cells = {
        row["id"]: JobCell(**row)
        for row in session.execute(present.where(Cell.id.in_(page.correlate(None)))).mappings()
    }
    running = _running(session, job_id)
    for cell in cells.values():
        if cell.verdict:
            cell.state = BatchState.DONE
        elif cell.state is BatchState.RUNNING and cell.id not in running:
            cell.state = BatchState.QUEUED
    # Second, so that a cell that becomes one meanwhile is in at least one of the two.
    past = select(PastCell.__table__).where(PastCell.job_id == job_id, PastCell.id > after, *of_past_cells)
    for row in session.execute(past.order_by(PastCell.id).limit(limit)).mappings():
        state = BatchState.DONE if row["verdict"] else BatchState.CANCELLED
        cells[row["id"]] = JobCell(**row, state=state, gone=row["why"])
    return [cells[cell_id] for cell_id in sorted(cells)[:limit]]


def _cells(*columns: Any) -> Select[*tuple[Any, ...]]:
    rows = select(*columns).join_from(Cell, Batch).join(Lane).join(Track)
    rows = rows.join(Revision, Revision.id == Batch.revision_id).join(Model)
    return rows.outerjoin(Result, Result.id == Cell.result_id)


def _running(session: Session, job_id: int) -> set[int | None]:
    """A worker takes a batch's cells one at a time, in order."""
    first = select(func.min(Cell.id + 0)).where(Cell.batch_id == Batch.id, queue.PENDING).scalar_subquery()
    held = select(first).join_from(Batch, Lane).where(Lane.job_id == job_id, Batch.state == BatchState.RUNNING)
    return set(session.scalars(held))


def _never_listed(session: Session, job: Job) -> Iterator[Unanswered]:
    """`suite:transformers` has no cells until a worker has listed it."""
    lists = select(Track.name, Lane.device, Batch.state).join_from(Batch, Lane).join(Track).order_by(Batch.id)
    lists = lists.where(Lane.job_id == job.id, Batch.revision_id.is_(None), Batch.state != BatchState.DONE)
    for column, device, state in session.execute(lists):
        place = {"model": f"suite:{suites.EVERY_ARCHITECTURE}", "environment": column, "device": device}
        for backend, scenario in job_rows.ways_of_an_architecture(job):
            yield Unanswered(**place, backend=backend, scenario=scenario, why=_why(job, state))


def _why(job: Job, state: BatchState) -> str:
    return (job.problem or job_rows.CANCELLED) if state is BatchState.CANCELLED else _NOT_YET
