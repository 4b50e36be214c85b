"""Jobs for cells that were chosen one by one, not as every combination of some models, environments and backends."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any

from sqlalchemy import exists, insert, select
from sqlalchemy.orm import Session

from app.errors import BadInputError
from app.rules.reviews import CellKey
from app.rules.text import counted
from app.services import jobs, limits, models, queue, submission
from app.services.sources.draft import Draft
from app.services.tokens import Actor
from app.settings import Settings
from app.store.tables.jobs import Batch, Cell, Job, Lane, Priority
from app.store.tables.models import Revision
from app.store.tables.tokens import Role
from probe.contract import Device

# A cell, and the id of the track to run it under.
Chosen = tuple[CellKey, int]
KEY_COLUMNS: tuple[Any, ...] = (Batch.revision_id, Lane.environment_id, Cell.backend, Cell.scenario, Lane.device)


def new_job(session: Session, actor: Actor, title: str, timeout_seconds: float, **options: Any) -> Job:
    """An empty one. The options are Job's `fresh`, `cold` and `diagnose`."""
    job = Job(title=title, request_digest="", backends=[], scenarios=[], **{"fresh": False, **options})
    job.submitter_id, job.by_admin, job.timeout_seconds = actor.token_id, actor.is_admin, timeout_seconds
    session.add(job)
    session.flush()
    return job


def add(session: Session, job: Job, chosen: Iterable[Chosen], priority: Priority) -> None:
    cells = dict.fromkeys(chosen)
    needs = _needs(session, {cell.revision_id for cell, _ in cells})
    lanes: defaultdict[tuple[Any, ...], defaultdict[int, list[CellKey]]] = defaultdict(lambda: defaultdict(list))
    for cell, track_id in cells:
        lanes[track_id, cell.environment_id, cell.device, *needs[cell.revision_id]][cell.revision_id].append(cell)
    for (track_id, environment_id, device, requirements, runs_user_code), by_revision in lanes.items():
        lane = Lane(job_id=job.id, track_id=track_id, environment_id=environment_id, device=device)
        lane.requirements, lane.runs_user_code, lane.priority = list(requirements), runs_user_code, priority
        session.add(lane)
        session.flush()
        batches = [{"lane_id": lane.id, "revision_id": revision_id} for revision_id in by_revision]
        added = session.connection().execute(insert(Batch).returning(Batch.id, Batch.revision_id), batches)
        rows = [
            {"job_id": job.id, "batch_id": batch_id, "backend": cell.backend, "scenario": cell.scenario}
            for batch_id, revision_id in sorted(added)
            for cell in by_revision[revision_id or 0]
        ]
        session.connection().execute(insert(Cell), rows)
    job.backends = list(dict.fromkeys([*job.backends, *(cell.backend for cell, _ in cells)]))
    job.scenarios = list(dict.fromkeys([*job.scenarios, *(cell.scenario for cell, _ in cells)]))


def submit(
    session: Session,
    settings: Settings,
    actor: Actor,
    title: str,
    chosen: Collection[Chosen],
    timeout_seconds: float | None = None,
    **options: Any,
) -> int:
    actor.require(Role.SUBMITTER, "run cells")
    limits.check_size(settings, len(chosen))
    limits.check_quota(session, settings, actor, len(chosen))
    job = new_job(session, actor, title, timeout_seconds or settings.timeout_seconds, **options)
    add(session, job, chosen, Priority.LARGE if len(chosen) > submission.LARGE_JOB_CELLS else Priority.INTERACTIVE)
    return job.id


def confirm(session: Session, settings: Settings, actor: Actor, job_id: int, result_ids: Collection[int]) -> int:
    """A job that runs these cells of another again, each in a brand-new process."""
    job, wanted = jobs.find(session, job_id), set(result_ids)
    its_cells = select(Cell.result_id, Lane.track_id, *KEY_COLUMNS).join_from(Cell, Batch).join(Lane)
    rows: list[Any] = [row for row in session.execute(its_cells.where(Cell.job_id == job.id)) if row[0] in wanted]
    if strangers := wanted - {row[0] for row in rows}:
        raise BadInputError(f"Result {min(strangers)} is not one of job {job.id}'s.")
    chosen = [(CellKey(*key), track_id) for _, track_id, *key in rows]
    title = f"Confirming {counted(len(chosen), 'result')} of job {job.id}"
    return submit(session, settings, actor, title, chosen, job.timeout_seconds, fresh=True, cold=True)


def has_work(session: Session, job_ids: Iterable[int | None]) -> bool:
    return device_with_work(session, job_ids) is not None


def device_with_work(session: Session, job_ids: Iterable[int | None]) -> Device | None:
    theirs = Lane.job_id.in_([job_id for job_id in job_ids if job_id is not None])
    unfinished = exists().where(Batch.lane_id == Lane.id, queue.UNFINISHED)
    return session.scalar(select(Lane.device).where(theirs, Lane.open, unfinished).limit(1))


def _needs(session: Session, revision_ids: Iterable[int]) -> dict[int, tuple[tuple[str, ...], bool]]:
    needs, remaining = {}, iter(revision_ids)
    while some := list(islice(remaining, 500)):
        for revision in session.scalars(select(Revision).where(Revision.id.in_(some))):
            needs[revision.id] = tuple(revision.requirements), Draft("", models.source_of(revision)).runs_user_code
    return needs
