"""One batch process of a probe, and the cells that it forks."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from canitrace.app.rules import endings
from canitrace.app.rules.cuda_builds import cublas_problem
from canitrace.app.rules.text import clean
from canitrace.app.services.models.hub import Pinned
from canitrace.probe.contract import (
    GIVEN,
    CellRequest,
    Device,
    Experiment,
    Extract,
    Fault,
    ModelKind,
    ModelSource,
    Outcome,
    Scenario,
    Stage,
    Survey,
    Verdict,
)
from canitrace.probe.contract.insights import Insight
from canitrace.workers.kernels.cache import KernelCache
from canitrace.workers.kernels.serving import serving
from canitrace.workers.probing.holding import Holding
from canitrace.workers.probing.intake import Intake
from canitrace.workers.probing.limits import POLL_SECONDS, Limits, Watch
from canitrace.workers.probing.outside import OutsideFiles
from canitrace.workers.probing.process import START_SECONDS, ProbeProcess, ProbeStartError, StoppedError

_ANSWER_SECONDS = 20.0
_MAX_STACK = 20_000
_MAX_LOG = 100_000
_INCOMPLETE = "# The comparison with eager could not be written, so this may not show the fault.\n"


@dataclass(frozen=True)
class BatchPlan:
    model: ModelSource
    files: Mapping[str, bytes]
    backends: Sequence[str]
    device: Device
    limits: Limits
    # Those that a script declares, and those that an `auto_map` takes code from.
    repositories: Sequence[Pinned] = ()
    outside: OutsideFiles = field(default_factory=OutsideFiles)
    kernels: KernelCache | None = None


@dataclass(frozen=True)
class CellRun:
    outcome: Outcome
    log: str = ""
    seconds: float = 0.0
    survey: Survey | None = None
    # False if the way in which it was run leaves a doubt that the outcome itself does not show.
    steady: bool = True
    # The script did not bear being run again in its process, so the outcome says nothing.
    needs_run_once: bool = False
    # The files of which it read a stand-in, so that the outcome says nothing either.
    lacked: frozenset[str] = frozenset()
    insight: Insight = field(default_factory=Insight)
    extract: Extract | None = None
    # It passed its memory while the worker compiled for it, perhaps a header that it would have done without.
    filled_by_a_compiler: bool = False


@dataclass(frozen=True)
class Variation:
    """How a step of a diagnosis, or a further attempt, differs from the cell."""

    experiment: Experiment = field(default_factory=Experiment)
    limits: Limits | None = None
    more_files: Mapping[str, bytes] = field(default_factory=dict)
    run_once: bool = False
    # Without one, the files that the cell leaves are dropped.
    holding: Holding | None = None
    # Stored files of another result, by name. The cell gets copies.
    given: Mapping[str, Path] = field(default_factory=dict)
    # As in CellRequest.
    keep: bool = False
    held_to: str = ""


AS_IT_IS = Variation()


class BatchProcess:
    def __init__(self, probe: ProbeProcess, plan: BatchPlan, should_stop: Callable[[], bool]) -> None:
        self.probe = probe
        # False once the probe cannot be trusted with another cell.
        self.usable = True
        self._plan = plan
        self._should_stop = should_stop
        self._open = False

    def run(self, backend: str, scenario: Scenario, variation: Variation = AS_IT_IS) -> CellRun:
        probe, plan = self.probe, self._plan
        limits = (variation.limits or plan.limits).for_scenario(scenario)
        self.usable = False
        self._start()
        self._lay_out(variation.more_files)
        for name, path in variation.given.items():
            probe.scratch.copy(f"{GIVEN}/{name}", path)
        probe.take_log()
        request = CellRequest(
            plan.model,
            probe.model_folder,
            backend,
            scenario,
            plan.device,
            limits.memory_bytes,
            variation.experiment,
            variation.run_once,
            scratch=str(probe.spec.view_of(probe.scratch.path)),
            keep=variation.keep,
            held_to=variation.held_to,
        )
        # A capture is timed from empty caches.
        kernels = None if variation.experiment.measure else plan.kernels
        with (
            plan.outside.lay_out(probe.scratch, probe.spec) as stand_ins,
            serving(kernels, probe.spec, probe.scratch.path) as compilers,
        ):
            watch = Watch(probe, limits, compilers)
            intake, started = Intake(probe.spec.max_graph_bytes), time.monotonic()
            probe.send("run", request=request)
            ending = self._follow(watch, intake)
            lacked = stand_ins.read()
        disk_ran_short = watch.disk_ran_short()
        if variation.holding and intake.outcome:
            variation.holding.take(probe.scratch, intake.outcome.files)
        if self.usable:
            # Now, as the result cannot be stored on a disk that the cell has filled.
            self.usable = False
            probe.scratch.reset({})
            self.usable = True
        seconds, log = time.monotonic() - started, clean(probe.take_log(), _MAX_LOG)
        outcome = _outcome(intake, ending, limits, log)
        if not (variation.holding and intake.outcome):
            outcome.files = []
        if probe.spec.gpu and intake.outcome is None:
            outcome = endings.in_cublas(
                outcome, ending, intake.stage, cublas_problem(probe.spec.gpu.name, intake.cublas)
            )
        if disk_ran_short:
            outcome = endings.on_a_full_disk(outcome)
        stood_in = intake.outcome is None and intake.if_killed is not None
        steady = not stood_in or endings.would_repeat(endings.outcome_of(ending, Stage.RUN))
        died_loading_again = intake.loaded and intake.stage is Stage.LOAD and outcome.verdict is Verdict.BROKEN
        once = plan.model.kind is ModelKind.SCRIPT and (intake.asks_to_run_once or died_loading_again)
        run = CellRun(outcome, log, seconds, intake.survey, steady, once and not variation.run_once, lacked)
        return replace(
            run, insight=intake.insight, extract=intake.extract, filled_by_a_compiler=watch.filled_by_a_compiler
        )

    def finish(self) -> bool:
        """Ends the batch process. Returns whether the probe can serve another batch."""
        if self.usable and self._open:
            self.usable = False
            with contextlib.suppress(ProbeStartError, StoppedError, OSError, RecursionError):
                self.probe.send("close")
                self.probe.expect("closed", _ANSWER_SECONDS, self._should_stop)
                self.probe.scratch.reset({})
                self.usable = True
        return self.usable

    def _start(self) -> None:
        self.probe.wait_until_ready(self._should_stop)
        if not self._open:
            self._lay_out({})
            probe, plan = self.probe, self._plan
            with serving(plan.kernels, probe.spec, probe.scratch.path, before_any_script=True):
                probe.send("open", model=plan.model, folder=probe.model_folder, backends=plan.backends)
                probe.expect("opened", START_SECONDS, self._should_stop)
            self._open = True

    def _lay_out(self, more_files: Mapping[str, bytes]) -> None:
        """The cell gets a hub cache of its own, as `main` may stand for another commit in the next batch."""
        plan, scratch = self._plan, self.probe.scratch
        files = {f"model/{name}": content for name, content in {**plan.files, **more_files}.items()}
        # An offline `from_pretrained` finds the commit through these.
        files |= {f"hub/{each.folder}/refs/{each.revision}": each.commit.encode() for each in plan.repositories}
        scratch.reset(files)
        own = [Pinned(plan.model.hub_id, "", "")] if plan.model.hub_id else []
        for folder in {each.folder for each in [*own, *plan.repositories]}:
            for entry in (self.probe.spec.hub_cache / folder).glob("*"):
                if entry.name != "refs":
                    scratch.link(f"hub/{folder}/{entry.name}", entry)

    def _follow(self, watch: Watch, intake: Intake) -> endings.Ending:
        while not self._should_stop():
            event = self.probe.next_event(watch.poll_seconds)
            if event and event["event"] == "exited":
                # A script can write this event too, and must not run on beside the next cell.
                self.usable = not watch.anything_running()
                status = event.get("status")
                return watch.death(status if isinstance(status, int) else None)
            if event and event["event"] in ("closed", "gone"):
                self._open = False
                self.usable = self.probe.alive and not watch.anything_running()
                return watch.death(None)
            if ending := watch.limit_passed(intake.stage):
                watch.stop_cell(at_once=ending.type == "DiskLimit")
                self.usable = self._cell_has_gone(watch)
                return ending
            if event:
                intake.take(event)
        raise StoppedError

    def _cell_has_gone(self, watch: Watch) -> bool:
        deadline = time.monotonic() + _ANSWER_SECONDS
        while time.monotonic() < deadline:
            event = self.probe.next_event(POLL_SECONDS)
            if event and event["event"] in ("exited", "closed", "gone"):
                return event["event"] == "exited" and not watch.anything_running()
        return False


def _outcome(intake: Intake, ending: endings.Ending, limits: Limits, log: str) -> Outcome:
    if intake.outcome is not None:
        outcome = intake.outcome
    elif intake.if_killed is not None and ending.verdict is not Verdict.ERROR:
        outcome = replace(intake.if_killed, time_limit=ending.time_limit)
    else:
        outcome = endings.outcome_of(ending, intake.stage)
        if outcome.error and outcome.fault is Fault.CANITRACE:
            # A process that dies or is stopped writes its stack last.
            outcome.error.traceback = log[-_MAX_STACK:]
        if intake.repro and ending.verdict is Verdict.TIMEOUT:
            outcome.repro = replace(intake.repro, seconds=limits.seconds * limits.stretch)
        elif intake.repro and ending.verdict is Verdict.OOM:
            outcome.repro = replace(intake.repro, memory_bytes=limits.memory_bytes)
    if outcome.repro is None and intake.repro is not None:
        # That one compares nothing, so it cannot show a silent fault.
        is_silent = outcome.verdict in (Verdict.WRONG, Verdict.FRAGILE)
        outcome.repro = replace(intake.repro, check=_INCOMPLETE * is_silent + intake.repro.check)
    return outcome
