"""The rules: from what eager and the program each did on every call, to checks and a verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch

from ..backends.base import Token
from ..contract import (
    Caveat,
    Check,
    CheckStatus,
    Failure,
    Fault,
    GraphBreak,
    Mismatch,
    Outcome,
    Symptom,
    SymptomKind,
    Verdict,
)
from ..contract.backends import Traits
from ..failures import headline
from ..models.edge_inputs import SIGNED_ZEROS
from ..models.generation.ways import TOKENS
from ..models.trials import Origin, Promise, Trial
from . import caveats, tokens
from .compare import explain, mismatches
from .eager_reruns import Witnesses
from .edge_calls import is_lost_to_rounding, without_dust
from .effects import lost_or_doubled
from .memory import newly_shared
from .observe import Observation
from .reference import Reference, Run
from .snapshot import Snapshot, flattened, is_all_nan, is_blank

OWN_DRAWS = "depends on random numbers, which this backend draws in its own way"
# When checks disagree, the earliest of these decides.
_GRAVITY = (Verdict.WRONG, Verdict.FRAGILE, Verdict.FAIL, Verdict.UNVERIFIED)


@dataclass
class Evidence:
    traits: Traits
    reference: Reference
    run: Run = field(default_factory=dict)
    # Each call's arguments, as text.
    inputs: dict[Trial, list[str]] = field(default_factory=dict)
    # For `torch.compile`: the calls that ran no graph, and those that compiled again.
    uncaptured: set[Trial] = field(default_factory=set)
    recompiled: set[Trial] = field(default_factory=set)
    breaks: list[GraphBreak] = field(default_factory=list)
    # Under `generate`: the program's part in each generation.
    tokens: dict[Trial, list[Token]] | None = None
    witnesses: Witnesses = field(default_factory=Witnesses)
    # From outside the run of calls: saving and loading, and inputs that eager rejects.
    extra: list[Ruling] = field(default_factory=list)
    # Comparing large outputs takes a while. Clear this whenever the reference or the witnesses change.
    rulings: dict[Trial, Ruling] = field(default_factory=dict)
    # Of the model itself, whatever the backend.
    blind_spots: list[Caveat] = field(default_factory=list)

    def on_calls(self) -> list[Ruling]:
        for trial in [trial for trial in self.run if trial not in self.rulings]:
            self.rulings[trial] = _on_call(self, trial, self.run[trial])
        return [self.rulings[trial] for trial in self.run]


@dataclass
class Ruling:
    check: Check
    verdict: Verdict | None = None
    summary: str = ""
    error: Failure | None = None
    fault: Fault | None = None
    symptom: Symptom | None = None
    caveats: list[Caveat] = field(default_factory=list)
    # The program differs on an edge input, as it may.
    is_excused: bool = False


def decide(evidence: Evidence) -> Outcome:
    rulings = [*evidence.on_calls(), *_on_eager(evidence), *_on_sizes(evidence), *_on_tokens(evidence)]
    rulings += evidence.extra
    outcome = _outcome(evidence, rulings)
    found = [caveat for ruling in rulings for caveat in ruling.caveats]
    if not evidence.traits.just_in_time:
        found += caveats.of_dropped_effects(evidence.reference.run, evidence.run)
    outcome.caveats = caveats.one_of_each_kind(found)
    return outcome


def _outcome(evidence: Evidence, rulings: list[Ruling]) -> Outcome:
    checks = [ruling.check for ruling in rulings] + evidence.witnesses.checks
    against = [ruling for ruling in rulings if ruling.verdict]
    if against:
        worst = min(against, key=lambda ruling: _GRAVITY.index(ruling.verdict or Verdict.UNVERIFIED))
        verdict, symptom = (
            worst.verdict or Verdict.ERROR,
            worst.symptom and replace(worst.symptom, check=worst.check.name),
        )
        return Outcome(verdict, worst.summary, worst.error, checks, evidence.breaks, fault=worst.fault, symptom=symptom)
    agreed = sum(ruling.check.status is CheckStatus.PASSED for ruling in rulings[: len(evidence.run)])
    summary = f"agrees with eager on {agreed} call{'s' * (agreed != 1)}"
    if evidence.tokens:
        summary = f"agrees with eager on {agreed} generation{'s' * (agreed != 1)} of {TOKENS} tokens"
        summary += f"; {tokens.compiles_in_brief(evidence.tokens)}" * evidence.traits.just_in_time
    if refused := sum(check.status is CheckStatus.REFUSED for check in checks):
        summary += f"; refuses {refused} with other shapes or arguments"
    summary += "".join(f"; {check.name} failed" for check in checks if check.status is CheckStatus.FAILED)
    if evidence.breaks:
        count = len(evidence.breaks)
        summary = f"{count} graph break{'s' * (count != 1)} (counted by source line); {summary}"
    return Outcome(Verdict.PARTIAL if evidence.breaks else Verdict.PASS, summary, None, checks, evidence.breaks)


def open_mismatches(evidence: Evidence, *, edges: bool = True) -> list[Mismatch]:
    """The first mismatch of each call that nothing yet explains."""
    checks = [ruling.check for trial, ruling in zip(evidence.run, evidence.on_calls()) if edges or not trial.edge]
    return [check.mismatch for check in checks if check.mismatch and check.status is CheckStatus.FAILED]


def effects_differ(evidence: Evidence) -> bool:
    """Before anything excuses them."""
    pairs = [(evidence.reference.run[trial].effects, seen.effects) for trial, seen in evidence.run.items()]
    return evidence.traits.just_in_time and any(
        any(lost_or_doubled(eager, captured)) for eager, captured in pairs if eager and captured
    )


def _differences(evidence: Evidence, trial: Trial, seen: Observation) -> Iterator[Mismatch]:
    """The most telling first."""
    eager, traits, witnesses = evidence.reference.run[trial], evidence.traits, evidence.witnesses.of(trial)
    expected, got = {**eager.output, **eager.arguments, **eager.state}, seen.values
    if traits.flat_outputs:
        expected = {**flattened(eager.output), **eager.arguments}
        got = {**flattened(seen.output, like=eager.output), **seen.arguments}
    if trial.edge:
        got = without_dust(trial.edge, next(iter(evidence.reference.run.values())).values, expected, got)
    yield from mismatches(expected, got, witnesses)
    if traits.flat_outputs:
        return
    # Outside training, only torch.compile promises to keep a graph that the model itself asked for.
    if eager.gradients or traits.just_in_time:
        yield from lost_gradients(eager, seen, witnesses)
    if eager.effects and seen.effects and (unsteady := evidence.witnesses.unsteady) is not None:
        yield from lost_or_doubled(eager.effects, seen.effects, unsteady | evidence.witnesses.on_purpose, witnesses)
    yield from newly_shared(eager.shared, seen.shared)


def lost_gradients(eager: Observation, seen: Observation, witnesses: Sequence[Snapshot] = ()) -> Iterator[Mismatch]:
    for path, is_sure in eager.differentiable.items():
        if is_sure and path not in seen.differentiable:
            yield Mismatch(path, "requires_grad", "True", "False")
    yield from mismatches(eager.gradients, seen.gradients, witnesses)
    # An optimiser passes over None. On zeros it applies momentum and weight decay.
    for path in seen.gradients:
        if path in eager.no_gradient and path not in seen.no_gradient:
            yield Mismatch(path, "type", "None", "zeros")


def _on_call(evidence: Evidence, trial: Trial, seen: Observation) -> Ruling:
    first = trial is next(iter(evidence.run))
    if seen.failure:
        reached = (evidence.tokens or {}).get(trial)
        ruling = _on_error(evidence.traits, trial, seen.failure, f", at token {reached[-1].number}" if reached else "")
        return _excused(trial, why) if ruling.verdict and (why := evidence.witnesses.left_open.get(trial)) else ruling
    if evidence.reference.unrepeatable:
        return Ruling(Check(trial.name, CheckStatus.SKIPPED, "ran, but eager does not repeat"))
    eager = evidence.reference.run[trial]
    random = dropped = excuse = None
    for found in _differences(evidence, trial, seen):
        if found.path in evidence.witnesses.random_paths and found.kind in evidence.witnesses.random_kinds:
            random = random or found
        elif _cannot_be_written(evidence.traits, eager, found.path):
            dropped = dropped or found
        elif trial.edge and (why := _excuse_for(evidence, trial, found)):
            excuse = excuse or why
        else:
            summary = explain(found) if first else f"on {_label(trial)}, {explain(found)}"
            check = Check(trial.name, CheckStatus.FAILED, explain(found), found, evidence.inputs.get(trial, []))
            symptom = Symptom(
                SymptomKind.DIFFERS, trial.edge.kind if trial.edge else "", trial.occasion, mismatch=found
            )
            # Shared memory does its harm later, at the caller's next write.
            is_wrong = first and found.kind != "memory"
            return Ruling(check, Verdict.WRONG if is_wrong else Verdict.FRAGILE, summary, symptom=symptom)
    if excuse:
        return _excused(trial, excuse)
    if random:
        summary = f"{random.path} {OWN_DRAWS}"
        return Ruling(Check(trial.name, CheckStatus.SKIPPED, summary), Verdict.UNVERIFIED, summary)
    if first and trial in evidence.uncaptured:
        summary = "nothing was captured: the call ran eagerly"
        return Ruling(Check(trial.name, CheckStatus.SKIPPED, summary), Verdict.UNVERIFIED, summary)
    if evidence.tokens is not None and (number := tokens.first_uncaptured(evidence.tokens[trial])):
        summary = f"on {_label(trial)}, no captured code ran for token {number}"
        return Ruling(Check(trial.name, CheckStatus.SKIPPED, summary), Verdict.UNVERIFIED, summary)
    detail = f"eager also writes to {dropped.path}, which this format has no way to do" if dropped else ""
    noted = list(_caveats_of(evidence, trial, seen))
    # An exported program hands the new cache back, which is how it is meant to be used.
    noted += [Caveat("side_effects", detail)] * bool(dropped and not dropped.path.startswith(eager.handed_back))
    if trial in evidence.uncaptured:
        detail = "no graph ran for this call"
    noted = noted if first else [Caveat(item.kind, f"on {_label(trial)}, {item.text}") for item in noted]
    return Ruling(Check(trial.name, CheckStatus.PASSED, detail), caveats=noted)


def _caveats_of(evidence: Evidence, trial: Trial, seen: Observation) -> Iterator[Caveat]:
    """Of a call that agrees."""
    eager, on_purpose = evidence.reference.run[trial], evidence.witnesses.on_purpose
    for caveat in caveats.of_equal_outputs(eager, seen, flat=evidence.traits.flat_outputs):
        # On other edge inputs, a zero's sign is that of whatever underflowed.
        if caveat.kind != "signed_zero" or not trial.edge or trial.edge.kind == SIGNED_ZEROS:
            yield caveat
    # What only the first call does is to fill a cache.
    if on_purpose and eager.effects and seen.effects and trial is not next(iter(evidence.run)):
        for found in lost_or_doubled(eager.effects, seen.effects):
            if found.path in on_purpose & eager.effects.paths:
                yield Caveat("side_effects", f"the model asks whether it is being compiled, and so {explain(found)}")


def _excuse_for(evidence: Evidence, trial: Trial, found: Mismatch) -> str | None:
    if found.kind not in ("values", "shape", "structure"):
        return None
    if why := evidence.witnesses.left_open.get(trial):
        return why
    if is_lost_to_rounding(found.path, evidence.reference.run[trial].with_effects, evidence.witnesses.of(trial)):
        return f"eager's own {found.path} turns on its rounding"
    if any(ruling.is_excused for ruling in evidence.rulings.values()) and evidence.reference.has_state:
        return "an earlier call may have left the two with other state"
    return None


def _excused(trial: Trial, why: str) -> Ruling:
    return Ruling(Check(trial.name, CheckStatus.SKIPPED, f"it differs, but {why}"), is_excused=True)


def _label(trial: Trial) -> str:
    return f"the {trial.name}" if trial.origin is Origin.EXAMPLE else trial.name


def _cannot_be_written(traits: Traits, eager: Observation, path: str) -> bool:
    """ONNX takes arguments by value, and an exported program hands back a new cache for the one it was given."""
    if traits.flat_outputs:
        return path in eager.arguments
    return traits.rebuilds_arguments and path.startswith(eager.handed_back)


def _on_error(traits: Traits, trial: Trial, failure: Failure, where: str) -> Ruling:
    line = headline(failure)
    failed, symptom = Check(trial.name, CheckStatus.FAILED, line), Symptom(SymptomKind.RAISES, line, trial.occasion)
    if trial.promise is Promise.SYMBOLIC_SIZES:
        summary = f"raises on {trial.name}, a size that is dynamic: {line}"
        return Ruling(failed, Verdict.FAIL, summary, failure, symptom=symptom)
    if trial.promise is Promise.SAME_SHAPES or traits.just_in_time:
        return Ruling(failed, Verdict.FRAGILE, f"raises on {_label(trial)}{where}: {line}", failure, symptom=symptom)
    # Nobody asked for the shapes that we made up.
    noted = [Caveat("refused_inputs", f"the program refuses {trial.name}: {line}")] * (trial.origin is Origin.GIVEN)
    return Ruling(Check(trial.name, CheckStatus.REFUSED, line), caveats=noted)


def _on_eager(evidence: Evidence) -> Iterator[Ruling]:
    reference = evidence.reference
    if found := reference.unrepeatable:
        summary = f"captured, but two eager runs with equal seeds differ in {found.path}"
        yield Ruling(
            Check("eager repeats", CheckStatus.FAILED, summary, found), Verdict.UNVERIFIED, summary, fault=Fault.MODEL
        )
    else:
        yield Ruling(Check("eager repeats", CheckStatus.PASSED), caveats=evidence.blind_spots)
    example = next(iter(reference.run.values()))
    if _says_nothing(example.gradients):
        summary = "captured, but eager's gradients are all NaN, so there is nothing to compare"
        yield Ruling(Check("gradients", CheckStatus.SKIPPED, summary), Verdict.UNVERIFIED, summary, fault=Fault.MODEL)
    elif blank := _blank_outputs(evidence):
        summary = f"captured, but eager's outputs are {blank}, so there is nothing to compare"
        yield Ruling(Check("outputs", CheckStatus.SKIPPED, summary), Verdict.UNVERIFIED, summary, fault=Fault.MODEL)
    for trial, failure in reference.rejected.items():
        if trial.origin is not Origin.GIVEN:
            detail = f"eager rejects it: {headline(failure)}"
            yield Ruling(Check(trial.name, CheckStatus.SKIPPED, detail))
    for trial in reference.out_of_domain:
        yield Ruling(Check(trial.name, CheckStatus.SKIPPED, "eager gives NaN or infinity for it"))
    for trial in reference.unsteady:
        yield Ruling(Check(trial.name, CheckStatus.SKIPPED, "two eager runs differ on it"))
    if any(trial.edge for trial in [*reference.rejected, *reference.unsteady]) and not any(
        t.edge for t in reference.run
    ):
        summary = "captured, but eager accepts and repeats none of the edge inputs"
        yield Ruling(Check("edge inputs", CheckStatus.SKIPPED, summary), Verdict.UNVERIFIED, summary, fault=Fault.MODEL)


def _blank_outputs(evidence: Evidence) -> str | None:
    """On the user's own calls, as those that we made up are no check of theirs."""
    reference = evidence.reference
    own = [seen for trial, seen in reference.run.items() if trial.origin is not Origin.GENERATED]
    outputs = [item for seen in own for item in seen.output.values()]
    if not all(map(is_blank, outputs)):
        return None
    if any(map(is_all_nan, outputs)):
        return "all NaN"
    is_at_work = (
        reference.writes_to_arguments
        or (reference.writes_to_state and any(seen.state for seen in evidence.run.values()))
        # A script may hand out one tensor for every call.
        or any(any(mismatches(own[0].arguments, seen.arguments)) for seen in own[1:2])
        or (evidence.traits.just_in_time and reference.has_state)
    )
    return None if is_at_work and not evidence.traits.flat_outputs else "empty"


def _says_nothing(values: Snapshot) -> bool:
    """Whether there is a NaN, and nothing else but zeros."""
    tensors = [item for item in values.values() if isinstance(item, torch.Tensor) and item.element_size() > 1]
    floats = [item for item in tensors if item.is_floating_point()]
    return any(item.isnan().any() for item in floats) and not any(item.nan_to_num().any() for item in floats)


def _on_sizes(evidence: Evidence) -> Iterator[Ruling]:
    """Under `dynamic`, other sizes must have been tried, and `torch.compile` must not have compiled for each."""
    trials = list(evidence.reference.run)
    if not any(trial.sizes for trial in [*trials, *evidence.reference.rejected]) or len(evidence.run) < len(trials):
        return
    new: dict[tuple[int, ...], Trial] = {}
    for trial in trials:
        if trial.sizes:
            new.setdefault(trial.sizes, trial)
    # The first of them is what made the program symbolic.
    later = list(new.values())[1:]
    if not later:
        summary = "captured, but eager accepts no other value of the dynamic sizes"
        yield Ruling(
            Check("symbolic sizes", CheckStatus.SKIPPED, summary), Verdict.UNVERIFIED, summary, fault=Fault.MODEL
        )
    elif all(trial in evidence.recompiled for trial in later):
        summary = "torch.compile compiled again for each new size, so the sizes are not symbolic"
        check = Check("symbolic sizes", CheckStatus.FAILED, summary)
        yield Ruling(check, Verdict.FAIL, summary, symptom=Symptom(SymptomKind.RECOMPILES))


def _on_tokens(evidence: Evidence) -> Iterator[Ruling]:
    if not evidence.tokens or not evidence.traits.just_in_time:
        return
    detail = "; ".join(f"{trial.name}: {tokens.counts(each)}" for trial, each in evidence.tokens.items() if each)
    trial = next((trial for trial, each in evidence.tokens.items() if tokens.never_settles(each)), None)
    if trial is None:
        yield Ruling(Check(tokens.COMPILES, CheckStatus.NOTED, detail))
        return
    summary = f"torch.compile compiles again for each new token: {tokens.counts(evidence.tokens[trial])}"
    is_first = trial is next(iter(evidence.tokens))
    yield Ruling(
        Check(tokens.COMPILES, CheckStatus.FAILED, detail),
        Verdict.FAIL,
        summary if is_first else f"on {_label(trial)}, {summary}",
        symptom=Symptom(SymptomKind.RECOMPILES_EACH_TOKEN, occasion=trial.occasion),
    )
