"""Whether the weights in a cell's file are a trained model's, which nobody can tell by looking at the file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from ..contract import ModelKind
from ..judge.state import fingerprints, model_state
from ..models.copies import Copies, RunOnceInstead


def why_random(copies: Copies, marks: Mapping[str, object]) -> str:
    """`marks` are the fingerprints of the copy that was captured. Call it last: it may build one more."""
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
    if count := sum(others.get(name, mark) != mark for name, mark in marks.items()):
        return (
            f"{count} of its {len(marks)} parameters come out otherwise under another seed, "
            "so the script draws them at random, or trains them as it runs"
        )
    return ""


def _under_another_seed(copies: Copies) -> dict[str, object]:
    """A script that sets a seed of its own has random weights all the same."""
    manual_seed = torch.manual_seed

    def shifted(seed: Any) -> Any:
        return manual_seed(int(seed) ^ 1)

    copies.seed, torch.manual_seed, torch.random.manual_seed = 1, shifted, shifted
    try:
        return fingerprints(model_state(copies.fresh())())
    except (Exception, SystemExit, RunOnceInstead):
        return {}
    finally:
        copies.seed, torch.manual_seed, torch.random.manual_seed = 0, manual_seed, manual_seed
