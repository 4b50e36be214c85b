"""Jobs after their submission: how far they are, cancelling them, and running cells again."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, exists, func, select, update
from sqlalchemy.orm import Session

from app.errors import BadInputError, NotFoundError
from app.services import models, queue, submission, workers
from app.services.requests import BackendName, DeviceName, ScenarioName
from app.services.tokens import Actor
from app.settings import Settings
from app.store.tables.base import now
from app.store.tables.environments import Installation, InstallationState, Track
from app.store.tables.jobs import Batch, BatchState, Cell, Job, Lane
from app.store.tables.models import Model, Revision
from app.store.tables.results import Result
from app.store.tables.tokens import Role, Token
from probe.contract import Backend, Device, Scenario, Verdict

_RESULTS_THAT_SET_THE_PACE = 200


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"


class JobView(BaseModel):
    id: int
    title: str
    state: JobState
    done: int
    total: int
    reused: int
    verdicts: dict[Verdict, int]
    environments: list[str]
    submitter: str | None
    created_at: datetime
    # Why no worker can take some of it.
    waiting: str | None
    # At the pace so far. None until there is one, and once the job has ended.
    seconds_left: float | None = None
    # A line for each environment that is being built for it.
    building: list[str]

    @property
    def finished(self) -> bool:
        return self.state in (JobState.DONE, JobState.CANCELLED)


class JobCell(BaseModel):
    id: int
    model: str
    model_id: int
    environment: str
    backend: Backend
    scenario: Scenario
    # Of its batch, which says why a cell has no result yet.
    state: BatchState
    result_id: int | None
    verdict: Verdict | None
    summary: str | None
    seconds: float | None
    reused: bool


class CellsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    column_id: int = Field(ge=0, lt=2**63, description="The `id` of a column of the matrix.")
    backends: list[BackendName] = Field(min_length=1)
    scenario: ScenarioName = Scenario.DEFAULT
    device: DeviceName = Device.CPU


def find(session: Session, job_id: int) -> Job:
    job = session.get(Job, job_id)
    if job is None:
        raise NotFoundError(f"There is no job {job_id}.")
    return job


def view(session: Session, job_id: int) -> JobView:
    job = find(session, job_id)
    lanes = session.execute(select(Lane, Track.name).join(Track).where(Lane.job_id == job.id).order_by(Lane.id)).all()
    # Read before the counts, so that a job that is seen as done has all its results.
    unfinished = [(lane, name) for lane, name in lanes if lane.open and _has_batch(session, lane, queue.UNFINISHED)]
    counting = select(Result.verdict, Cell.reused, func.count()).join_from(Cell, Result).where(Cell.job_id == job.id)
    counts = session.execute(counting.group_by(Result.verdict, Cell.reused)).all()
    done = sum(count for _, _, count in counts)
    if job.cancelled_at:
        state = JobState.CANCELLED
    elif not unfinished:
        state = JobState.DONE
    elif done or any(_has_batch(session, lane, Batch.state == BatchState.RUNNING) for lane, _ in unfinished):
        state = JobState.RUNNING
    else:
        state = JobState.QUEUED
    fleet = workers.list_workers(session) if unfinished else []
    total = session.scalars(select(func.count()).where(Cell.job_id == job.id)).one()
    return JobView(
        id=job.id,
        title=job.title,
        state=state,
        done=done,
        total=total,
        reused=sum(count for _, reused, count in counts if reused),
        verdicts={v: total for v in Verdict if (total := sum(n for each, _, n in counts if each is v))},
        environments=list(dict.fromkeys(name for _, name in lanes)),
        submitter=session.scalar(select(Token.name).where(Token.id == job.submitter_id)),
        created_at=job.created_at,
        waiting=next(filter(None, (workers.why_untaken(session, lane, fleet) for lane, _ in unfinished)), None),
        seconds_left=_seconds_left(session, job, total - done) if state is JobState.RUNNING else None,
        building=_building(session, {lane.environment_id: name for lane, name in unfinished}),
    )


def recent(session: Session, limit: int, before: int | None = None) -> list[JobView]:
    newest = select(Job.id).order_by(Job.id.desc()).limit(limit)
    job_ids = session.scalars(newest if before is None else newest.where(Job.id < before)).all()
    return [view(session, job_id) for job_id in job_ids]


def cells(session: Session, job_id: int, limit: int, after: int = 0, verdict: Verdict | None = None) -> list[JobCell]:
    """In the job's own order, with those that have no result yet."""
    find(session, job_id)
    page = select(Cell.id).where(Cell.job_id == job_id, Cell.id > after)
    if verdict:
        page = page.join(Result).where(Result.verdict == verdict)
    cell_ids = session.scalars(page.order_by(Cell.id).limit(limit)).all()
    place = (Model.name.label("model"), Revision.model_id, Track.name.label("environment"), Cell.backend, Cell.scenario)
    outcome = (Batch.state, Cell.result_id, Result.verdict, Result.summary, Result.seconds, Cell.reused)
    rows = select(Cell.id, *place, *outcome).join_from(Cell, Batch).join(Lane).join(Track)
    rows = rows.join(Revision, Revision.id == Batch.revision_id).join(Model)
    rows = rows.outerjoin(Result, Result.id == Cell.result_id).where(Cell.id.in_(cell_ids)).order_by(Cell.id)
    return [JobCell(**row) for row in session.execute(rows).mappings()]


def any_unfinished(session: Session) -> bool:
    return bool(session.scalar(select(exists().where(Lane.open))))


def unfinished(session: Session, limit: int) -> list[JobView]:
    """Oldest first."""
    job_ids = session.scalars(select(Lane.job_id).where(Lane.open).distinct().order_by(Lane.job_id).limit(limit)).all()
    return [job for job_id in job_ids if not (job := view(session, job_id)).finished]


def queued_batches(session: Session, job_id: int) -> dict[Device, int]:
    queued = (
        select(Lane.device, func.count()).join(Batch).where(Lane.job_id == job_id, Batch.state == BatchState.QUEUED)
    )
    return dict(session.execute(queued.group_by(Lane.device)).all())


def interrupted(session: Session, plan: submission.Plan) -> int | None:
    """An unfinished job that the command line made for this very plan."""
    has_work = select(Lane.job_id).join(Batch).where(Lane.open, queue.UNFINISHED)
    same = select(Job.id).where(Job.request_digest == plan.digest, Job.submitter_id.is_(None), Job.id.in_(has_work))
    return session.scalar(same.order_by(Job.id.desc()).limit(1))


def cancel(session: Session, actor: Actor, job_id: int) -> None:
    """Results so far stay. Workers notice when they next renew their leases."""
    job = find(session, job_id)
    actor.require_owner(job.submitter_id, "cancel this job")
    its_batches = Batch.lane_id.in_(select(Lane.id).where(Lane.job_id == job.id))
    cancelling = update(Batch).where(its_batches, queue.UNFINISHED).values(state=BatchState.CANCELLED, lease_until=None)
    if session.connection().execute(cancelling).rowcount:
        job.cancelled_at = now()
    session.connection().execute(update(Lane).where(Lane.job_id == job.id).values(open=False))


def run_again(session: Session, settings: Settings, actor: Actor, result_id: int) -> int:
    """A new job for the same cell: the same revision in the same environment, reusing nothing."""
    actor.require(Role.SUBMITTER, "run a cell again")
    result = session.get(Result, result_id)
    if result is None:
        raise NotFoundError(f"There is no result {result_id}.")
    its_lanes = select(Lane).join(Batch).join(Cell).where(Cell.result_id == result.id)
    lane = session.scalar(its_lanes.order_by(Cell.id).limit(1))
    if lane is None:
        raise BadInputError("The environment of this result has been removed. Submit the model again.")
    plan = submission.Plan(
        submission.Selection([models.draft_of(session, result.revision)]),
        [Track(id=lane.track_id, environment_id=lane.environment_id)],
        [result.backend],
        [result.scenario],
        lane.device,
        lane.job.timeout_seconds,
        fresh=True,
    )
    return _enqueue_stored(session, settings, actor, plan, result.revision)


def run_cells(session: Session, settings: Settings, actor: Actor, model_id: int, request: CellsRequest) -> int:
    """A new job for some cells of a model's current revision, in what the column points at now."""
    actor.require(Role.SUBMITTER, "run a cell")
    revision = models.current_revision(session, models.find(session, model_id))
    track = session.get(Track, request.column_id)
    if track is None:
        raise BadInputError(f"There is no column {request.column_id}. Its environment may have been removed.")
    plan = submission.Plan(
        submission.Selection([models.draft_of(session, revision)]),
        [track],
        list(dict.fromkeys(request.backends)),
        [request.scenario],
        request.device,
        settings.timeout_seconds,
        fresh=False,
    )
    return _enqueue_stored(session, settings, actor, plan, revision)


def _enqueue_stored(
    session: Session, settings: Settings, actor: Actor, plan: submission.Plan, revision: Revision
) -> int:
    submitted = select(Batch.id).join(Lane).join(Job).where(Batch.revision_id == revision.id, Job.by_admin)
    from_an_admin = bool(session.scalar(select(submitted.exists())))
    job_id = submission.enqueue(session, settings, actor, plan, revision_ids={revision.model.name: revision.id})
    # An admin's click does not make someone else's script an admin's, which may run with no sandbox.
    find(session, job_id).by_admin = actor.is_admin and from_an_admin
    return job_id


def _seconds_left(session: Session, job: Job, cells_left: int) -> float | None:
    """From the newest results alone, which leaves out the wait for a worker or a download."""
    ran = select(Result.created_at).join_from(Cell, Result).where(Cell.job_id == job.id, ~Cell.reused)
    times = session.scalars(ran.order_by(Cell.result_id.desc()).limit(_RESULTS_THAT_SET_THE_PACE)).all()
    if len(times) < 3:
        return None
    return round(cells_left * (max(times) - min(times)).total_seconds() / (len(times) - 1), 1)


def _has_batch(session: Session, lane: Lane, condition: ColumnElement[bool]) -> bool:
    return bool(session.scalar(select(exists().where(Batch.lane_id == lane.id, condition))))


def _building(session: Session, names: dict[int, str]) -> list[str]:
    building = select(Installation).where(Installation.state == InstallationState.BUILDING)
    rows: Sequence[Installation] = session.scalars(building.where(Installation.environment_id.in_(names))).all()
    return [f"{names[row.environment_id]}: {row.message}" for row in rows]
