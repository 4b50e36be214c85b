"""Runs a cell again with one more option, where that settles what the stock call left open."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from ..contract import (
    Caveat,
    CellRequest,
    Check,
    CheckStatus,
    Failure,
    Fault,
    Outcome,
    Progress,
    Stage,
    Verdict,
)
from ..contract.backends import Family, resolve
from ..contract.options import spell
from ..failures import headline
from ..judge.draws import PinnedDraws
from ..judge.verdict import OWN_DRAWS
from ..models.copies import RunOnceInstead

RunCell = Callable[[CellRequest, Progress, Callable[..., None]], Outcome]
_WORKING = (Verdict.PASS, Verdict.PARTIAL)
_NO_REWRITES = "without onnxruntime's rewrites"
_FALLBACK = "with inductor's fallback_random on"


def settled(run_cell: RunCell, request: CellRequest, progress: Progress, send: Callable[..., None]) -> Outcome:
    """The cell's outcome. That of the stock call stands wherever a further run says nothing."""
    dtype, row = torch.get_default_dtype(), resolve(request.backend)
    first = run_cell(request, progress, send)

    def again(on_stage: Callable[[Stage], None] = lambda stage: None, **options: Any) -> Outcome:
        def announce(stage: Stage, if_killed: Outcome | None = None) -> None:
            on_stage(stage)
            progress(stage, first)

        torch.set_default_dtype(dtype)
        try:
            changed = dataclasses.replace(request, backend=spell(row.name, {**row.given, **options}, limit=False))
            outcome = run_cell(changed, announce, lambda *_, **__: None)
        except RunOnceInstead:
            return Outcome(Verdict.ERROR, "the script cannot be run again")
        for stage, seconds in outcome.timings.items():
            first.timings[stage] = round(first.timings.get(stage, 0.0) + seconds, 6)
        return outcome

    if row.traits.through_inductor and _has_only_other_draws(first):
        return _with_eagers_draws(first, again)
    rewrites = row.family is Family.ONNX and row.given.get("optimization_level") != "disabled"
    step = request.experiment
    is_a_step = step.workarounds or step.submodule is not None or (step.look and not step.look.is_watch)
    if rewrites and not is_a_step and _may_be_the_runtimes(first):
        return _with_blame(first, again(optimization_level="disabled"))
    return first


def _has_only_other_draws(outcome: Outcome) -> bool:
    return outcome.verdict is Verdict.UNVERIFIED and outcome.summary.endswith(OWN_DRAWS)


def _with_eagers_draws(stock: Outcome, again: Callable[..., Outcome]) -> Outcome:
    """The stock call has been checked in all but the values that depend on its draws."""
    outcome = again(fallback_random=True)
    if _has_only_other_draws(outcome) and PinnedDraws.is_possible():
        # Those values still differ. Either they are wrong, or inductor draws in another order or layout.
        pinned = PinnedDraws()
        with pinned.in_force():
            found = again(lambda stage: setattr(pinned, "stage", stage), fallback_random=True)
        if pinned.were_alike and _differs(found):
            outcome = found
            outcome.adaptations.append("each draw of a call starts from one state, so that their order cannot matter")
    if outcome.verdict not in _WORKING and not _differs(outcome):
        why = "it still draws other numbers" if _has_only_other_draws(outcome) else outcome.summary
        stock.checks.append(Check(_FALLBACK, CheckStatus.SKIPPED, why))
        return stock
    text = f"values that depend on random numbers were compared {_FALLBACK}, so its own draws were not"
    outcome.summary += f"; compared {_FALLBACK}"
    outcome.adaptations.append("fallback_random is on; dtypes, shapes and frozen draws were also checked without it")
    kinds = {caveat.kind for caveat in outcome.caveats}
    outcome.caveats += [*(each for each in stock.caveats if each.kind not in kinds), Caveat("fallback_random", text)]
    outcome.timings, outcome.graphs = stock.timings, stock.graphs
    return outcome


def _differs(outcome: Outcome) -> bool:
    return bool(outcome.symptom and outcome.symptom.mismatch)


def _may_be_the_runtimes(outcome: Outcome) -> bool:
    return _is_the_runtimes(outcome.error) if outcome.error else _differs(outcome)


def _is_the_runtimes(error: Failure) -> bool:
    return "[ONNXRuntimeError]" in error.message or "onnxruntime/capi/" in error.traceback


def _with_blame(first: Outcome, plain: Outcome) -> Outcome:
    if first.fault is not Fault.BACKEND or (first.symptom is None and plain.verdict not in _WORKING):
        return first
    if first.symptom is None and first.error:
        # It has kernels for the file, and lacks one only for what it made of it.
        first = dataclasses.replace(first, verdict=Verdict.FAIL, summary=headline(first.error))
    if plain.verdict in _WORKING:
        status, blame = CheckStatus.NOTED, "onnxruntime is at fault: it agrees with eager without its rewrites"
    elif plain.symptom is None:
        status, blame = CheckStatus.SKIPPED, f"{_NO_REWRITES} it is {plain.verdict}, so either may be at fault"
    elif first.symptom and (plain.verdict, plain.symptom.check) == (first.verdict, first.symptom.check):
        status, blame = CheckStatus.NOTED, f"the exporter is at fault: it goes wrong {_NO_REWRITES} too"
    else:
        status, blame = CheckStatus.NOTED, f"both are at fault: {_NO_REWRITES} it goes wrong in another way"
    first.checks.append(Check(_NO_REWRITES, status, f"{plain.verdict}: {plain.summary}"))
    first.summary += f"; {blame}"
    return first
