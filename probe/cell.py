"""One cell, from start to verdict: build the model, run it eagerly, capture it, and compare."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import devices, locations, shortages
from .backends.base import CannotRunError, Strategy, Task, UnwrittenError
from .contract import (
    FINDINGS,
    Caveat,
    CellRequest,
    Check,
    CheckStatus,
    Device,
    Fault,
    Graph,
    Outcome,
    Progress,
    Scenario,
    Stage,
    Symptom,
    SymptomKind,
    Verdict,
)
from .failures import describe_error, headline, is_our_slip
from .judge.caveats import of_eagers_outputs
from .judge.gradients import require_gradients
from .judge.program_runs import ProgramRuns
from .judge.reference import Eager, EagerError, Reference
from .judge.state import model_state, program_state
from .judge.verdict import Evidence
from .models.copies import Copies, Copy, RunOnceInstead
from .models.holdings import rewound
from .models.seeds import seed_all
from .models.subject import Call, NotAvailableError
from .models.tensors import call_tensors
from .record import Record
from .saved.keeping import NOT_SURVIVED, Keeper
from .weightless import capture_without_weights

_BLAME = {
    Stage.LOAD: Verdict.BROKEN,
    Stage.EAGER: Verdict.BROKEN,
    Stage.CAPTURE: Verdict.FAIL,
    Stage.RUN: Verdict.FAIL,
}


class Cell:
    def __init__(
        self,
        request: CellRequest,
        strategy: Strategy,
        progress: Progress,
        make_copies: Callable[[CellRequest, Callable[[Any, Call], list[str]]], Copies] = Copies,
    ) -> None:
        self.eager: Eager | None = None
        self.evidence: Evidence | None = None
        # Is told what will be captured, once eager has had its turn.
        self.before_capture: Callable[[Task], None] = lambda task: None
        self._make_copies = make_copies
        self._request = request
        self._strategy = strategy
        self._record = Record(progress)
        self._copies: Copies | None = None
        self._adaptations: list[str] = []
        self._caveats: list[Caveat] = []
        self._readers: list[Callable[[], Graph]] = []
        self._graphs: list[Graph] = []
        self._runs: ProgramRuns | None = None
        self._keeper = Keeper(request) if request.keep else None

    def run(self) -> Outcome:
        locations.set_folder(self._request.folder)
        shortages.set_memory_limit(self._request.memory_limit_bytes)
        try:
            outcome = self._judge()
        except RunOnceInstead:
            raise
        except BaseException as error:
            stage = self._record.stage
            # Describing the error is our work, should the process not survive it.
            self._record(Stage.JUDGE)
            outcome = self._blame(error, stage)
        if self._readers:
            self._record(Stage.JUDGE, self._finish(outcome))
            self._read_graphs()
        return self._finish(outcome)

    def _judge(self) -> Outcome:
        request, strategy, record = self._request, self._strategy, self._record
        record(Stage.SETUP)
        self._require_backend()
        devices.prepare(request.device)
        copies = self._copies = self._make_copies(request, strategy.adapt)
        if request.scenario is Scenario.FULL_SIZE:
            return self._capture_only(*self._to_capture(copies))
        eager = self.eager = Eager(copies, record)
        runs = self._capture_and_call(copies, eager, eager.record())
        self._runs = None
        outcome = runs.conclude(copies)
        if self._keeper and self.evidence and outcome.verdict not in FINDINGS:
            record(Stage.JUDGE, dataclasses.replace(self._finish(outcome), no_artifact=NOT_SURVIVED))
            self._keeper.leave_with(outcome, self.evidence, copies)
        return outcome

    def _require_backend(self) -> None:
        """What the machine lacks is to blame only if the cell would apply once that is installed."""
        request, strategy = self._request, self._strategy
        lack = None
        try:
            strategy.require(request.device)
        except NotAvailableError as error:
            if error.fault is not Fault.MACHINE:
                raise
            lack = error
        if request.scenario is Scenario.TRAIN and not strategy.traits.trains:
            raise NotAvailableError(f"{request.backend} is for inference, and has no gradients")
        if request.scenario is Scenario.FULL_SIZE and not strategy.traits.weightless:
            raise NotAvailableError(f"{request.backend} cannot capture a model that has no weights")
        if request.scenario is Scenario.GENERATE and not strategy.traits.generates:
            raise NotAvailableError(f"{request.backend} cannot capture a step that is given its cache as tensors")
        if request.device is not Device.CPU and strategy.traits.cpu_only:
            raise NotAvailableError(f"{request.backend} runs on the CPU only")
        if lack is None:
            return
        self._record(Stage.LOAD, Outcome(Verdict.UNAVAILABLE, str(lack), fault=lack.fault))
        try:
            Copies(request, strategy.adapt).fresh(move=False)
        except NotAvailableError:
            raise
        except (Exception, SystemExit):
            pass
        raise lack

    def _to_capture(self, copies: Copies) -> tuple[Copy, Task]:
        self._record(Stage.LOAD)
        made = copies.for_backend()
        plan = made.plan
        seen = self.evidence.reference.run.values() if self.evidence else ()
        outputs = [item for observation in seen for item in observation.output.values()]
        task = Task(
            made.model,
            plan.example,
            self._request.device,
            plan.symbolic,
            self._adaptations,
            self._readers,
            len(plan.calls),
            self._record.our_time,
            list(plan.calls.values()),
            {item.dtype for item in outputs if isinstance(item, torch.Tensor)},
            self._caveats,
            copies.generation.way if copies.generation else None,
        )
        self.before_capture(task)
        return made, task

    def _capture_only(self, made: Copy, task: Task) -> Outcome:
        self._record(Stage.CAPTURE)
        with warnings.catch_warnings():
            self._record.listen_for_warnings()
            captured = capture_without_weights(self._strategy, task, made)
        self._record(Stage.JUDGE)
        if not captured:
            # At full size a capture is all that is asked for.
            return Outcome(
                Verdict.FAIL, "nothing was captured: the call ran eagerly", symptom=Symptom(SymptomKind.UNCAPTURED)
            )
        self._read_graphs()
        calls = sum(node.kind == "call" for graph in self._graphs for node in graph.nodes)
        check = Check("example", CheckStatus.SKIPPED, "a model without weights cannot be run")
        summary = f"captured {calls} operators at full size, with no weights to run"
        return Outcome(Verdict.UNVERIFIED, summary, checks=[check], fault=Fault.MODEL)

    def _capture_and_call(self, copies: Copies, eager: Eager, reference: Reference) -> ProgramRuns:
        """The program and its copy of the model live only as long as this call."""
        traits = self._strategy.traits
        evidence = self.evidence = Evidence(traits, reference)
        made, task = self._to_capture(copies)
        self._record(Stage.JUDGE)
        if self._keeper:
            self._keeper.watch(task, made)
        evidence.blind_spots = [*reference.caveats, *of_eagers_outputs(reference.run)]
        state = model_state(made)
        if eager.input_gradients:
            require_gradients(made.plan.example)
        written = {id(item) for name, item in state().items() if name in eager.written}
        example_tensors = list(call_tensors(made.plan.example).values())
        rewinding = rewound(made.model, made.modules, example_tensors, written)
        runs = self._runs = ProgramRuns(evidence, eager, self._record, self._finish)
        if copies.generation:
            evidence.tokens = {}
            runs.leave_out(copies.generation.proof.left_out)
        with warnings.catch_warnings():
            self._record.listen_for_warnings()
            with contextlib.nullcontext() if traits.just_in_time else rewinding, torch.set_grad_enabled(eager.train):
                seed_all(next(iter(reference.run)).seed)
                self._record(Stage.CAPTURE)
                program = self._strategy.capture(task)
                self._record(Stage.JUDGE)
            runs.call_program(program, program_state(state, program.state) if program.state else dict, made)
        self._record(Stage.JUDGE, runs.standing("reading the graph", "the process did not survive it"))
        self._read_graphs()
        program.release()
        if traits.just_in_time:
            # Its caches hold on to the model.
            torch._dynamo.reset()
        return runs

    def _blame(self, error: BaseException, stage: Stage) -> Outcome:
        shortage = shortages.shortage_behind(error)
        if isinstance(error, NotAvailableError) and not shortage:
            return Outcome(Verdict.UNAVAILABLE, str(error), fault=error.fault)
        cause = error.__cause__ if isinstance(error, (EagerError, CannotRunError, UnwrittenError)) else None
        failure = describe_error(cause or error, stage)
        line = headline(failure)
        if shortage:
            wrong = self._runs and self._runs.if_already_silently_wrong(shortage.what)
            # No other shortage is a finding.
            summary, symptom = f"{shortage.what}: {line}", Symptom(SymptomKind.FILLS_THE_GPU, line)
            return wrong or Outcome(shortage.verdict, summary, failure, fault=Fault.MACHINE, symptom=symptom)
        if stage not in _BLAME or is_our_slip(error) or isinstance(error, UnwrittenError):
            return Outcome(Verdict.ERROR, f"canitrace failed: {line}", failure)
        if isinstance(error, CannotRunError):
            return Outcome(Verdict.UNVERIFIED, f"captured, but {error}: {line}", failure)
        is_oom = _BLAME[stage] is Verdict.FAIL and shortages.asks_too_much(error)
        summary, symptom = self._during_generation(error) + line, Symptom(SymptomKind.RAISES, line)
        return Outcome(Verdict.OOM if is_oom else _BLAME[stage], summary, failure, symptom=symptom)

    def _during_generation(self, error: BaseException) -> str:
        if isinstance(error, EagerError) and self._copies and self._copies.generation:
            return "eager cannot generate: "
        reached = list((self.evidence.tokens or {}).values()) if self.evidence else []
        return f"at token {reached[0][-1].number}: " if len(reached) == 1 and reached[0] else ""

    def _read_graphs(self) -> None:
        while self._readers:
            try:
                graph = self._readers.pop(0)()
            except Exception as error:
                self._record.warnings.append(
                    f"the graph could not be read: {headline(describe_error(error, Stage.JUDGE))}"
                )
            else:
                # dynamo may start a frame again, and hand over the same graph twice.
                self._graphs += [] if graph in self._graphs else [graph]

    def _finish(self, outcome: Outcome) -> Outcome:
        copies = self._copies
        outcome.adaptations = list(dict.fromkeys([*(copies.adaptations if copies else ()), *self._adaptations]))
        outcome.caveats = list(dict.fromkeys([*outcome.caveats, *self._caveats]))
        outcome.recipe = copies.recipe if copies else None
        outcome.graphs = list(self._graphs)
        outcome.warnings = list(self._record.warnings)
        outcome.timings = self._record.timings()
        outcome.peak_device_bytes = devices.peak_bytes(self._request.device)
        return outcome
