"""A worker: slots that claim and run batches. Celery and the embedded set-up differ only in what wakes them."""

import contextlib
import logging
import os
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue

from canitrace.app.errors import CanitraceError, UnavailableError
from canitrace.app.services import queue, workers
from canitrace.app.services.queue import LeaseLostError
from canitrace.app.services.workers import WorkerState
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.probe.contract import Device
from canitrace.workers import machine, quick_checks
from canitrace.workers.batches import BatchRun
from canitrace.workers.builder import Builder
from canitrace.workers.claiming import Claimer
from canitrace.workers.environments import Environments
from canitrace.workers.kernels.turns import Turns
from canitrace.workers.probing.process import StoppedError
from canitrace.workers.probing.runner import ProbePool
from canitrace.workers.probing.sandbox import find_isolation
from canitrace.workers.reaper import Reaper, WorkerLock
from canitrace.workers.slots import SlotContext, plan_slots

# How often idle slots look for work that no wake-up told them of.
POLL_SECONDS = 2.0
_STOP_SECONDS = 8.0
_SIGN_OFF_SECONDS = 3.0

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        device: Device,
        slots: int | None = None,
        pool: ProbePool | None = None,
    ) -> None:
        """A command lends a `pool` to the worker of its one job. It keeps its warm probes when the worker stops."""
        self._owns_pool = pool is None
        plan = plan_slots(settings, device, slots)
        host = socket.gethostname()
        self.name = f"{host}-{os.getpid()}-{device}-{secrets.token_hex(2)}"
        self.slot_count = len(plan.gpus)
        self.context = SlotContext(
            settings,
            database,
            Environments(settings, database, host, for_one_job=not self._owns_pool),
            find_isolation(settings),
            pool or ProbePool(max_idle=2 * self.slot_count),
            plan.memory_limit_bytes,
            stopping=threading.Event(),
            turns=Turns(idle_slots=lambda: self.slot_count - len(self._claimer.running)),
        )
        self._state = WorkerState(
            name=self.name,
            host=host,
            device=device,
            gpus=[gpu.name for gpu in plan.gpus if gpu],
            slots=self.slot_count,
            busy=0,
            free_disk_bytes=0,
            sandboxed=self.context.isolation.sandbox is not None,
            isolation=self.context.isolation.description,
            runs_any_code=self.context.isolation.sandbox is not None or settings.allow_unsandboxed,
            lacks=[],
        )
        self._free_slots: SimpleQueue[machine.Gpu | None] = SimpleQueue()
        for gpu in plan.gpus:
            self._free_slots.put(gpu)
        self._builder = Builder(self.context, plan.gpus[0], self.wake)
        self._worker_lock = WorkerLock(settings.home, self.name)
        self._reaper = Reaper(database, self._worker_lock, settings.lease_seconds)
        self._claimer = Claimer(self.context, self._state, self._builder)
        self._woken = threading.Condition()
        self._wakeups = 0
        self._threads: list[threading.Thread] = []

    def start(self, only_job: int | None = None) -> None:
        self._claimer.only_job = only_job
        self._reaper.take_back()
        self._report()
        loops = [self._poll] * self.slot_count + [self._build, self._renew_leases, self._keep_house]
        self._threads = [threading.Thread(target=loop, name=loop.__name__, daemon=True) for loop in loops]
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        with self._woken:
            self._wakeups += 1
            self._woken.notify_all()

    @property
    def has_free_slot(self) -> bool:
        return not self._free_slots.empty()

    def drain(self, via: str = "poll") -> None:
        """Takes a slot as soon as one is free, and runs batches until there are none for this worker."""
        while not self.context.stopping.is_set():
            try:
                gpu = self._free_slots.get(timeout=0.1)
            except Empty:
                continue
            try:
                with _survived():
                    while not self.context.stopping.is_set() and (run := self._claimer.claim(gpu)):
                        self._run(run, via)
            finally:
                self._free_slots.put(gpu)
            return

    def stop(self) -> None:
        """Ends the running cells and hands their batches back."""
        self.context.stopping.set()
        self.wake()
        self._builder.interrupt()
        self.context.environments.cancel()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        # Celery's threads run batches too.
        while self._claimer.running and time.monotonic() < deadline:
            time.sleep(0.02)
        if self._owns_pool:
            self.context.pool.close()
        # From a thread that can be left behind, as a frozen database never answers.
        signing_off = threading.Thread(target=self._sign_off, name="sign-off", daemon=True)
        signing_off.start()
        signing_off.join(_SIGN_OFF_SECONDS)
        self._worker_lock.close()

    def _sign_off(self) -> None:
        with _survived(), self.context.database.write() as session:
            workers.forget(session, [self.name])

    def _poll(self) -> None:
        while not self.context.stopping.is_set():
            seen = self._wakeups
            self.drain()
            with self._woken:
                if self._wakeups == seen:
                    self._woken.wait(POLL_SECONDS)

    def _build(self) -> None:
        with _survived():
            self.context.environments.sync()
        self._builder.run()

    def _run(self, run: BatchRun, via: str) -> None:
        claim = run.claim
        if self.context.settings.clustered:
            fields = {"job": claim.lane.job_id, "batch": claim.batch_id, "attempt": claim.attempt, "via": via}
            log.info("Batch %(batch)s of job %(job)s is taken", fields, extra=fields)
        try:
            run.run(self._builder.failure(claim.lane))
        except LeaseLostError:
            log.info("Batch %s was cancelled, or has gone to another worker.", claim.batch_id)
        except Exception as error:
            ours = not isinstance(error, StoppedError | UnavailableError)
            if ours:
                log.exception("Batch %s failed", claim.batch_id)
            with contextlib.suppress(LeaseLostError, StoppedError):
                self.context.transact(lambda session: queue.hand_back(session, claim, lost=ours))
        finally:
            self._claimer.release(run)
            if claim.is_suspect:
                self.wake()

    def _renew_leases(self) -> None:
        """Nothing slow belongs on this thread: a late renewal loses the batch."""
        lease = self.context.settings.lease_seconds
        while not self.context.stopping.wait(min(lease / 4, 1.0)):
            for run in self._claimer.running:
                try:
                    with _survived(self._reaper.note_outage), self.context.database.write() as session:
                        queue.renew(session, run.claim, lease)
                except LeaseLostError:
                    run.runners.called_off.set()

    def _keep_house(self) -> None:
        while not self.context.stopping.wait(1.0):
            with _survived(self._reaper.note_outage):
                if self._reaper.take_back():
                    self.wake()
                self._report()
                self.context.pool.retire()
                self._builder.build_ahead(self._claimer.lanes())
                with self.context.database.read() as session:
                    self._builder.forget_all_but(queue.open_lane_ids(session))

    def _report(self) -> None:
        settings, state = self.context.settings, self._state
        disk = settings.environments_folder if settings.environments_folder.exists() else settings.home
        state.busy, state.free_disk_bytes = len(self._claimer.running), shutil.disk_usage(disk).free
        state.lacks = self.context.environments.lacking()
        checks = quick_checks.for_a_worker(settings, self.context.isolation, state.device)
        if not settings.clustered:
            # No other worker will come, so each cell says at once what it lacks.
            checks = [check.model_copy(update={"stops": []}) for check in checks]
        elif [check.ok for check in checks] != [check.ok for check in state.checks]:
            for check in checks:
                if not check.ok:
                    log.warning("The %s check is not ok. %s", check.name, check.detail)
        state.checks = checks
        with self.context.database.write() as session:
            workers.report(session, state)
        self._worker_lock.beat()


@contextlib.contextmanager
def _survived(on_failure: Callable[[], None] = lambda: None) -> Iterator[None]:
    """A worker's loops outlive any one failure, a database outage above all."""
    try:
        yield
    except LeaseLostError:
        raise
    except Exception as error:
        log.warning("%s", error, exc_info=not isinstance(error, CanitraceError))
        on_failure()
