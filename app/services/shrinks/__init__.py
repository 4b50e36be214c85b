"""Stored shrinks: the one that a worker is to do, how far it has come, and the best script of a result."""

from datetime import datetime

from pydantic import Field
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from canitrace.app.errors import NotFoundError
from canitrace.app.rules.shrinking.findings import Shrunk
from canitrace.app.services import queue
from canitrace.app.services.queue import Claim
from canitrace.app.services.tokens import Actor
from canitrace.app.store.tables.jobs import Batch, Job, Lane
from canitrace.app.store.tables.shrinks import Shrink

_CANCELLED = "Its job was cancelled before the script could be confirmed in a brand-new process."
_IS_RUNNING = ~Shrink.ended & exists().where(Lane.job_id == Shrink.job_id, Batch.lane_id == Lane.id, queue.UNFINISHED)


class ShrinkView(Shrunk):
    job_id: int | None
    running: bool = Field(description="While it is, `script` is the best so far, and is not yet confirmed.")
    stop_asked: bool
    budget_seconds: float
    created_at: datetime


def add(session: Session, result_id: int, job_id: int, seconds: float) -> None:
    session.add(Shrink(result_id=result_id, job_id=job_id, budget_seconds=seconds, progress={}))


def of_result(session: Session, result_id: int) -> list[ShrinkView]:
    """The newest first."""
    rows = select(Shrink, _IS_RUNNING).where(Shrink.result_id == result_id).order_by(Shrink.id.desc())
    return [_view(shrink, running) for shrink, running in session.execute(rows)]


def _view(shrink: Shrink, running: bool) -> ShrinkView:
    columns = {name: getattr(shrink, name) for name in ("job_id", "stop_asked", "budget_seconds", "created_at")}
    view = ShrinkView(**shrink.progress, **columns, running=running)
    if not (running or shrink.ended):
        view.doing, view.notes = "", [*view.notes, _CANCELLED]
    return view


def newest(session: Session, result_id: int) -> ShrinkView:
    if not (found := of_result(session, result_id)):
        raise NotFoundError(f"Result {result_id} has not been shrunk.")
    return found[0]


def best(found: list[ShrinkView]) -> ShrinkView | None:
    """A later one that was cut short does not take its place."""
    confirmed = [each for each in found if each.confirmed]
    return min(confirmed, key=lambda each: (each.needs_files, not each.shows_alone, each.lines), default=None)


def stop(session: Session, actor: Actor, result_id: int) -> None:
    """The worker then confirms what it has. One that no worker has begun is simply cancelled."""
    for shrink in session.scalars(select(Shrink).where(Shrink.result_id == result_id, _IS_RUNNING)).all():
        job = session.get_one(Job, shrink.job_id)
        actor.require_owner(job.submitter_id, "stop this shrinking")
        if not shrink.progress:
            queue.cancel_jobs(session, Job.id == job.id, "It was stopped before it began.")
        shrink.stop_asked = True


def due(session: Session, claim: Claim) -> Shrink | None:
    return session.scalar(select(Shrink).where(Shrink.job_id == claim.lane.job_id, ~Shrink.ended))


def record(session: Session, claim: Claim, progress: Shrunk, *, ended: bool = False) -> bool:
    """Gives whether someone has asked it to stop."""
    # A try is no sign that the batch can be run to its end, so only the end clears its losses.
    (queue.note_progress if ended else queue.hold_batch)(session, claim)
    if (shrink := due(session, claim)) is None:
        raise queue.LeaseLostError
    # A worker that starts over keeps the script of the one before it, until it has one of its own.
    earlier = {name: shrink.progress.get(name) for name in ("script", "lines", "summary") if progress.script is None}
    shrink.progress, shrink.ended = progress.model_dump(mode="json") | earlier, ended
    return shrink.stop_asked
