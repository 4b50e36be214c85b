"""What workers say of themselves, and whether any of them can take a lane."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from canitrace.app.services.environments.adopted import is_superseded
from canitrace.app.store.database import clock, upsert
from canitrace.app.store.tables.environments import Environment, Installation, InstallationState
from canitrace.app.store.tables.jobs import Lane
from canitrace.app.store.tables.workers import WorkerReport
from canitrace.probe.contract import Device
from canitrace.probe.contract.backends import are_defaults, row_of

SILENT_AFTER = timedelta(seconds=30)
FORGOTTEN_AFTER = timedelta(hours=1)


class Checkup(BaseModel):
    """One line of `canitrace doctor`, or of a worker's own checks."""

    name: str
    ok: bool
    detail: str = Field(description="What was found and, if it is not ok, what to install or set.")
    stops: list[str] = Field(default=[], description="The worker leaves jobs with any of these to others.")

    def stops_job_with(self, backends: Sequence[str]) -> bool:
        rows = [row for row in map(row_of, backends) if row]
        if self.name == "compiler":
            # The default backends ask only for what the machine has the tools for.
            return bool(self.stops) and not are_defaults(backends) and any(row.needs_compiler for row in rows)
        return any(row.name in self.stops for row in rows)


class WorkerState(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    name: str
    host: str
    device: Device
    gpus: list[str]
    slots: int
    busy: int
    free_disk_bytes: int
    sandboxed: bool
    isolation: str
    runs_any_code: bool
    lacks: list[int]
    checks: list[Checkup] = []

    def may_run(self, lane: Lane) -> bool:
        return self.runs_any_code or not lane.needs_sandbox

    def is_set_up_for(self, lane: Lane) -> bool:
        has_all = {lane.environment_id, lane.before_id}.isdisjoint(self.lacks)
        return lane.device is self.device and has_all and self.may_run(lane)

    def obstacle_to(self, lane: Lane) -> Checkup | None:
        return next((check for check in self.checks if check.stops_job_with(lane.job.backends)), None)

    def can_take(self, lane: Lane) -> bool:
        return self.is_set_up_for(lane) and self.obstacle_to(lane) is None


class WorkerView(WorkerState):
    alive: bool
    environments: list[str]
    started_at: datetime
    heartbeat_at: datetime


def report(session: Session, state: WorkerState) -> None:
    now = clock(session)
    values = {**state.model_dump(), "heartbeat_at": now}
    row = upsert(session, WorkerReport).values(started_at=now, **values)
    session.execute(row.on_conflict_do_update(index_elements=[WorkerReport.name], set_=values))
    session.execute(delete(WorkerReport).where(WorkerReport.heartbeat_at < now - FORGOTTEN_AFTER))


def forget(session: Session, names: Sequence[str]) -> None:
    session.execute(delete(WorkerReport).where(WorkerReport.name.in_(names)))


def list_workers(session: Session) -> list[WorkerView]:
    now = clock(session)
    ready = (
        select(Installation.host, Environment).join(Environment).where(Installation.state == InstallationState.READY)
    )
    installed = session.execute(ready).all()
    inspected = Environment.interpreter.is_not(None) & Environment.torch.is_not(None) & ~Environment.removed
    adopted = session.scalars(select(Environment).where(inspected, ~is_superseded())).all()

    def environments_of(row: WorkerReport) -> list[str]:
        built = [environment for host, environment in installed if host == row.host]
        return sorted({_label(each) for each in [*built, *adopted] if each.id not in row.lacks})

    return [
        WorkerView(
            **WorkerState.model_validate(row).model_dump(),
            alive=now - row.heartbeat_at < SILENT_AFTER,
            environments=environments_of(row),
            started_at=row.started_at,
            heartbeat_at=row.heartbeat_at,
        )
        for row in session.scalars(select(WorkerReport).order_by(WorkerReport.name))
    ]


def why_untaken(session: Session, lane: Lane, workers: Sequence[WorkerView]) -> str | None:
    """None when some live worker can take the lane."""
    on_device = [worker for worker in workers if worker.alive and worker.device is lane.device]
    if any(worker.can_take(lane) for worker in on_device):
        return None
    if not on_device:
        return f"No worker for {lane.device} is running. The job waits for one."
    if not any(worker.may_run(lane) for worker in on_device):
        return (
            "No worker has a sandbox, and without one only an admin's scripts run (see CANITRACE_ALLOW_UNSANDBOXED). "
            "The job waits."
        )
    for worker in on_device:
        if worker.is_set_up_for(lane) and (check := worker.obstacle_to(lane)):
            return f"The job waits for a worker that passes the {check.name} check. On {worker.host}: {check.detail}"
    needed = (session.get_one(Environment, each).interpreter for each in (lane.before_id, lane.environment_id) if each)
    interpreter = " together with ".join(filter(None, needed))
    return f"No worker that may run this job has the interpreter {interpreter}. The job waits for one."


def _label(environment: Environment) -> str:
    versions = {"torch": environment.torch, "transformers": environment.transformers}
    label = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    return f"{label} ({environment.interpreter})" if environment.interpreter else label
