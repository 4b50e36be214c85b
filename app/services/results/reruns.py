"""New jobs for a stored model: a result's cell again, its diagnosis or shrinking, or cells that have not been run."""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError
from canitrace.app.rules.artifacts import never_has_a_file
from canitrace.app.rules.shrinking.findings import why_not_shrunk
from canitrace.app.services import diagnoses, environments, models, results, shrinks
from canitrace.app.services.jobs import submission
from canitrace.app.services.tokens import Actor
from canitrace.app.services.validation import BackendName, DeviceName, ScenarioName
from canitrace.app.settings import Settings
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.jobs import Batch, Cell, Job, Lane
from canitrace.app.store.tables.results import Result, ResultArtifact
from canitrace.app.store.tables.tokens import Role
from canitrace.probe.contract import DIAGNOSED, FINDINGS, Device, Scenario
from canitrace.probe.contract.backends import AS_WRITTEN, DEFAULT_BACKENDS, LOAD, default_backends


class CellsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    column_id: int = Field(ge=0, lt=2**63, description="The `id` of a column of the matrix.", examples=[1])
    backends: list[BackendName] = Field(min_length=1, examples=[["export"]])
    scenario: ScenarioName = Scenario.DEFAULT
    device: DeviceName = Device.CPU


def run_again(session: Session, settings: Settings, actor: Actor, result_id: int) -> int:
    """A new job for the same cell: the same revision in the same environment, reusing nothing."""
    actor.require(Role.SUBMITTER, "run a cell again")
    return submission.enqueue(session, settings, actor, _same_cell(session, settings, results.find(session, result_id)))


def keep_file(session: Session, settings: Settings, actor: Actor, result_id: int) -> int:
    """A job for the same cell that asks for its file. That of a finding is made with its workaround."""
    actor.require(Role.SUBMITTER, "run a cell again")
    result = results.find(session, result_id)
    if reason := never_has_a_file(result.backend, result.scenario):
        raise BadInputError(reason)
    plan = replace(_same_cell(session, settings, result), fresh=False, keep=True, diagnose=result.verdict in FINDINGS)
    return submission.enqueue(session, settings, actor, plan)


def _same_cell(session: Session, settings: Settings, result: Result) -> submission.Plan:
    its_lanes = select(Lane).join(Batch).join(Cell).join(Track).where(Cell.result_id == result.id)
    lane = session.scalar(its_lanes.order_by(Track.removed, Cell.id).limit(1))
    return submission.Plan(
        submission.Selection([models.outline_of(result.revision)]),
        [_track_for(session, result, lane)],
        [result.backend],
        [result.scenario],
        result.setup.device,
        lane.job.timeout_seconds if lane else settings.timeout_seconds,
        fresh=True,
        measure=result.speed is not None,
        keep=session.get(ResultArtifact, result.id) is not None,
        repeats=True,
    )


def diagnose(session: Session, settings: Settings, actor: Actor, result_id: int) -> int:
    """Gives the job that does it."""
    actor.require(Role.SUBMITTER, "diagnose a result")
    result = results.find(session, result_id)
    if result.verdict not in DIAGNOSED:
        raise BadInputError(f"Result {result_id} is {result.verdict}, so there is nothing to diagnose.")
    if job_id := diagnoses.job_under_way(session, result_id):
        return job_id
    job = _job_about(session, settings, actor, result, "Diagnosis")
    job.diagnose = True
    return job.id


def shrink(session: Session, settings: Settings, actor: Actor, result_id: int, seconds: float | None = None) -> int:
    """Gives the job that does it, which may be one that is under way."""
    actor.require(Role.SUBMITTER, "shrink a result")
    result = results.find(session, result_id)
    if why := why_not_shrunk(result.verdict, result.backend):
        raise BadInputError(f"Result {result_id} cannot be shrunk: {why}.")
    if seconds and seconds > settings.shrink_seconds:
        actor.require(Role.ADMIN, f"shrink for more than {settings.shrink_seconds:g} s (CANITRACE_SHRINK_SECONDS)")
    if job_id := next((each.job_id for each in shrinks.of_result(session, result_id) if each.running), None):
        return job_id
    job = _job_about(session, settings, actor, result, "Shrinking")
    shrinks.add(session, result_id, job.id, seconds or settings.shrink_seconds)
    return job.id


def _job_about(session: Session, settings: Settings, actor: Actor, result: Result, work: str) -> Job:
    """Its one cell already has this result, so the matrix stays as it is."""
    job = session.get_one(Job, run_again(session, settings, actor, result.id))
    job.title = f"{work} of {result.revision.model.name}"
    # No interrupted `check` may take this job for its own.
    job.request_digest = f"{work.lower()} of {result.id}"
    session.connection().execute(update(Cell).where(Cell.job_id == job.id).values(result_id=result.id, reused=True))
    return job


def run_cells(session: Session, settings: Settings, actor: Actor, model_id: int, request: CellsRequest) -> int:
    """A new job for some cells of a model's current revision, in what the column points at now."""
    actor.require(Role.SUBMITTER, "run a cell")
    revision = models.current_revision(session, models.find(session, model_id))
    track = session.get(Track, request.column_id)
    if track is None or track.removed:
        raise BadInputError(f"There is no column {request.column_id}. Its environment may have been removed.")
    plan = submission.Plan(
        submission.Selection([models.outline_of(revision)]),
        [track],
        list(dict.fromkeys(request.backends)),
        [request.scenario],
        request.device,
        settings.timeout_seconds,
        fresh=False,
    )
    return submission.enqueue(session, settings, actor, plan)


def those_that_suit(session: Session, model_id: int, backends: list[str]) -> list[str]:
    """Of all that a matrix shows, which may be there for models of the other kind."""
    source = models.source_of(models.current_revision(session, models.find(session, model_id)))
    if source.as_written or source.saved:
        return list(default_backends(source.as_written, source.saved))
    return [name for name in backends if name not in (AS_WRITTEN, LOAD)] or list(DEFAULT_BACKENDS)


def _track_for(session: Session, result: Result, lane: Lane | None) -> Track:
    """The one that it was run under, as that pointed then, or else any that points at its environment now."""
    its_own = session.get_one(Track, lane.track_id) if lane else None
    if lane and its_own and not its_own.removed:
        return Track(id=lane.track_id, environment_id=lane.environment_id)
    pointing = [
        track for track in environments.tracks(session).values() if track.environment_id == result.environment_id
    ]
    if not pointing:
        name = its_own.name if its_own else f"with torch {result.setup.torch}"
        raise BadInputError(
            f"The environment {name} has been removed, so this cell cannot be run again. "
            "It can once an admin adds that back, on the Environments page."
        )
    return max(pointing, key=lambda track: track.listed)
