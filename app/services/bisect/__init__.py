"""Starts a bisect over released wheels, and takes its steps."""

import dataclasses
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from canitrace.app.errors import (
    BadInputError,
    CanitraceError,
    DatabaseUnavailableError,
    RemovedError,
    named_in_a_request,
)
from canitrace.app.rules.bisect import Trial, survey
from canitrace.app.rules.labels import way_of, without_build
from canitrace.app.rules.reviews import CellKey
from canitrace.app.rules.text import one_line
from canitrace.app.services import jobs, models, results
from canitrace.app.services.bisect import ranges
from canitrace.app.services.bisect.steps import candidates_of, find, not_run_cold, steps_of, verdicts_of
from canitrace.app.services.environments import pairs
from canitrace.app.services.jobs import chosen_cells, job_rows, limits, submission
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.tokens import Actor
from canitrace.app.services.validation import BackendName, DeviceName, ScenarioName
from canitrace.app.settings import Settings
from canitrace.app.store import locks
from canitrace.app.store.database import Database
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.jobs import Priority
from canitrace.app.store.tables.results import Result
from canitrace.app.store.tables.sweeps import Bisect, BisectStep, RunState
from canitrace.app.store.tables.tokens import Role
from canitrace.probe.contract import Device, Scenario, Verdict
from canitrace.probe.contract.backends import AS_WRITTEN, runnable


class BisectRequest(BaseModel):
    """Either a `result`, whose cell is bisected, or a `model` and a `backend`."""

    model_config = ConfigDict(extra="forbid")

    result: int | None = Field(default=None, ge=0, lt=2**63)
    model: ModelRequest | None = None
    backend: BackendName | None = None
    scenario: ScenarioName = Scenario.DEFAULT
    device: DeviceName = Device.CPU
    package: Literal["torch", "transformers"] = "torch"
    first: str = Field(alias="from", max_length=40, description="A release, or a series for its last patch release.")
    last: str = Field(alias="to", max_length=40, description="The same, or `latest`.")
    hold: str | None = Field(default=None, max_length=40, description="The release of the other package to keep.")
    timeout: float | None = Field(default=None, gt=0, le=86_400, description="Seconds for each cell.")

    @model_validator(mode="after")
    def _names_one_cell(self) -> Self:
        if (self.result is None) == (self.model is None) or (self.model is None) != (self.backend is None):
            raise ValueError("A bisect takes either a `result`, or a `model` and a `backend`.")
        if self.result is not None and self.model_fields_set & {"scenario", "device"}:
            raise ValueError("A `result` brings its own scenario and device.")
        return self


def start(database: Database, settings: Settings, actor: Actor, request: BisectRequest) -> int:
    """May use the network. `advance` takes the first step."""
    actor.require(Role.SUBMITTER, "start a bisect")
    limits.check_packages(settings, actor, ["torch", "transformers"])
    bisect = Bisect(package=request.package, backend=request.backend, scenario=request.scenario, device=request.device)
    drafts, hold = [], request.hold
    if request.model:
        if request.model.suite:
            raise BadInputError("A bisect takes one model, not a suite.")
        drafts = submission.select_models(database, settings, actor, [request.model]).drafts
        name = drafts[0].name
    else:
        with named_in_a_request(), database.read() as session:
            result = results.find(session, request.result or 0)
        bisect.revision_id, name = result.revision_id, result.revision.model.name
        bisect.backend, bisect.scenario, bisect.device = result.backend, result.scenario, result.setup.device
        if request.package == "transformers" and ranges.RELEASE.fullmatch(result.setup.torch or ""):
            hold = hold or without_build(result.setup.torch)
    # Before the index is asked.
    limits.check_backends([bisect.backend])
    candidates = ranges.candidates(database, settings, request.package, request.first, request.last, hold)
    with database.write() as session:
        limits.admit(session, settings, actor, [bisect.backend], len(candidates))
        if drafts:
            bisect.revision_id = models.store(session, drafts, actor)[name]
        elif not locks.hold_models(session, [bisect.revision_id]):
            raise RemovedError(f"The model {name!r} has just been removed.")
        marked = ranges.with_what_is_at_hand(session, bisect, candidates, held=hold is not None)
        bisect.plan = {"releases": [dataclasses.asdict(each) for each in marked]}
        title = f"Bisecting {name} on {way_of(bisect.backend, bisect.scenario, bisect.device)}"
        options = job_rows.Options(cold=_could_use_kept_kernels(bisect))
        bisect.job = job_rows.new_job(session, actor, title, request.timeout or settings.timeout_seconds, options)
        session.add(bisect)
        session.flush()
        return bisect.id


def _could_use_kept_kernels(bisect: Bisect) -> bool:
    row = runnable(bisect.backend)
    return bisect.device is Device.CPU and (bisect.backend == AS_WRITTEN or bool(row and row.needs_compiler))


def cancel(session: Session, actor: Actor, bisect_id: int) -> None:
    bisect = find(session, bisect_id, lock=True)
    jobs.cancel(session, actor, bisect.job_id)
    if bisect.state is RunState.RUNNING:
        bisect.state = RunState.CANCELLED


def give_up(session: Session, bisect_id: int, problem: str) -> None:
    """Unless another process has meanwhile brought it to an end."""
    running = update(Bisect).where(Bisect.id == bisect_id, Bisect.state == RunState.RUNNING)
    session.execute(running.values(state=RunState.FAILED, problem=problem))


def ready_to_advance(session: Session) -> list[int]:
    running = session.execute(select(Bisect.id, Bisect.job_id).where(Bisect.state == RunState.RUNNING))
    return [bisect_id for bisect_id, job_id in running.all() if not jobs.has_work(session, [job_id])]


def advance(database: Database, settings: Settings, bisect_id: int) -> list[int]:
    """Queues the next trials once the last are done, and then gives the job's id. Safe in several processes at once."""
    with database.write() as session:
        bisect = find(session, bisect_id, lock=True)
        wanted = _next_trials(session, bisect)
    if not wanted:
        return []
    limits.check_backends([bisect.backend])
    tracks = {trial: _track_or_problem(database, settings, bisect.package, trial) for trial in wanted}
    with database.write() as session:
        bisect = find(session, bisect_id, lock=True)
        if _next_trials(session, bisect) != wanted:
            return []
        for trial, track in tracks.items():
            step = BisectStep(bisect_id=bisect.id, release=trial.release, other=trial.other, result_id=None)
            if isinstance(track, Track):
                step.environment_id = track.environment_id
                cell = CellKey(bisect.revision_id, track.environment_id, bisect.backend, bisect.scenario, bisect.device)
                chosen_cells.add(session, bisect.job, [(cell, track.id)], Priority.INTERACTIVE)
            else:
                step.problem = track
            session.merge(step)
    return [bisect.job_id]


def _next_trials(session: Session, bisect: Bisect) -> list[Trial]:
    if bisect.state is not RunState.RUNNING or jobs.has_work(session, [bisect.job_id]):
        return []
    steps = steps_of(session, bisect)
    for step, result in steps:
        step.result_id = result.id if result else None
    if bisect.job.cancelled_at:
        bisect.state = RunState.CANCELLED
        return []
    for step, result in steps:
        if result is None:
            step.problem = step.problem or "Its environment was removed."
    found = survey(candidates_of(bisect), verdicts_of(steps))
    sides = {side for turn in found.turns for side in (turn.before, turn.after)}
    if not found.wanted and bisect.job.cold and (stored := sorted(sides & not_run_cold(session, steps))):
        # Stored results guide the search, but no change rests on kept kernels.
        bisect.job.fresh = True
        return stored
    if not found.wanted:
        bisect.state = RunState.DONE
        if len(found.standing) < 2:
            why = next(filter(None, (step.problem or _error_of(result) for step, result in steps)), "")
            bisect.state, bisect.problem = RunState.FAILED, f"Fewer than two releases could be run. {why}"
    return found.wanted


def _error_of(result: Result | None) -> str | None:
    return result.summary if result and result.verdict is Verdict.ERROR else None


def _track_or_problem(database: Database, settings: Settings, package: str, trial: Trial) -> Track | str:
    try:
        return pairs.track_for(database, settings, *ranges.torch_and_transformers(package, trial))
    except DatabaseUnavailableError:
        raise
    except CanitraceError as error:
        return one_line(str(error), 1000)
