"""What a repro has to do to show an outcome: how far to go, which calls to make, and what to compare."""

from __future__ import annotations

import enum
import math
import re
from dataclasses import dataclass, field
from typing import Any

import torch

from ...contract import CheckStatus, Mismatch, Occasion, Outcome, Stage, SymptomKind, Verdict
from ...judge.numbers import tolerance
from ...judge.verdict import Evidence
from ...models.trials import Origin, Promise, Trial

# A repro's weights, threads or processor may differ from the cell's, and so its rounding too.
_ROUNDING_MARGIN = 10


class Depth(enum.Enum):
    EAGER = enum.auto()
    CAPTURE = enum.auto()
    RUN = enum.auto()
    # Run every call whatever it raises, as the fault is the death of the process.
    SURVIVE = enum.auto()
    # Run two calls under different seeds, which must differ.
    VARY = enum.auto()
    COMPARE = enum.auto()


@dataclass
class CheckPlan:
    depth: Depth
    # None stands for the example alone.
    trials: list[Trial] | None = None
    mismatch: Mismatch | None = None
    rtol: float = 0.0
    atol: float = 0.0
    reloads: bool = False
    # Whether compiling again for the last call is the fault.
    recompiles: bool = False
    compiles_each_token: bool = False
    # Whether it is the fault that no graph is made.
    uncaptured: bool = False
    # The type of the error that a script raised before its model was called.
    loading: str | None = None
    # What eager's outputs hold beside tensors, as snapshots name it.
    leaf_types: set[str] = field(default_factory=set)
    # If the last call takes its loss from one output: its place among those that have a gradient.
    loss: int | None = None
    # Whether the model calls torch.compile itself.
    is_compiled: bool = False


def if_killed(evidence: Evidence | None) -> CheckPlan:
    if evidence is None:
        return CheckPlan(Depth.RUN)
    reference = evidence.reference
    given = [trial for trial in reference.rejected if trial.origin is Origin.GIVEN]
    return CheckPlan(Depth.SURVIVE, [*reference.run, *given])


def for_outcome(outcome: Outcome, evidence: Evidence | None) -> CheckPlan:
    if outcome.verdict is Verdict.BROKEN:
        error = outcome.error
        return CheckPlan(Depth.EAGER, loading=error.type if error and error.stage is Stage.LOAD else None)
    if outcome.symptom and outcome.symptom.kind is SymptomKind.UNCAPTURED:
        return CheckPlan(Depth.CAPTURE, uncaptured=True)
    stopped_early = outcome.error is not None and outcome.error.stage is Stage.CAPTURE
    if evidence and evidence.traits.just_in_time and any(seen.gradients for seen in evidence.reference.run.values()):
        # The first call's backward pass is part of the capture.
        stopped_early = False
    if outcome.verdict is Verdict.UNVERIFIED or stopped_early:
        return CheckPlan(Depth.CAPTURE)
    if evidence is None or not outcome.checks:
        return CheckPlan(Depth.RUN)
    checks = {check.name: check for check in outcome.checks}
    agreed = [
        trial for trial in evidence.run if trial.name in checks and checks[trial.name].status is CheckStatus.PASSED
    ]
    symptom = outcome.symptom
    if symptom is None:
        # The calls that we made up are long to write, and say nothing of a pass that the others do not.
        own = [trial for trial in agreed if trial.origin is Origin.EXAMPLE or trial.number]
        return _comparison(evidence, own, None)
    if symptom.kind is SymptomKind.RECOMPILES:
        sized = list({trial.sizes: trial for trial in reversed(agreed) if trial.sizes}.values())
        return CheckPlan(Depth.RUN, sorted(sized, key=lambda trial: trial.seed), recompiles=True)
    if symptom.kind is SymptomKind.RECOMPILES_EACH_TOKEN:
        return CheckPlan(Depth.RUN, _with_one_cache(list(evidence.run)), compiles_each_token=True)
    if symptom.kind is SymptomKind.CONSTANT:
        return CheckPlan(Depth.VARY, list(evidence.run)[:2])
    if symptom.occasion is Occasion.RELOADED:
        plan = _comparison(evidence, agreed[:1], symptom.mismatch)
        plan.reloads = True
        return plan
    last = next((trial for trial in evidence.run if trial.name == symptom.check), None)
    trials = [*(trial for trial in agreed if trial.seed < last.seed), last] if last else agreed
    trials = _with_one_cache(trials)
    if last and (last.edge or last.loss) and not evidence.reference.has_state:
        # Other values leave no trace in a program. Other shapes may.
        trials = [t for t in trials if t is last or t.origin is Origin.EXAMPLE or t.promise is not Promise.SAME_SHAPES]
    plan = _comparison(evidence, trials, symptom.mismatch) if symptom.mismatch else CheckPlan(Depth.RUN, trials)
    if last and last.loss:
        plan.loss = sorted(evidence.reference.run[last].differentiable, key=_as_a_repro_orders).index(last.loss)
    return plan


def _with_one_cache(trials: list[Trial]) -> list[Trial]:
    """The cell resets dynamo before it turns to a static cache, so the calls before that leave no trace."""
    return [trial for trial in trials if trial.occasion is Occasion.STATIC_CACHE] or trials


def _as_a_repro_orders(path: str) -> list[str]:
    """Items by their places, and entries by their keys."""
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"[.\[\]']+", path)]


def _comparison(evidence: Evidence, trials: list[Trial], mismatch: Mismatch | None) -> CheckPlan:
    expected = [evidence.reference.run[trial] for trial in trials]
    leaves = [item for seen in expected for item in seen.output.values()]
    floats = [item for item in leaves if isinstance(item, torch.Tensor) and item.is_floating_point()]
    usual = _round_up(max((tolerance(item.dtype) for item in floats), default=tolerance(torch.float32)))
    plan = CheckPlan(Depth.COMPARE, trials, mismatch, usual, usual)
    plan.leaf_types = {
        getattr(item, "kind", None) or type(item).__name__ for item in leaves if not torch.is_tensor(item)
    }
    if mismatch is None:
        plan.atol = max(usual, _round_up(_ROUNDING_MARGIN * _largest_gap(evidence, trials)))
    elif mismatch.error and mismatch.allowed is not None:
        # Half of the error each way at the most, so that the two together still fall short of it.
        plan.atol = min(max(usual, _round_up(mismatch.allowed)), float(f"{mismatch.error / 2.5:.1g}"))
        plan.rtol = usual if mismatch.error > 5 * mismatch.allowed > 0 else 0.0
    return plan


def _largest_gap(evidence: Evidence, trials: list[Trial]) -> float:
    gaps = [0.0]
    for trial in trials:
        eager, program = evidence.reference.run[trial], evidence.run[trial]
        expected, got = ({**seen.output, **seen.gradients} for seen in (eager, program))
        pairs = [(item, got.get(path)) for path, item in expected.items()]
        if evidence.traits.flat_outputs:
            pairs = list(zip(*([item for item in side.values() if torch.is_tensor(item)] for side in (expected, got))))
        gaps += [_gap(*pair) for pair in pairs]
    return max(gaps)


def _gap(expected: Any, got: Any) -> float:
    is_float = torch.is_tensor(expected) and expected.is_floating_point() and expected.element_size() > 1
    if not is_float or not torch.is_tensor(got) or got.shape != expected.shape or not got.numel():
        return 0.0
    return float((got - expected).abs().nan_to_num(0.0, 0.0, 0.0).max())


def _round_up(number: float) -> float:
    """To one digit."""
    if number <= 0:
        return 0.0
    unit = 10 ** math.floor(math.log10(number))
    return float(f"{math.ceil(round(number / unit, 6)) * unit:.1g}")
