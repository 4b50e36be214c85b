"""Jobs after their submission: how far they are, and cancelling them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field
from sqlalchemy import case, exists, false, func, select
from sqlalchemy.orm import Session

from canitrace.app.services import queue, workers
from canitrace.app.services.jobs import drift_checks, tallies
from canitrace.app.services.jobs.job_rows import CANCELLED
from canitrace.app.services.jobs.job_rows import find as find
from canitrace.app.services.jobs.tallies import Tally
from canitrace.app.services.tokens import Actor
from canitrace.app.store.database import Database
from canitrace.app.store.tables.environments import Installation, InstallationState, Track
from canitrace.app.store.tables.jobs import Batch, BatchState, Cell, Job, Lane
from canitrace.app.store.tables.results import Result
from canitrace.app.store.tables.tokens import Token
from canitrace.probe.contract import Device, Verdict

_RESULTS_THAT_SET_THE_PACE = 200


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"


class JobProgress(BaseModel):
    id: int
    title: str
    state: JobState
    done: int
    total: int
    environments: list[str]
    submitter: str | None
    created_at: datetime
    waiting: str | None = Field(description="Why no worker can take some of it.")
    problem: str | None = Field(default=None, description="Why some of its cells will never be run.")
    seconds_left: float | None = Field(default=None, description="At its pace so far, while it runs and has one.")
    building: list[str] = Field(description="A line for each environment that is being built for it.")
    diagnose: bool = Field(default=False, description="Whether its findings are diagnosed.")
    drift_done: int = 0
    drift_total: int = Field(default=0, description="Its comparisons of eager's numbers, which are no cells.")

    @property
    def steps(self) -> tuple[int, int]:
        """Done and in all, with its comparisons of eager's numbers."""
        return self.done + self.drift_done, self.total + self.drift_total

    @property
    def finished(self) -> bool:
        return self.state in (JobState.DONE, JobState.CANCELLED)


class JobView(JobProgress):
    reused: int
    verdicts: dict[Verdict, int]


def view(session: Session, job_id: int) -> JobView:
    return _views(session, [find(session, job_id)])[0]


def keep_tallies(database: Database, views: Iterable[JobView]) -> None:
    """Makes the next look at these jobs quick, however many cells they have."""
    tallies.keep(database, {job.id: Tally(job.total, job.reused, job.verdicts) for job in views if job.finished})


def recent(session: Session, limit: int, before: int | None = None) -> list[JobView]:
    newest = select(Job).order_by(Job.id.desc()).limit(limit)
    return _views(session, session.scalars(newest if before is None else newest.where(Job.id < before)).all())


def any_unfinished(session: Session) -> bool:
    return bool(session.scalar(select(exists().where(Lane.open))))


def unfinished(session: Session, limit: int) -> list[JobProgress]:
    """The most urgent few. Their verdicts are not counted, which is the slow part of a view."""
    urgent = select(Lane.job_id).where(Lane.open).group_by(Lane.job_id).order_by(func.min(Lane.priority), Lane.job_id)
    found = []
    for job in session.scalars(select(Job).where(Job.id.in_(urgent.limit(limit))).order_by(Job.id)).all():
        lanes = _lanes(session, [job])[job.id]
        found.append(_progress(session, job, lanes, *tallies.done_and_total(session, job.id)))
    return [job for job in found if not job.finished]


def outside_the_matrix(session: Session, job_id: int) -> list[str]:
    """The names of its environments that no column shows, unless they have been removed."""
    shown = select(Track.environment_id).where(Track.listed).correlate(None)
    hidden = select(Track.name).join(Lane).where(Lane.job_id == job_id, ~Track.listed, ~Track.removed)
    return list(session.scalars(hidden.where(Lane.environment_id.not_in(shown)).distinct().order_by(Track.name)))


def queued_batches(session: Session, job_id: int) -> dict[Device, int]:
    queued = (
        select(Lane.device, func.count()).join(Batch).where(Lane.job_id == job_id, Batch.state == BatchState.QUEUED)
    )
    return dict(session.execute(queued.group_by(Lane.device)).all())


def has_work(session: Session, job_ids: Iterable[int | None]) -> bool:
    return device_with_work(session, job_ids) is not None


def device_with_work(session: Session, job_ids: Iterable[int | None]) -> Device | None:
    theirs = Lane.job_id.in_([job_id for job_id in job_ids if job_id is not None])
    unfinished = exists().where(Batch.lane_id == Lane.id, queue.UNFINISHED)
    return session.scalar(select(Lane.device).where(theirs, Lane.open, unfinished).limit(1))


def cancel(session: Session, actor: Actor, job_id: int) -> None:
    """Results so far stay."""
    job = find(session, job_id)
    actor.require_owner(job.submitter_id, "cancel this job")
    queue.cancel_jobs(session, Job.id == job.id, CANCELLED)


def _views(session: Session, jobs: Sequence[Job]) -> list[JobView]:
    # Read before the counts, so that a job that is seen as done has all its results.
    lanes = _lanes(session, jobs)
    finished = [job.id for job in jobs if not any(has_work for *_, has_work in lanes[job.id])]
    counted = tallies.of_jobs(session, [job.id for job in jobs], finished)
    views = []
    for job in jobs:
        tally = counted[job.id]
        progress = _progress(session, job, lanes[job.id], sum(tally.verdicts.values()), tally.total)
        views.append(JobView(**dict(progress), reused=tally.reused, verdicts=tally.verdicts))
    return views


def _lanes(session: Session, jobs: Sequence[Job]) -> dict[int, list[tuple[Lane, str, bool]]]:
    """By job, each lane with its track's name and whether it has work left."""
    lanes: dict[int, list[tuple[Lane, str, bool]]] = {job.id: [] for job in jobs}
    has_work = case((Lane.open, queue.has_batch(BatchState.QUEUED, BatchState.RUNNING)), else_=false())
    theirs = select(Lane, Track.name, has_work).join(Track).where(Lane.job_id.in_(lanes)).order_by(Lane.id)
    for lane, name, unfinished in session.execute(theirs):
        lanes[lane.job_id].append((lane, name, bool(unfinished)))
    return lanes


def _progress(session: Session, job: Job, lanes: list[tuple[Lane, str, bool]], done: int, total: int) -> JobProgress:
    left = [(lane, name) for lane, name, has_work in lanes if has_work]
    drifts = drift_checks.done_and_total(session, [lane.id for lane, _, _ in lanes if lane.before_id])
    is_short = done < total or drifts[0] < drifts[1]
    if job.cancelled_at or (not left and is_short):
        state = JobState.CANCELLED
    elif not left:
        state = JobState.DONE
    elif done or drifts[0] or _is_being_run(session, job):
        state = JobState.RUNNING
    else:
        state = JobState.QUEUED
    fleet = workers.list_workers(session) if left else []
    return JobProgress(
        id=job.id,
        title=job.title,
        state=state,
        done=done,
        total=total,
        environments=list(dict.fromkeys(name for _, name, _ in lanes)),
        submitter=session.scalar(select(Token.name).where(Token.id == job.submitter_id)) if job.submitter_id else None,
        created_at=job.created_at,
        waiting=next(filter(None, (workers.why_untaken(session, lane, fleet) for lane, _ in left)), None),
        problem=job.problem if is_short or job.cancelled_at else None,
        seconds_left=_seconds_left(session, job, total - done) if state is JobState.RUNNING else None,
        building=_building(session, {lane.environment_id: name for lane, name in left}) if left else [],
        diagnose=job.diagnose,
        drift_done=drifts[0],
        drift_total=drifts[1],
    )


def _seconds_left(session: Session, job: Job, cells_left: int) -> float | None:
    """From the newest results alone, which leaves out the wait for a worker or a download."""
    answered = select(Cell.result_id, Cell.reused).where(Cell.job_id == job.id, Cell.result_id.is_not(None))
    newest = answered.order_by(Cell.result_id.desc()).limit(_RESULTS_THAT_SET_THE_PACE).subquery()
    times = session.scalars(select(Result.created_at).where(Result.id == newest.c.result_id, ~newest.c.reused)).all()
    if len(times) < 3 or not cells_left:
        return None
    return round(cells_left * (max(times) - min(times)).total_seconds() / (len(times) - 1), 1)


def _is_being_run(session: Session, job: Job) -> bool:
    return bool(
        session.scalar(select(Lane.id).where(Lane.job_id == job.id, queue.has_batch(BatchState.RUNNING)).limit(1))
    )


def _building(session: Session, names: dict[int, str]) -> list[str]:
    building = select(Installation).where(Installation.state == InstallationState.BUILDING)
    rows: Sequence[Installation] = session.scalars(building.where(Installation.environment_id.in_(names))).all()
    return [f"{names[row.environment_id]}: {row.message}" for row in rows]
