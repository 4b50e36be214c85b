"""Runs a batch's cells, each in a process of its own, and does not take a dead process's word for it."""

import dataclasses
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from canitrace.app.rules.outside import lacking
from canitrace.probe.contract import Check, CheckStatus, Fault, Outcome, Scenario, Stage, Verdict
from canitrace.workers.probing.batch import AS_IT_IS, BatchPlan, BatchProcess, CellRun, Variation
from canitrace.workers.probing.launching import ProbeSpec
from canitrace.workers.probing.limits import OUT_OF_TIME
from canitrace.workers.probing.process import ProbeProcess, ProbeStartError

IDLE_SECONDS = 600.0


class ProbePool:
    def __init__(self, max_idle: int) -> None:
        self._max_idle = max_idle
        self._idle: dict[ProbeProcess, float] = {}
        self._lock = threading.Lock()

    def take(self, spec: ProbeSpec) -> ProbeProcess:
        self.retire()
        with self._lock:
            for probe in reversed(self._idle):
                if probe.spec == spec:
                    del self._idle[probe]
                    return probe
        return self._start(spec)

    def _start(self, spec: ProbeSpec) -> ProbeProcess:
        return ProbeProcess(spec, warm=True)

    def put_back(self, probe: ProbeProcess) -> None:
        with self._lock:
            self._idle[probe] = time.monotonic()
        self.retire()

    def warm_specs(self) -> list[ProbeSpec]:
        with self._lock:
            return [probe.spec for probe in self._idle]

    def retire(self, idle_seconds: float = IDLE_SECONDS) -> None:
        """Ends the probes that died, have idled too long, or are the oldest of too many."""
        with self._lock:
            newest = list(self._idle)[-self._max_idle :]
            cutoff = time.monotonic() - idle_seconds
            done = [p for p, since in self._idle.items() if since <= cutoff or p not in newest or not p.alive]
            for probe in done:
                del self._idle[probe]
        for probe in done:
            probe.close()

    def close(self) -> None:
        self.retire(idle_seconds=0)


# macOS's system libraries do not survive a fork once they are loaded.
FORK_IS_SAFE = sys.platform == "linux"


class CellRunner:
    def __init__(
        self, pool: ProbePool, spec: ProbeSpec, plan: BatchPlan, cold: bool, should_stop: Callable[[], bool]
    ) -> None:
        self._pool = pool
        if plan.outside.to_show and not spec.can_protect_files:
            plan.outside.stop_linking()
        self._spec = dataclasses.replace(spec, files=plan.outside.to_show)
        self._plan = plan
        self._cold = cold or not FORK_IS_SAFE
        self._should_stop = should_stop
        self._warm: BatchProcess | None = None
        # The ways in which the model has been seen to break in a brand-new process too.
        self._confirmed: set[str] = set()

    def run(self, backend: str, scenario: Scenario, variation: Variation = AS_IT_IS) -> CellRun:
        attempt = partial(self._attempt, backend, scenario, variation=variation)
        first = attempt(cold=self._cold)
        if first.outcome.verdict is Verdict.ERROR and not first.lacked:
            return attempt(cold=True)
        if first.outcome.verdict in (Verdict.CRASH, Verdict.TIMEOUT) or first.filled_by_a_compiler:
            return _settle(first, attempt(cold=True))
        if not self._cold and _may_be_the_forks_doing(first.outcome) and first.outcome.summary not in self._confirmed:
            settled = _settle(first, attempt(cold=True))
            if settled.outcome.summary == first.outcome.summary and settled.steady:
                self._confirmed.add(first.outcome.summary)
            return settled
        return first

    def vary(self, backend: str, scenario: Scenario, variation: Variation) -> CellRun:
        """A step of a diagnosis. Once a brand-new process has done better than a fork, all later steps get one."""
        first = self._attempt(backend, scenario, self._cold, variation)
        outcome = first.outcome
        was_cut = outcome.error is not None and outcome.error.type == OUT_OF_TIME.type
        in_doubt = (outcome.verdict is Verdict.ERROR and not was_cut) or _may_be_the_forks_doing(outcome)
        if self._cold or not in_doubt or outcome.summary in self._confirmed:
            return first
        second = self._attempt(backend, scenario, True, variation)
        if second.outcome.verdict is outcome.verdict:
            self._confirmed.add(outcome.summary)
        else:
            self._cold = True
        return second

    def once(self, backend: str, scenario: Scenario, variation: Variation, *, cold: bool) -> CellRun:
        """For a try that may well break, and so is not worth a second process."""
        return self._attempt(backend, scenario, cold or self._cold, variation)

    def with_plan(self, **changes: Any) -> "CellRunner":
        """For another model, in the same sandbox and environment."""
        plan = dataclasses.replace(self._plan, **changes)
        return CellRunner(self._pool, self._spec, plan, self._cold, self._should_stop)

    @property
    def plan(self) -> BatchPlan:
        return self._plan

    @property
    def is_sandboxed(self) -> bool:
        return self._spec.sandbox is not None

    def close(self) -> None:
        warm, self._warm = self._warm, None
        if warm and warm.finish():
            self._pool.put_back(warm.probe)
        elif warm:
            warm.probe.close()

    def _attempt(self, backend: str, scenario: Scenario, cold: bool, variation: Variation = AS_IT_IS) -> CellRun:
        try:
            run = partial(self._run_with_its_files, self._run_cold if cold else self._run_warm)
            first = run(backend, scenario, variation)
            if not first.needs_run_once:
                return first
            return run(backend, scenario, dataclasses.replace(variation, run_once=True))
        except ProbeStartError as error:
            return CellRun(Outcome(Verdict.ERROR, str(error), fault=Fault.MACHINE))
        except (OSError, RecursionError) as error:
            return CellRun(Outcome(Verdict.ERROR, f"The worker could not run the cell: {error}", fault=Fault.MACHINE))

    def _run_with_its_files(
        self, run: Callable[[str, Scenario, Variation], CellRun], backend: str, scenario: Scenario, variation: Variation
    ) -> CellRun:
        files = self._plan.outside
        while True:
            done = run(backend, scenario, variation)
            if why := files.why_lacking(done.lacked):
                return CellRun(lacking(why), seconds=done.seconds, lacked=done.lacked)
            if not files.asks_for_another_run(done.outcome, done.log, done.lacked):
                return done
            if self._spec.files and not self._spec.sandbox and not files.to_show:
                # Landlock may have refused a write that is beside the project, and not in it.
                self.close()
                self._spec = dataclasses.replace(self._spec, files=())

    def _run_cold(self, backend: str, scenario: Scenario, variation: Variation) -> CellRun:
        probe = ProbeProcess(self._spec, warm=False)
        # It is what confirms a regression or a crash, so it compiles everything itself.
        plan = dataclasses.replace(self._plan, kernels=None)
        try:
            return BatchProcess(probe, plan, self._should_stop).run(backend, scenario, variation)
        finally:
            probe.close()

    def _run_warm(self, backend: str, scenario: Scenario, variation: Variation) -> CellRun:
        if self._warm is None:
            self._warm = BatchProcess(self._pool.take(self._spec), self._plan, self._should_stop)
        try:
            return self._warm.run(backend, scenario, variation)
        finally:
            if not self._warm.usable:
                self.close()


def _may_be_the_forks_doing(outcome: Outcome) -> bool:
    """A death, or the error that libraries raise on being told to set what the warm process has set already."""
    error = outcome.error
    if error is None or outcome.verdict is not Verdict.BROKEN:
        return False
    return error.type.startswith("SIG") or (error.stage is Stage.LOAD and error.type == "RuntimeError")


def _settle(first: CellRun, second: CellRun) -> CellRun:
    """The brand-new process decides, unless it never got as far as the backend."""
    if second.outcome.verdict is first.outcome.verdict:
        run, check = second, Check("new process", CheckStatus.FAILED, "It happened again in a brand-new process.")
    elif second.outcome.verdict in (Verdict.ERROR, Verdict.BROKEN):
        run, check = first, Check("new process", CheckStatus.SKIPPED, f"Not confirmed. {second.outcome.summary}")
    else:
        detail = f"This is a second run, in a brand-new process. In the first: {first.outcome.summary}"
        run, check = second, Check("new process", CheckStatus.NOTED, detail)
    outcome = dataclasses.replace(run.outcome, checks=[*run.outcome.checks, check])
    return dataclasses.replace(run, outcome=outcome, steady=run.steady and check.status is CheckStatus.FAILED)
