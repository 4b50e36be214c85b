"""The batches that compare eager's numbers in two environments: queueing them, and recording what they find."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import func, insert, select, update
from sqlalchemy.orm import Session

from canitrace.app.errors import RemovedError
from canitrace.app.rules.chunks import in_parts
from canitrace.app.rules.drift import Finding
from canitrace.app.services import models, queue
from canitrace.app.services.jobs import job_rows
from canitrace.app.services.jobs.job_rows import LaneKey
from canitrace.app.services.queue import Claim
from canitrace.app.store import locks
from canitrace.app.store.tables.drift import DriftCheck
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.jobs import Batch, Job, Lane
from canitrace.app.store.tables.models import Revision
from canitrace.app.store.tables.results import Result
from canitrace.probe.contract import Device, Scenario

_IS_DUE = DriftCheck.finding.is_(None)


class Subject(NamedTuple):
    revision_id: int
    scenario: Scenario
    device: Device


def add(session: Session, job: Job, before: Track, after: Track, subjects: Collection[Subject]) -> None:
    """One worker runs both sides, so that the hardware is the same and the weights stay on its disk."""
    present = locks.hold_models(session, {each.revision_id for each in subjects})
    if removed := locks.hold_tracks(session, [before.id, after.id]):
        raise RemovedError(f"The environment {min(removed.values())} has just been removed.")
    needs = {
        revision.id: job_rows.needs_of(models.outline_of(revision), job)
        for some in in_parts(present)
        for revision in session.scalars(select(Revision).where(Revision.id.in_(some)))
    }
    by_lane: defaultdict[LaneKey, list[Subject]] = defaultdict(list)
    for each in (each for each in subjects if each.revision_id in present):
        by_lane[LaneKey(after.id, after.environment_id, each.device, needs[each.revision_id])].append(each)
    for key, some in by_lane.items():
        work: job_rows.Work = {each.revision_id: () for each in some}
        lane = job_rows.add_lane(session, job, key, work, job_rows.priority_for(len(subjects)))
        lane.before_id = before.environment_id
        batches = dict(session.execute(select(Batch.revision_id, Batch.id).where(Batch.lane_id == lane.id)).all())
        sides = {"before_id": before.environment_id, "after_id": after.environment_id}
        rows = [{**each._asdict(), **sides, "batch_id": batches[each.revision_id]} for each in some]
        session.connection().execute(insert(DriftCheck), rows)


def queued_by(session: Session, token_id: int | None) -> int:
    theirs = select(func.count()).join_from(DriftCheck, Batch).join(Lane).join(Job)
    return session.scalars(theirs.where(Lane.open, queue.UNFINISHED, Job.submitter_id == token_id, _IS_DUE)).one()


def done_and_total(session: Session, lane_ids: Collection[int]) -> tuple[int, int]:
    counts = select(func.count(DriftCheck.finding), func.count()).join_from(DriftCheck, Batch)
    done, total = session.execute(counts.where(Batch.lane_id.in_(lane_ids))).one() if lane_ids else (0, 0)
    return done, total


def due(session: Session, claim: Claim) -> Sequence[DriftCheck]:
    waiting = select(DriftCheck).where(DriftCheck.batch_id == claim.batch_id, _IS_DUE)
    return session.scalars(waiting.order_by(DriftCheck.id)).all()


def record(
    session: Session, claim: Claim, check_id: int, finding: Finding, setups: Sequence[int | None] = (None, None)
) -> None:
    queue.note_progress(session, claim)
    values = {
        "finding": finding.model_dump(mode="json"),
        "before_setup_id": setups[0],
        "after_setup_id": setups[1],
        "newest_result": session.scalar(select(func.max(Result.id))) or 0,
    }
    session.connection().execute(update(DriftCheck).where(DriftCheck.id == check_id, _IS_DUE).values(values))
