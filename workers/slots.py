"""A worker's slots: how many there are, on which cards and with how much memory, and what they all share."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, UnavailableError
from canitrace.app.services.results import recording
from canitrace.app.services.results.recording import SetupFacts
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.app.store.tables.environments import Environment
from canitrace.app.store.tables.jobs import Lane
from canitrace.probe.contract import Device
from canitrace.workers import cuda_driver, machine
from canitrace.workers.environments import Environments
from canitrace.workers.interpreter import Contents, Interpreter, Wanted
from canitrace.workers.kernels.turns import Turns
from canitrace.workers.probing.launching import ProbeSpec
from canitrace.workers.probing.process import StoppedError
from canitrace.workers.probing.runner import ProbePool
from canitrace.workers.probing.sandbox import Isolation

_MEMORY_PER_SLOT = 4 << 30
_MAX_DEFAULT_SLOTS = 8
_MEMORY_SHARE = 0.8


@dataclass(frozen=True)
class SlotPlan:
    # One entry for each slot.
    gpus: list[machine.Gpu | None]
    memory_limit_bytes: int


def plan_slots(settings: Settings, device: Device, requested: int | None) -> SlotPlan:
    gpus: list[machine.Gpu | None]
    if device is Device.CPU:
        fitting = min(machine.usable_cores(), machine.memory_bytes() // _MEMORY_PER_SLOT, _MAX_DEFAULT_SLOTS)
        gpus = [None] * (requested or settings.slots or max(fitting, 1))
    elif not (cards := machine.gpus()):
        why = cuda_driver.driver().problem or ""
        raise UnavailableError(
            f"There is no CUDA GPU here: nvidia-smi is missing, or lists none that we may use. {why}"
        )
    elif requested and requested > len(cards):
        raise BadInputError(f"A CUDA worker has one slot for each GPU, and there are only {len(cards)} here.")
    else:
        gpus = list(cards[:requested])
    if settings.memory_limit_mb:
        return SlotPlan(gpus, settings.memory_limit_mb << 20)
    return SlotPlan(gpus, int(machine.memory_bytes() * _MEMORY_SHARE / len(gpus)))


_Answer = TypeVar("_Answer")
_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


def wanted_by(lane: Lane, environment_id: int | None = None) -> Wanted:
    return Wanted(environment_id or lane.environment_id, tuple(lane.requirements), lane.device)


@dataclass(frozen=True)
class SlotContext:
    settings: Settings
    database: Database
    environments: Environments
    isolation: Isolation
    pool: ProbePool
    memory_limit_bytes: int
    stopping: threading.Event
    turns: Turns = field(default_factory=Turns)

    def transact(self, work: Callable[[Session], _Answer]) -> _Answer:
        """Outlasts a database outage, so that work already done is not thrown away. `work` must bear repeating."""
        while True:
            try:
                with self.database.write() as session:
                    return work(session)
            except UnavailableError as error:
                log.warning("%s Trying again.", error)
                if self.stopping.wait(_RETRY_SECONDS):
                    raise StoppedError from error

    def describe(self, lane: Lane) -> Contents:
        """Also brings the lane up to date, as a look at an upgraded interpreter may move it to another environment."""
        contents = self.environments.describe(wanted_by(lane))
        with self.database.read() as session:
            environment = session.scalar(select(Environment).join(Lane).where(Lane.id == lane.id))
        if environment is None or environment.interpreter is None:
            return contents
        lane.environment_id = environment.id
        return _unless_upgraded(contents, environment)

    def describe_beside(self, wanted: Wanted) -> Contents:
        """Another environment than the lane's own."""
        contents = self.environments.describe(wanted)
        with self.database.read() as session:
            environment = session.get_one(Environment, wanted.environment_id)
        return _unless_upgraded(contents, environment) if environment.interpreter else contents

    def probe_spec(self, interpreter: Interpreter, tenant: str, gpu: machine.Gpu | None) -> ProbeSpec:
        return ProbeSpec(
            interpreter,
            self.isolation.sandbox,
            scratch_parent=self.settings.home / "scratch",
            tenant=tenant,
            hub_cache=self.hub_cache(tenant),
            max_graph_bytes=int(self.settings.max_graph_mb * 1e6),
            gpu=gpu,
        )

    def hub_cache(self, tenant: str) -> Path:
        return self.settings.home / "hub" / tenant

    def setup_id(self, contents: Contents, lane: Lane, gpu: machine.Gpu | None) -> int:
        compiler = machine.compiler()
        facts = SetupFacts(
            python=contents.python,
            platform=machine.platform_name(),
            packages=contents.packages,
            fingerprint=contents.fingerprint,
            device=lane.device,
            gpu=gpu.name if gpu else None,
            driver=gpu.driver if gpu else None,
            compiler=compiler.version if compiler else None,
            sandboxed=self.isolation.sandbox is not None,
            probe=machine.probe_digest(),
            instruction_sets=machine.instruction_sets(),
        )
        return self.transact(lambda session: recording.setup_id_for(session, facts))

    def setup_id_without_contents(self, lane: Lane, gpu: machine.Gpu | None) -> int:
        """For the errors of a lane whose environment could not be had: all that is known is what was asked for."""
        environment = self.transact(lambda session: session.get_one(Environment, lane.environment_id))
        versions = {"torch": environment.torch, "transformers": environment.transformers}
        packages = {name: version for name, version in versions.items() if version}
        return self.setup_id(Contents(python="", packages=packages, fingerprint=""), lane, gpu)


def _unless_upgraded(contents: Contents, environment: Environment) -> Contents:
    for name, was in (("torch", environment.torch), ("transformers", environment.transformers)):
        if contents.installed.get(name) != was:
            raise BadInputError(
                f"{environment.interpreter} had {name} {was or 'missing'} when this job was queued, and now has "
                f"{name} {contents.installed.get(name) or 'missing'}. Run it again."
            )
    return contents
