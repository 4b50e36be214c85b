"""Runs a captured program through its calls, keeping a verdict ready in case the process dies on the way."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import torch

from .. import devices
from ..backends.base import Program
from ..contract import Check, CheckStatus, Failure, Outcome, Progress, Stage, Verdict
from ..failures import describe_error, headline
from ..models.copies import Copies, Copy
from ..models.subject import Call
from ..models.trials import Origin, Trial
from .compare import explain, mismatches
from .observe import Observer
from .reference import Eager
from .state import State
from .verdict import Evidence, Ruling, decide, open_mismatches
from .witnesses import inquiries

_RELOAD = "saving and loading"


class Hearing:
    def __init__(self, evidence: Evidence, eager: Eager, progress: Progress, finish: Callable[[Outcome], Outcome]):
        self._evidence = evidence
        self._eager = eager
        self._progress = progress
        self._finish = finish

    def call_program(self, program: Program, state: State, made: Copy) -> None:
        evidence, eager = self._evidence, self._eager
        observer = Observer(program.run, state, eager.written, eager.train, eager.input_gradients)
        calls = {trial.seed: call for trial, call in made.plan.calls.items()}
        for trial in evidence.reference.run:
            first = not evidence.run
            stage = Stage.CAPTURE if first and evidence.traits.just_in_time else Stage.RUN
            self._progress(stage, None if first else self._if_already_silently_wrong())
            compiles, runs = program.compiles, program.runs
            program.before_call(calls[trial.seed])
            seen = evidence.run[trial] = observer.observe(calls[trial.seed], trial.seed)
            self._progress(Stage.JUDGE)
            evidence.breaks = list(program.breaks)
            if program.compiles > compiles:
                evidence.recompiled.add(trial)
            if evidence.traits.just_in_time and program.runs == runs:
                evidence.uncaptured.add(trial)
            if seen.error and (first or devices.device_is_full(seen.error)):
                self._progress(stage)
                raise seen.error
            seen.settle(Stage.RUN)
        self._reload(program, made)
        for trial, failure in evidence.reference.rejected.items():
            if trial.origin is Origin.GIVEN:
                self._progress(Stage.RUN, self._if_already_silently_wrong())
                self._call_rejected(observer, trial, calls[trial.seed], failure)

    def _if_already_silently_wrong(self) -> Outcome | None:
        """Only for a mismatch too large for rounding: eager's own error has not been measured yet."""
        if any(seen.drew for seen in self._evidence.reference.run.values()) and self._evidence.traits.redraws:
            return None
        for found in open_mismatches(self._evidence):
            if found.error is None or found.allowed is None or found.error > 100 * found.allowed:
                return self.standing("later calls", "the process did not survive them")
        return None

    def standing(self, name: str, detail: str, status: CheckStatus = CheckStatus.SKIPPED) -> Outcome:
        extra = [*self._evidence.extra, Ruling(Check(name, status, detail))]
        return self._finish(decide(dataclasses.replace(self._evidence, extra=extra)))

    def _call_rejected(self, observer: Observer, trial: Trial, call: Call, failure: Failure) -> None:
        if torch.cuda.is_initialized() and open_mismatches(self._evidence):
            detail = "eager rejects it, and a device-side assert now would leave the other calls unjudged"
            self._evidence.extra.append(Ruling(Check(trial.name, CheckStatus.SKIPPED, detail)))
            return
        seen = observer.observe(call, trial.seed)
        rejection = f"eager raises {headline(failure)}"
        ending = "so does the captured program" if seen.error else "the captured program answers"
        self._evidence.extra.append(Ruling(Check(trial.name, CheckStatus.NOTED, f"{rejection}; {ending}")))

    def _reload(self, program: Program, made: Copy) -> None:
        if program.reload is None:
            return
        evidence = self._evidence
        self._progress(Stage.RUN, self.standing(_RELOAD, "the process did not survive it", CheckStatus.FAILED))
        (trial, before), *_ = evidence.run.items()
        try:
            loaded = Observer(program.reload(), train=self._eager.train).observe(made.plan.spare, trial.seed)
            error = loaded.error
        except Exception as raised:
            error = raised
        if error:
            ruling = Ruling(Check(_RELOAD, CheckStatus.FAILED, headline(describe_error(error, Stage.RUN))))
        elif not (found := next(mismatches(before.output, loaded.output), None)):
            ruling = Ruling(Check(_RELOAD, CheckStatus.PASSED))
        elif self._has_memory(program, made):
            ruling = Ruling(Check(_RELOAD, CheckStatus.NOTED, "it loads and runs; its state has moved on since"))
        else:
            check = Check(_RELOAD, CheckStatus.FAILED, explain(found), found)
            silent = found.kind in ("values", "shape", "dtype")
            ruling = Ruling(check, Verdict.FRAGILE if silent else None, f"once saved and loaded, {explain(found)}")
        evidence.extra.append(ruling)

    def _has_memory(self, program: Program, made: Copy) -> bool:
        """Whether the program itself now answers the example otherwise than it first did."""
        (trial, before), *_ = self._evidence.run.items()
        now = Observer(program.run, train=self._eager.train).observe(made.plan.example, trial.seed)
        return bool(now.error or any(mismatches(before.output, now.output)))

    def conclude(self, copies: Copies) -> Outcome:
        """Call this with the program released: it makes more copies of the model."""
        evidence = self._evidence
        self._progress(Stage.JUDGE)
        doubts = open_mismatches(evidence)
        answered = [trial for trial, seen in evidence.run.items() if not seen.failure]
        if doubts and len(answered) < len(evidence.run):
            # A call that the program refused has moved eager's state on, but not the program's.
            self._progress(Stage.EAGER, self.standing("eager without the refused calls", "the process died"))
            again = self._eager.variant(answered)
            evidence.reference.run.update({trial: seen for trial, seen in again.items() if not seen.failure})
        reference = {trial: evidence.reference.run[trial] for trial in answered}
        for name, inquire in inquiries(self._eager, copies, reference, evidence.traits.redraws, evidence.witnesses):
            first = next(iter(open_mismatches(evidence)), None)
            if first is None or not self._may_be_explained(first.kind):
                break
            self._progress(Stage.EAGER, self.standing(name, "the process did not survive it"))
            try:
                inquire()
            except Exception as error:
                detail = headline(describe_error(error, Stage.EAGER))
                evidence.witnesses.checks.append(Check(name, CheckStatus.SKIPPED, detail))
            self._progress(Stage.JUDGE)
        return decide(evidence)

    def _may_be_explained(self, kind: str) -> bool:
        return kind == "values" or (kind == "shape" and bool(self._evidence.traits.redraws))
