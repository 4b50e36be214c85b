"""Whether the weights in a cell's file are a trained model's, which nobody can tell by looking at the file."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import torch

from ..contract import ModelKind
from ..judge.state import fingerprints, model_state
from ..models.copies import Copies, RunOnceInstead
from ..models.seeds import other_draws


def why_random(copies: Copies, marks: Mapping[str, object]) -> str | None:
    """None if that cannot be told. `marks` are the captured copy's fingerprints. Call it last: it may build another."""
    source = copies.request.model
    if source.kind is not ModelKind.SCRIPT:
        if not source.real_weights:
            return "canitrace shrank this model, and gave it random weights"
        steps = copies.recipe.steps if copies.recipe else []
        return next(
            (f"some {step}".replace(":", " are", 1) for step in steps if step.startswith("weights: random")), ""
        )
    if source.library and not source.real_weights:
        return "canitrace gave this model random weights, and may have shrunk it"
    others = _under_another_seed(copies) if marks else {}
    if others is None:
        return None
    if count := sum(others.get(name, mark) != mark for name, mark in marks.items()):
        return (
            f"{count} of its {len(marks)} parameters come out otherwise under another seed, "
            "so the script draws them at random, or trains them as it runs"
        )
    return ""


def _under_another_seed(copies: Copies) -> dict[str, object] | None:
    """A script that sets a seed, or has a generator of its own, has random weights all the same."""
    if copies.request.run_once:
        return None
    manual_seed = torch.manual_seed

    def shifted(seed: Any) -> Any:
        return manual_seed(int(seed) ^ 1)

    copies.seed, torch.manual_seed, torch.random.manual_seed = 1, shifted, shifted
    try:
        # Some scripts do not run while their operators are watched.
        for building in (other_draws(), contextlib.nullcontext()):
            with contextlib.suppress(Exception, SystemExit, RunOnceInstead):
                with building:
                    made = copies.fresh()
                return fingerprints(model_state(made)())
        return None
    finally:
        copies.seed, torch.manual_seed, torch.random.manual_seed = 0, manual_seed, manual_seed
