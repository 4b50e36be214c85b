"""Decides which batch a free slot takes next."""

import math
import threading

from canitrace.app.services import queue
from canitrace.app.services.workers import WorkerState
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.jobs import Lane
from canitrace.workers import machine
from canitrace.workers.batch_runners import tenant_of
from canitrace.workers.batches import BatchRun
from canitrace.workers.builder import Builder
from canitrace.workers.interpreter import Interpreter, Wanted
from canitrace.workers.slots import SlotContext, wanted_by

# After this a job no longer gives way to newer ones whose environment is warm.
_PATIENCE_SECONDS = 60.0


class Claimer:
    def __init__(self, context: SlotContext, state: WorkerState, builder: Builder) -> None:
        self.running: list[BatchRun] = []
        self.only_job: int | None = None
        self._context = context
        self._state = state
        self._builder = builder
        self._interpreters: dict[Wanted, Interpreter] = {}
        self._lock = threading.Lock()

    def claim(self, gpu: machine.Gpu | None) -> BatchRun | None:
        """A suspect batch has the worker to itself, so that the worker's death is counted against no other."""
        lease_seconds = self._context.settings.lease_seconds
        with self._lock:
            if any(run.claim.is_suspect for run in self.running):
                return None
            for lane in filter(self._builder.is_settled, self.lanes()):
                try:
                    with self._context.database.write() as session:
                        claim = queue.claim(session, lane, self._state.name, lease_seconds, alone=not self.running)
                except queue.SuspectIsNextError:
                    # Taking other work meanwhile could keep the suspect waiting for ever.
                    return None
                if claim:
                    run = BatchRun(self._context, claim, gpu)
                    self.running = [*self.running, run]
                    return run
        return None

    def release(self, run: BatchRun) -> None:
        with self._lock:
            self.running = [each for each in self.running if each is not run]
        if interpreter := run.runners.interpreter:
            self._interpreters[wanted_by(run.claim.lane)] = interpreter

    def lanes(self) -> list[Lane]:
        """Those that this worker may take, best first."""
        with self._context.database.read() as session:
            lanes = queue.waiting_lanes(session, self._state.device, self.only_job)
        if not lanes:
            return []
        self._state.lacks = self._context.environments.lacking()
        warm = {(spec.interpreter, spec.tenant) for spec in self._context.pool.warm_specs()}

        def rank(lane: Lane) -> tuple[int, float, bool]:
            is_warm = (self._interpreters.get(wanted_by(lane)), tenant_of(lane.job.submitter_id)) in warm
            overdue = (now() - lane.job.created_at).total_seconds() > _PATIENCE_SECONDS
            return lane.priority, lane.job_id if overdue else math.inf, not is_warm

        return sorted(filter(self._state.can_take, lanes), key=rank)
