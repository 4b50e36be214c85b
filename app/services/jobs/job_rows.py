"""Every job is built here: a lane for each environment and set of needs, a batch for each model, and its cells."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import insert
from sqlalchemy.orm import Session

from canitrace.app.errors import NotFoundError
from canitrace.app.rules.chunks import in_parts
from canitrace.app.rules.diagnosis.neighbours import release_of
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.tokens import Actor
from canitrace.app.store.tables.environments import Environment
from canitrace.app.store.tables.jobs import Batch, Cell, Job, Lane, Priority
from canitrace.probe.contract import Device, Scenario
from canitrace.probe.contract.backends import AS_WRITTEN, LOAD, are_defaults, runnable

CANCELLED = "The job was cancelled."
# A job above this is bulk work, whoever sent it, and lets smaller ones by.
LARGE_JOB_CELLS = 1_000


class Options(NamedTuple):
    fresh: bool = False
    cold: bool = False
    diagnose: bool = False
    measure: bool = False
    keep: bool = False
    repeats: bool = False


PLAIN = Options()
# A regression counts once it has been seen again with nothing reused, in a brand-new process.
CONFIRMING = Options(fresh=True, cold=True, repeats=True)


class Needs(NamedTuple):
    """What the models of one lane have in common."""

    requirements: tuple[str, ...] = ()
    sandbox: bool = False
    # They are held to their own outputs in an older environment, which therefore goes first.
    in_turn: bool = False


class LaneKey(NamedTuple):
    track_id: int
    environment_id: int
    device: Device
    needs: Needs


# A backend and a scenario.
Way = tuple[str, Scenario]
# The cells of a lane, by revision. None stands for every architecture, which has no cells until they are listed.
Work = Mapping[int | None, Sequence[Way]]


def find(session: Session, job_id: int) -> Job:
    job = session.get(Job, job_id)
    if job is None:
        raise NotFoundError(f"There is no job {job_id}.")
    return job


def needs_of(model: Draft, job: Job) -> Needs:
    sandbox = model.runs_user_code and not (job.by_admin and model.from_admin)
    return Needs(tuple(model.requirements), sandbox, model.source.saved and not model.source.has_reference)


def priority_for(cell_count: int) -> Priority:
    return Priority.LARGE if cell_count > LARGE_JOB_CELLS else Priority.INTERACTIVE


def new_job(session: Session, actor: Actor, title: str, timeout_seconds: float, options: Options = PLAIN) -> Job:
    """An empty one. `limits.admit` must have let its cells in."""
    job = Job(title=title, request_digest="", backends=[], scenarios=[], **options._asdict())
    job.submitter_id, job.by_admin, job.timeout_seconds = actor.token_id, actor.is_admin, timeout_seconds
    session.add(job)
    session.flush()
    return job


def add_lane(session: Session, job: Job, key: LaneKey, work: Work, priority: Priority) -> Lane:
    lane = Lane(job=job, track_id=key.track_id, environment_id=key.environment_id, device=key.device, priority=priority)
    rows = map(runnable, {backend for ways in work.values() for backend, _ in ways})
    by_options = not job.by_admin and any(row and row.runs_any_code for row in rows)
    lane.requirements, lane.needs_sandbox = list(key.needs.requirements), key.needs.sandbox or by_options
    if key.needs.in_turn:
        lane.turn = _turn_of(session.get_one(Environment, key.environment_id))
    session.add(lane)
    session.flush()
    add_batches(session, lane, work)
    return lane


def _turn_of(environment: Environment) -> int:
    """Oldest torch first, and one that no worker has seen yet last."""
    major, minor, patch = (min(part, 999) for part in release_of(environment.torch or "999"))
    return (major * 1000 + minor) * 1000 + patch


def backends_for(usual: Iterable[tuple[str, ...]], named: Sequence[str]) -> dict[tuple[str, ...], Sequence[str]]:
    """By each model's usual ones. Where saved programs come with other models, those that are named are the others'."""
    kinds = dict.fromkeys(usual)
    if (LOAD,) in kinds and len(kinds) > 1 and (others := [name for name in named if name != LOAD]):
        return {each: each if each == (LOAD,) else others for each in kinds}
    return {each: named or each for each in kinds}


def ways_of_an_architecture(job: Job) -> list[Way]:
    # `load` beside any others, and `as_written` beside the default ones, came with other models of the job's.
    theirs = () if len(job.backends) == 1 else (AS_WRITTEN, LOAD) if are_defaults(job.backends) else (LOAD,)
    backends = [name for name in job.backends if name not in theirs]
    return [(backend, Scenario(scenario)) for scenario in job.scenarios for backend in backends]


def add_batches(session: Session, lane: Lane, work: Work) -> None:
    rows = [{"lane_id": lane.id, "revision_id": revision_id} for revision_id in work]
    added = session.connection().execute(insert(Batch).returning(Batch.id, Batch.revision_id), rows) if rows else ()
    batches = sorted((batch_id, revision_id) for batch_id, revision_id in added if revision_id is not None)
    add_cells(session, lane, ((batch_id, work[revision_id]) for batch_id, revision_id in batches))


def add_cells(session: Session, lane: Lane, batches: Iterable[tuple[int, Sequence[Way]]]) -> None:
    job_id = lane.job_id
    rows = (
        {"job_id": job_id, "batch_id": batch_id, "backend": backend, "scenario": scenario}
        for batch_id, ways in batches
        for backend, scenario in ways
    )
    # All at once, the largest job's would take 150 MB.
    for some in in_parts(rows, 10_000):
        session.connection().execute(insert(Cell), some)
