"""The leased queue. Every change to a claimed batch is fenced by its attempt number."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Select, func, or_, select, update
from sqlalchemy.orm import Mapped, Session

from canitrace.app.store.database import clock
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.jobs import Batch, BatchState, Cell, Job, Lane
from canitrace.probe.contract import Device

UNFINISHED = Batch.state.in_([BatchState.QUEUED, BatchState.RUNNING])
# `+ 0` keeps the planner off the index on result_id, under which every queued cell shares one key.
PENDING = (Cell.result_id + 0).is_(None)
# A batch that has lost this many leases may be what kills its workers, so it runs alone.
SUSPECT_LOSSES = 2
# A healthy batch has needed six attempts under a storm of faults.
MAX_LOSSES = 8


class LeaseLostError(Exception):
    """The batch was cancelled, removed, or given to another worker."""


class SuspectIsNextError(Exception):
    """The lane's next batch needs a worker to itself."""


@dataclass(frozen=True)
class Claim:
    batch_id: int
    attempt: int
    losses: int
    revision_id: int | None
    lane: Lane
    worker: str

    @property
    def is_suspect(self) -> bool:
        return self.losses >= SUSPECT_LOSSES


def has_batch(*states: BatchState) -> ColumnElement[bool]:
    """A condition on Lane that costs the same however long the lane is."""
    return or_(*(_id_of(_first(Lane.id, state)).is_not(None) for state in states))


def most_queued() -> ColumnElement[int]:
    """For a Lane, a number that its queued batches do not exceed. It takes no counting: their ids span it."""
    first = _first(Lane.id, BatchState.QUEUED)
    last = first.order_by(None).order_by(Batch.state.desc(), Batch.id.desc())
    return func.coalesce(_id_of(last) - _id_of(first) + 1, 0)


def waiting_lanes(session: Session, device: Device, job_id: int | None = None) -> Sequence[Lane]:
    has_queued = has_batch(BatchState.QUEUED)
    lanes = select(Lane).where(Lane.open, Lane.device == device, has_queued).order_by(Lane.priority, Lane.id)
    found = session.scalars(lanes if job_id is None else lanes.where(Lane.job_id == job_id)).all()
    in_turn = {lane.job_id for lane in found if lane.turn is not None}
    if not in_turn:
        return found
    busy = select(Lane.job_id, Lane.id).where(Lane.job_id.in_(in_turn), Lane.turn.is_not(None), Lane.open)
    busy = busy.where(has_batch(BatchState.QUEUED, BatchState.RUNNING)).order_by(Lane.turn.desc(), Lane.id.desc())
    first = dict(session.execute(busy).all())
    return [lane for lane in found if lane.turn is None or first.get(lane.job_id) == lane.id]


def claim(session: Session, lane: Lane, worker: str, lease_seconds: float, alone: bool = True) -> Claim | None:
    """`alone` says that the worker is running nothing else."""
    batch = session.scalar(_first(lane.id, BatchState.QUEUED).with_for_update(skip_locked=True, key_share=True))
    if batch is None:
        return None
    if batch.losses >= SUSPECT_LOSSES and not alone:
        raise SuspectIsNextError
    batch.state, batch.worker = BatchState.RUNNING, worker
    batch.attempt += 1
    batch.lease_until = clock(session) + timedelta(seconds=lease_seconds)
    return Claim(batch.id, batch.attempt, batch.losses, batch.revision_id, lane, worker)


def renew(session: Session, claim: Claim, lease_seconds: float) -> None:
    _change(session, claim, lease_until=clock(session) + timedelta(seconds=lease_seconds))


def note_progress(session: Session, claim: Claim) -> None:
    """Call it first in a transaction that records anything: it also keeps the batch ours until the commit."""
    _change(session, claim, losses=0)


def hold_batch(session: Session, claim: Claim) -> None:
    """The same, for what is no sign that the batch can be run."""
    _change(session, claim, attempt=claim.attempt)


def finish(session: Session, claim: Claim) -> None:
    _change(session, claim, state=BatchState.DONE, lease_until=None)
    close_finished_lanes(session, Lane.id == claim.lane.id)


def hand_back(session: Session, claim: Claim, lost: bool = False) -> None:
    _change(session, claim, state=BatchState.QUEUED, worker=None, lease_until=None, losses=Batch.losses + int(lost))


def pending_cells(session: Session, claim: Claim) -> Sequence[Cell]:
    pending = select(Cell).where(Cell.batch_id == claim.batch_id, PENDING)
    return session.scalars(pending.order_by(Cell.id)).all()


def hold_job(session: Session, job_id: int) -> None:
    """Keeps a cancel or a removal waiting until the commit. Call it before changing batches other than one's own."""
    session.execute(select(Job.id).where(Job.id == job_id).with_for_update(read=True))


def lock_jobs(session: Session, which: ColumnElement[bool]) -> Sequence[int]:
    """Waits for whoever holds them, so that the next statement sees every batch that they have added."""
    return session.scalars(select(Job.id).where(which).order_by(Job.id).with_for_update(key_share=True)).all()


def cancel_jobs(session: Session, which: ColumnElement[bool], why: str) -> int:
    """Gives how many had work left. Workers notice when they next renew their leases."""
    count = 0
    for job_id in lock_jobs(session, which):
        if cancel_batches(session, Batch.lane_id.in_(select(Lane.id).where(Lane.job_id == job_id))):
            session.execute(update(Job).where(Job.id == job_id).values(cancelled_at=now(), problem=why))
            count += 1
        session.connection().execute(update(Lane).where(Lane.job_id == job_id).values(open=False))
    return count


def cancel_batches(session: Session, which: ColumnElement[bool]) -> int:
    cancelling = update(Batch).where(which, UNFINISHED).values(state=BatchState.CANCELLED, lease_until=None)
    return session.connection().execute(cancelling).rowcount


def take_back_expired(session: Session) -> int:
    return _take_back(session, Batch.lease_until < clock(session))


def take_back_from(session: Session, dead_workers: Collection[str]) -> int:
    return _take_back(session, Batch.worker.in_(dead_workers))


def close_finished_lanes(session: Session, *which: ColumnElement[bool]) -> None:
    finished = update(Lane).where(Lane.open, ~has_batch(BatchState.QUEUED, BatchState.RUNNING)).values(open=False)
    session.connection().execute(finished.where(*which))


def open_lane_ids(session: Session) -> set[int]:
    return set(session.scalars(select(Lane.id).where(Lane.open)))


def most_urgent_open(session: Session, lane_ids: Collection[int]) -> int | None:
    """The best priority among those of these lanes that still have work."""
    return session.scalar(
        select(Lane.priority).where(Lane.id.in_(lane_ids), Lane.open).order_by(Lane.priority).limit(1)
    )


def _first(lane_id: int | Mapped[int], state: BatchState) -> Select[Batch]:
    # As a range and a sort, only the lane's own index can serve it. Given `=`, Postgres reads past every done batch.
    in_state = select(Batch).where(Batch.lane_id == lane_id, Batch.state.between(state, state))
    return in_state.order_by(Batch.state, Batch.id).limit(1)


def _id_of(batch: Select[Batch]) -> ColumnElement[int]:
    return batch.with_only_columns(Batch.id).correlate(Lane).scalar_subquery()


def _take_back(session: Session, condition: ColumnElement[bool]) -> int:
    held = select(Batch.id).where(Batch.state == BatchState.RUNNING, condition)
    # A row that is locked is being written by its holder, who is therefore not gone.
    unlocked = Batch.id.in_(held.with_for_update(skip_locked=True, key_share=True))
    values = {"state": BatchState.QUEUED, "worker": None, "lease_until": None, "losses": Batch.losses + 1}
    return session.connection().execute(update(Batch).where(unlocked).values(values)).rowcount


def _change(session: Session, claim: Claim, **values: Any) -> None:
    ours = (Batch.id == claim.batch_id, Batch.attempt == claim.attempt, Batch.state == BatchState.RUNNING)
    if not session.connection().execute(update(Batch).where(*ours).values(values)).rowcount:
        raise LeaseLostError
