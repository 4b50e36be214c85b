"""Gives cells their results, new or reused, and keeps the matrix up with them."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import (
    ColumnElement,
    SQLColumnExpression,
    case,
    exists,
    literal,
    literal_column,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.orm import Session

from canitrace.app.rules.adapters import adapter_of
from canitrace.app.rules.artifacts import Description
from canitrace.app.rules.causes import cause_key
from canitrace.app.rules.changes import WORKING
from canitrace.app.rules.endings import would_repeat
from canitrace.app.rules.speed import Speed
from canitrace.app.services import diagnoses, models, queue
from canitrace.app.services.queue import PENDING, Claim
from canitrace.app.services.results import artifacts, references
from canitrace.app.services.uploads import kept
from canitrace.app.store import graphs
from canitrace.app.store.blobs import digest_of
from canitrace.app.store.database import upsert
from canitrace.app.store.graphs import PackedGraph
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.jobs import Batch, BatchState, Cell, Lane
from canitrace.app.store.tables.models import Revision
from canitrace.app.store.tables.results import Latest, Result, ResultGraph, Setup
from canitrace.probe.contract import NO_ANSWER, Device, Fault, LeftFile, Outcome, Reference, Scenario
from canitrace.probe.contract.backends import LOAD

_HAVE_THEIR_OWN_PLACE = {
    "verdict",
    "summary",
    "graphs",
    "fault",
    "caveats",
    "files",
    "timed",
    "drift",
    "artifact",
    "no_artifact",
}


@dataclass(frozen=True)
class SetupFacts:
    python: str
    platform: str
    packages: dict[str, str]
    fingerprint: str
    device: Device
    gpu: str | None
    driver: str | None
    compiler: str | None
    sandboxed: bool
    probe: str
    instruction_sets: str = ""


@dataclass(frozen=True)
class Finished:
    outcome: Outcome
    log: str = ""
    seconds: float = 0.0
    graphs: Sequence[PackedGraph] = ()
    # False if the code that it ran can change unseen, or two runs of it disagreed.
    steady: bool = True
    tight: bool = False
    # Those that `kept.store` has taken.
    files: Sequence[LeftFile] = ()
    speed: Speed | None = None
    artifact: Description | None = None


def setup_id_for(session: Session, facts: SetupFacts) -> int:
    fields = dataclasses.asdict(facts)
    digest = digest_of(json.dumps(fields, sort_keys=True).encode())
    del fields["fingerprint"], fields["instruction_sets"]
    versions = {name: facts.packages.get(name) for name in ("torch", "transformers")}
    session.execute(upsert(session, Setup).values(digest=digest, **fields, **versions).on_conflict_do_nothing())
    return session.scalars(select(Setup.id).where(Setup.digest == digest)).one()


def record(session: Session, claim: Claim, cell: Cell, setup_id: int, finished: Finished) -> None:
    """Safe to repeat after a commit whose answer was lost: a cell takes one result only."""
    queue.note_progress(session, claim)
    if session.scalar(select(Cell.id).where(Cell.id == cell.id, PENDING).with_for_update()) is None:
        return
    outcome = finished.outcome
    result = Result(
        revision_id=claim.revision_id,
        environment_id=claim.lane.environment_id,
        setup_id=setup_id,
        backend=cell.backend,
        scenario=cell.scenario,
        verdict=outcome.verdict,
        summary=outcome.summary,
        cause=cause_key(outcome.verdict, cell.backend, outcome.symptom),
        fault=outcome.fault,
        tight_limit=outcome.time_limit if finished.tight else None,
        reusable=finished.steady and would_repeat(outcome),
        caveats=[dataclasses.asdict(caveat) for caveat in outcome.caveats],
        speed=finished.speed.model_dump(mode="json", exclude=set(Speed.model_computed_fields))
        if finished.speed
        else None,
        details=adapter_of(Outcome).dump_python(outcome, mode="json", exclude=_HAVE_THEIR_OWN_PLACE),
        log=finished.log,
        seconds=finished.seconds,
        worker=claim.worker,
        graphs=[
            ResultGraph(position=position, graph_id=graphs.store(session, packed))
            for position, packed in enumerate(finished.graphs)
        ],
    )
    session.add(result)
    session.flush()
    kept.attach(session, result.id, finished.files)
    if finished.artifact:
        artifacts.record(session, claim.lane.job, result.id, finished.artifact)
    session.connection().execute(update(Cell).where(Cell.id == cell.id).values(result_id=result.id))
    _show_in_matrix(session, claim.lane, Cell.id == cell.id)


def record_artifact(session: Session, claim: Claim, result_id: int, made: Description) -> None:
    """For a result that is stored already."""
    queue.note_progress(session, claim)
    artifacts.record(session, claim.lane.job, result_id, made)


def reuse_for_batch(session: Session, claim: Claim, setup_id: int) -> None:
    queue.hold_batch(session, claim)
    _reuse(session, claim.lane, setup_id, Cell.batch_id == claim.batch_id)


def reuse_in_turn(session: Session, claim: Claim, setup_id: int, reference: Reference | None) -> None:
    """For the `load` cell of a lane that has waited for its reference."""
    queue.hold_batch(session, claim)
    if claim.lane.job.fresh or models.outdated(session, Revision.id == claim.revision_id):
        return
    if result_id := references.reusable(session, claim, setup_id, reference):
        cell = (Cell.batch_id == claim.batch_id) & (Cell.backend == LOAD) & (Cell.scenario == Scenario.DEFAULT)
        session.connection().execute(update(Cell).where(cell, PENDING).values(result_id=result_id, reused=True))
        kept.renew(session, [result_id])
        _show_in_matrix(session, claim.lane, cell & Cell.reused)


def reuse_for_lane(session: Session, lane: Lane, setup_id: int) -> None:
    """Once for each lane, in bulk: a sweep in which little has changed is mostly over after this."""
    queue.hold_job(session, lane.job_id)
    first = update(Lane).where(Lane.id == lane.id, ~Lane.screened).values(screened=True)
    # A stored diagnosis may still owe its workaround's file, which only the batch can tell.
    if not session.connection().execute(first).rowcount or (lane.job.keep and lane.job.diagnose):
        return
    queued = (Batch.lane_id == lane.id) & (Batch.state == BatchState.QUEUED)
    if not _reuse(session, lane, setup_id, Cell.batch_id.in_(select(Batch.id).where(queued))):
        return
    answered = Batch.revision_id.is_not(None) & ~exists().where(Cell.batch_id == Batch.id, PENDING)
    if lane.job.diagnose:
        answered &= ~exists().where(Cell.batch_id == Batch.id, Cell.result_id == Result.id, diagnoses.is_due(lane.job))
    session.connection().execute(update(Batch).where(queued, answered).values(state=BatchState.DONE))
    queue.close_finished_lanes(session, Lane.id == lane.id)


def _reuse(session: Session, lane: Lane, setup_id: int, cells: ColumnElement[bool]) -> int:
    if lane.job.fresh:
        return 0
    of_revision = select(Batch.id).join(Cell, Cell.batch_id == Batch.id).where(Batch.revision_id == Revision.id, cells)
    outdated = models.outdated(session, of_revision.correlate(Revision).exists())
    is_timed = Result.speed.is_not(None) | Result.verdict.not_in(WORKING) if lane.job.measure else true()
    # Only the newest run counts: if that one may not be reused, an older answer is in doubt too.
    newest = (
        select(case((Result.reusable & is_timed & artifacts.serves(lane.job), Result.id)))
        .join(Batch, Batch.revision_id == Result.revision_id)
        .where(Batch.id == Cell.batch_id, Result.setup_id == setup_id)
        .where(Result.backend == Cell.backend, Result.scenario == Cell.scenario, Result.tight_limit.is_(None))
        .where(Result.revision_id.not_in(outdated) if outdated else true())
        .order_by(Result.id.desc())
        .limit(1)
        .scalar_subquery()
    )
    if lane.turn is not None:
        # What such a cell is held to is known only once its turn has come.
        cells &= Cell.backend != LOAD
    reuse = update(Cell).where(cells, PENDING, newest.is_not(None)).values(result_id=newest, reused=True)
    count = session.connection().execute(reuse).rowcount
    if count:
        _show_in_matrix(session, lane, cells & Cell.reused)
    if count and lane.job.keep:
        kept.renew(session, select(Cell.result_id).where(cells))
    return count


def _show_in_matrix(session: Session, lane: Lane, cells: ColumnElement[bool]) -> None:
    # A slow job must not overwrite what a track shows now with what it pointed at before.
    pointing = select(Track.id, Track.listed).where(Track.environment_id == lane.environment_id)
    listed = dict(session.execute(pointing).all())
    if lane.track_id not in listed:
        return
    # What was run under a name that is no column also shows in the columns of the same environment.
    track_ids = [lane.track_id, *(each for each in listed if listed[each] and not listed[lane.track_id])]
    columns = {
        "revision_id": Result.revision_id,
        "scenario": Result.scenario,
        "device": literal(lane.device.value),
        "track_id": Track.id,
        "backend": Result.backend,
        "environment_id": literal(lane.environment_id),
        "result_id": Result.id,
        "setup_id": Result.setup_id,
        "verdict": Result.verdict,
        "cause": Result.cause,
        "fault": Result.fault,
        "has_caveats": Result.has_caveats,
    }
    rows = select(*columns.values()).join_from(Cell, Result).join(Track, Track.id.in_(track_ids))
    rows = rows.where(cells, Result.tight_limit.is_(None))
    insert = upsert(session, Latest).from_select(list(columns), rows)
    key = [column.name for column in Latest.__table__.primary_key]
    changed = {name: insert.excluded[name] for name in columns if name not in key}
    # By name, or SQLAlchemy would give the subquery a `latest` of its own.
    shown = Cell.result_id == literal_column("latest.result_id")
    run_by_a_later_job = exists().where(shown, Cell.job_id > lane.job_id, ~Cell.reused)
    gives_way = or_(
        Latest.environment_id != lane.environment_id,
        ~_is_answer(Latest.fault),
        _is_answer(insert.excluded.fault) & ~run_by_a_later_job,
    )
    session.execute(insert.on_conflict_do_update(index_elements=key, set_=changed, where=gives_way))


def _is_answer(fault: SQLColumnExpression[Fault | None]) -> ColumnElement[bool]:
    return or_(fault.is_(None), fault.not_in(NO_ANSWER))
