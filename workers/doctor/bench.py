"""Runs the doctor's cells as a worker would, but with a database that is thrown away."""

import logging
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field

from sqlalchemy.exc import SQLAlchemyError

from canitrace.app.errors import CanitraceError, UnavailableError
from canitrace.app.services.environments import resolve
from canitrace.app.services.environments.uv import os_errors_named
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database, open_database
from canitrace.probe.contract import Device, ModelKind, ModelSource, Scenario
from canitrace.workers import machine
from canitrace.workers.batch_runners import tenant_of
from canitrace.workers.doctor.services import copy_environments
from canitrace.workers.environments import Environments
from canitrace.workers.interpreter import Contents, Interpreter, Wanted
from canitrace.workers.probing.batch import BatchPlan, CellRun
from canitrace.workers.probing.limits import Limits
from canitrace.workers.probing.runner import CellRunner, ProbePool
from canitrace.workers.probing.sandbox import Isolation
from canitrace.workers.slots import SlotContext, plan_slots

_SOURCE = ModelSource(ModelKind.SCRIPT, entry="checkup.py")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bench:
    context: SlotContext
    interpreter: Interpreter
    contents: Contents
    device: Device
    gpu: machine.Gpu | None
    _runs: dict[tuple[object, ...], CellRun] = field(default_factory=dict)

    def run(self, script: str, backend: str) -> CellRun:
        """Two checks may rest on one cell."""
        key = (script, backend, self.device, self.gpu)
        if key not in self._runs:
            self._runs[key] = self._run(script, backend)
        return self._runs[key]

    def _run(self, script: str, backend: str) -> CellRun:
        context = self.context
        limits = Limits(context.settings.timeout_seconds, context.memory_limit_bytes)
        plan = BatchPlan(_SOURCE, {str(_SOURCE.entry): script.encode()}, [backend], self.device, limits)
        spec = context.probe_spec(self.interpreter, tenant_of(None), self.gpu)
        with closing(CellRunner(context.pool, spec, plan, context.settings.cold, context.stopping.is_set)) as runner:
            return runner.run(backend, Scenario.DEFAULT)


@contextmanager
def bench_for(settings: Settings, isolation: Isolation, spec: str, device: Device) -> Iterator[Bench]:
    plan = plan_slots(settings, device, None)
    with ExitStack() as cleanup:
        with os_errors_named("make a folder to work in"):
            settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
            database = cleanup.enter_context(_passing_database(settings))
        environments = Environments(settings, database, socket.gethostname())
        cleanup.callback(environments.cancel)
        # With no broker, as an interpreter's path means this machine.
        track = resolve(database, settings.model_copy(update={"broker_url": None}), spec)
        wanted = Wanted(track.environment_id, (), device)
        contents = environments.describe(wanted)
        if not environments.is_built(wanted):
            log.warning("Installing torch %s in %s.", contents.packages["torch"], settings.environments_folder)
        if not environments.build(wanted, may_evict=False):
            raise UnavailableError(
                f"There is no room for torch {contents.packages['torch']} unless another environment is deleted. "
                "Name one that is built with --env, or make room and raise CANITRACE_DISK_BUDGET_GB."
            )
        interpreter = cleanup.enter_context(environments.use(wanted))
        pool = cleanup.enter_context(closing(ProbePool(max_idle=1)))
        context = SlotContext(
            settings, database, environments, isolation, pool, plan.memory_limit_bytes, threading.Event()
        )
        yield Bench(context, interpreter, contents, device, plan.gpus[0])


@contextmanager
def _passing_database(settings: Settings) -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="canitrace-doctor-") as folder:
        apart = settings.model_copy(update={"database_url": f"sqlite:///{folder}/doctor.db"})
        with closing(open_database(apart)) as database:
            # What is wrong with the real one has a line of its own.
            with suppress(CanitraceError, SQLAlchemyError):
                copy_environments(settings, database)
            yield database
