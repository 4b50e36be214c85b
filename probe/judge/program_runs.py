"""Runs a captured program through its calls, keeping a verdict ready in case the process dies on the way."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch

from ..backends.base import Program
from ..contract import (
    Caveat,
    Check,
    CheckStatus,
    Failure,
    Occasion,
    Outcome,
    Progress,
    Stage,
    Symptom,
    SymptomKind,
    Verdict,
)
from ..failures import describe_error, headline
from ..models.copies import Copies, Copy
from ..models.subject import Call
from ..models.tensors import clone_call
from ..models.trials import Origin, Plan, Trial
from ..shortages import raise_if_shortage
from .compare import explain, in_brief, mismatches
from .eager_reruns import OTHER_DRAWS, excuse_edges, excuse_effects, inquiries
from .observe import Observation, Observer
from .reference import Eager, Run
from .state import State
from .tokens import never_settles
from .verdict import Evidence, Ruling, decide, effects_differ, open_mismatches

_DRAWS = "new random draws"
# Enough that a program which does draw will not repeat itself by chance where eager never does.
_MORE_CALLS = 6
_RELOADING = "saving and loading"


class ProgramRuns:
    def __init__(self, evidence: Evidence, eager: Eager, progress: Progress, finish: Callable[[Outcome], Outcome]):
        self._evidence = evidence
        self._eager = eager
        self._progress = progress
        self._finish = finish
        self._constant: set[str] = set()

    def call_program(self, program: Program, state: State, made: Copy) -> None:
        evidence, eager = self._evidence, self._eager
        observer = eager.observer(program.run, state, made)
        calls = {trial.seed: call for trial, call in made.plan.calls.items()}
        # Before any call, as one may write to its arguments.
        evidence.inputs = {trial: in_brief(made.model, calls[trial.seed]) for trial in evidence.reference.run}
        for trial in evidence.reference.run:
            first = not evidence.run
            stage = Stage.CAPTURE if first and evidence.traits.just_in_time else Stage.RUN
            self._progress(stage, None if first else self.if_already_silently_wrong())
            compiles, runs = program.compiles, program.runs
            program.before_call(calls[trial.seed])
            seen = evidence.run[trial] = observer.observe(calls[trial.seed], trial.seed, loss=trial.loss)
            self._progress(Stage.JUDGE)
            evidence.breaks = list(program.breaks)
            if program.compiles > compiles:
                evidence.recompiled.add(trial)
            if evidence.traits.just_in_time and program.runs == runs:
                evidence.uncaptured.add(trial)
            if evidence.tokens is not None:
                evidence.tokens[trial] = list(program.tokens)
            if seen.error and first:
                self._progress(stage)
                raise seen.error
            seen.settle(Stage.RUN)
            if never_settles(program.tokens):
                # Each further token would cost a compile.
                return
        self._progress(Stage.RUN, self.if_already_silently_wrong())
        self._constant = constant_outputs(
            evidence.reference.run, evidence.run, observer, made.plan.example, evidence.traits.redraws
        )
        if program.reload:
            self._progress(Stage.RUN, self.standing(_RELOADING, "the process did not survive it", CheckStatus.FAILED))
            evidence.extra.append(check_reloading(program.run, program.reload, evidence, made.plan, eager.train))
        for trial, failure in evidence.reference.rejected.items():
            if trial.origin is Origin.GIVEN:
                self._progress(Stage.RUN, self.if_already_silently_wrong())
                self._call_rejected(observer, trial, calls[trial.seed], failure)

    def leave_out(self, reasons: Mapping[Trial, str]) -> None:
        for trial, why in reasons.items():
            noted = [Caveat("refused_inputs", f"{trial.name} is left out: {why}")] * (trial.origin is Origin.GIVEN)
            self._evidence.extra.append(Ruling(Check(trial.name, CheckStatus.SKIPPED, why), caveats=noted))

    def if_already_silently_wrong(self, why: str = "the process did not survive them") -> Outcome | None:
        """Only for a mismatch too large for rounding: eager's own error has not been measured yet."""
        if any(seen.drew for seen in self._evidence.reference.run.values()) and self._evidence.traits.redraws:
            return None
        for found in open_mismatches(self._evidence, edges=False):
            if found.error is None or found.allowed is None or found.error > 100 * found.allowed:
                return self.standing("later calls", why)
        return None

    def standing(self, name: str, detail: str, status: CheckStatus = CheckStatus.SKIPPED) -> Outcome:
        check = Check(name, status, detail)
        extra = [*self._evidence.extra, _not_reloaded(check) if name == _RELOADING else Ruling(check)]
        return self._finish(decide(dataclasses.replace(self._evidence, extra=extra)))

    def _call_rejected(self, observer: Observer, trial: Trial, call: Call, failure: Failure) -> None:
        if torch.cuda.is_initialized() and open_mismatches(self._evidence):
            detail = "eager rejects it, and a device-side assert now would leave the other calls unjudged"
            self._evidence.extra.append(Ruling(Check(trial.name, CheckStatus.SKIPPED, detail)))
            return
        seen = observer.observe(call, trial.seed)
        rejection = f"eager raises {headline(failure)}"
        ending = "so does the captured program" if seen.error else "the captured program answers"
        check = Check(trial.name, CheckStatus.NOTED, f"{rejection}; {ending}")
        caveats = [] if seen.error else [Caveat("missing_error", f"on {trial.name}, {check.detail}")]
        self._evidence.extra.append(Ruling(check, caveats=caveats))

    def conclude(self, copies: Copies) -> Outcome:
        """Call this with the program released: it makes more copies of the model."""
        evidence = self._evidence
        self._progress(Stage.JUDGE)
        doubts = open_mismatches(evidence) or effects_differ(evidence)
        answered = [trial for trial, seen in evidence.run.items() if not seen.failure]
        if doubts and len(answered) < len(evidence.run):
            # A call that the program refused has moved eager's state on, but not the program's.
            self._progress(Stage.EAGER, self.standing("eager without the refused calls", "the process died"))
            again = self._eager.variant(answered)
            evidence.reference.run.update({trial: seen for trial, seen in again.items() if not seen.failure})
            evidence.rulings.clear()
        if self._constant:
            self._rule_on_constants()
        reference = {trial: evidence.reference.run[trial] for trial in answered}
        if effects_differ(evidence):
            self._inquire("side effects", lambda: excuse_effects(self._eager, reference, evidence.witnesses))
        if any(trial.edge and ruling.verdict for trial, ruling in zip(evidence.run, evidence.on_calls())):
            self._inquire("open results", lambda: excuse_edges(self._eager, evidence.reference.run, evidence.witnesses))
        for name, inquire in inquiries(self._eager, copies, reference, evidence.traits.redraws, evidence.witnesses):
            first = next(iter(open_mismatches(evidence)), None)
            if first is None or not (name == OTHER_DRAWS or self._may_be_explained(first.kind)):
                break
            self._inquire(name, inquire)
        return decide(evidence)

    def _inquire(self, name: str, inquire: Callable[[], object]) -> None:
        self._progress(Stage.EAGER, self.standing(name, "the process did not survive it"))
        try:
            inquire()
        except Exception as error:
            raise_if_shortage(error)
            detail = headline(describe_error(error, Stage.EAGER))
            self._evidence.witnesses.checks.append(Check(name, CheckStatus.SKIPPED, detail))
        self._progress(Stage.JUDGE)
        self._evidence.rulings.clear()

    def _rule_on_constants(self) -> None:
        evidence = self._evidence
        self._progress(Stage.EAGER, self.standing(_DRAWS, "the process did not survive it"))
        if paths := never_repeating(self._eager, evidence.reference.run, self._constant, evidence.traits.redraws):
            summary = f"{paths[0]} is the same on every call, where eager draws new random numbers"
            check, symptom = Check(_DRAWS, CheckStatus.FAILED, summary), Symptom(SymptomKind.CONSTANT, paths[0])
            evidence.extra.append(Ruling(check, Verdict.FRAGILE, summary, symptom=symptom))
        self._progress(Stage.JUDGE)

    def _may_be_explained(self, kind: str) -> bool:
        return kind == "values" or (kind == "shape" and bool(self._evidence.traits.redraws))


def constant_outputs(reference: Run, run: Run, observer: Observer, example: Call, redraws: Collection[str]) -> set[str]:
    """The outputs that change with the seed in eager, and never in the program. A constant is not a sample."""
    trials = [trial for trial in run if trial.origin is Origin.EXAMPLE and not run[trial].failure]
    if len(trials) < 2 or not reference[trials[0]].drew & set(redraws):
        return set()
    first, second = trials
    paths = _differing(reference[first], reference[second])
    if not paths or _differing(run[first], run[second]):
        return set()
    for seed in range(_MORE_CALLS):
        again = observer.observe(clone_call(example), seed)
        if again.error or _differing(run[first], again):
            return set()
    return paths


def never_repeating(eager: Eager, reference: Run, paths: set[str], redraws: Collection[str]) -> list[str]:
    """Leaves out an output with few likely values, such as a coin toss, which may well come up the same each time."""
    example = next(iter(reference))
    runs = [eager.variant([example], shifted=redraws, shift=1000 * shift)[example] for shift in range(_MORE_CALLS)]
    return sorted(paths.intersection(*itertools.starmap(_differing, itertools.combinations(runs, 2))))


def _differing(first: Observation, second: Observation) -> set[str]:
    return {found.path for found in mismatches(first.output, second.output)}


def check_reloading(
    program: Callable[..., Any], reload: Callable[[], Callable[..., Any]], evidence: Evidence, plan: Plan, train: bool
) -> Ruling:
    """Saves a program, loads it, and compares what was loaded with what was saved."""
    (trial, before), *_ = evidence.run.items()
    try:
        loaded = Observer(reload(), train=train).observe(plan.spare, trial.seed)
        error = loaded.error
    except Exception as raised:
        raise_if_shortage(raised)
        error = raised
    if error:
        return _not_reloaded(Check(_RELOADING, CheckStatus.FAILED, headline(describe_error(error, Stage.RUN))))
    found = next(mismatches(before.output, loaded.output), None)
    if found is None:
        return Ruling(Check(_RELOADING, CheckStatus.PASSED))
    # A program with state was saved as its calls left it, so its own next answer is the one to match.
    now = Observer(program, train=train).observe(plan.example, trial.seed)
    if not now.error and not any(mismatches(now.output, loaded.output)):
        return Ruling(Check(_RELOADING, CheckStatus.PASSED))
    if now.error or any(mismatches(before.output, now.output)):
        return Ruling(Check(_RELOADING, CheckStatus.NOTED, "it loads and runs; its state has moved on since"))
    check = Check(_RELOADING, CheckStatus.FAILED, explain(found), found, evidence.inputs[trial])
    if found.kind not in ("values", "shape", "dtype"):
        return _not_reloaded(check)
    symptom = Symptom(SymptomKind.DIFFERS, occasion=Occasion.RELOADED, mismatch=found)
    return Ruling(check, Verdict.FRAGILE, f"once saved and loaded, {explain(found)}", symptom=symptom)


def _not_reloaded(check: Check) -> Ruling:
    return Ruling(check, caveats=[Caveat("save_load", f"{_RELOADING} failed: {check.detail}")])
