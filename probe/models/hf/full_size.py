"""A model at its real dimensions with no weights: it and its inputs live on the meta device."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import torch

from .blueprint import Blueprint
from .config_parts import describe_changes, first_in, parts_of
from .errors import RecipeError, one_line
from .inputs import EXAMPLE, make_inputs
from .inputs.form import Inputs
from .proving import prove


def weightless_call(blueprint: Blueprint) -> tuple[Any, Inputs, list[str]]:
    """The model, its inputs and the steps taken. A shrunk copy proves the call, as eager cannot run without values."""
    parts = parts_of(copy.deepcopy(blueprint.config))
    for part in parts:
        if part.first("use_cache"):
            part.set("use_cache", False)
    blueprint = replace(blueprint, config=parts[0].config)
    layouts = prove(blueprint).layouts
    dtype = first_in(parts, "dtype", "torch_dtype") or torch.float32
    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
    try:
        model = blueprint.make_weightless(dtype)
        inputs = make_inputs(model, layouts, EXAMPLE)
    except MemoryError:
        raise
    except Exception as error:
        message = f"canitrace could not make a recipe for {blueprint.model_class.__name__} at full size."
        raise RecipeError(f"{message} {one_line(error)}") from error
    count = sum(parameter.numel() for parameter in model.parameters())
    steps = [
        *blueprint.steps,
        *describe_changes(parts),
        f"weights: none; {count:,} parameters in {str(dtype).removeprefix('torch.')} on the meta device",
    ]
    return model, {name: _without_values(value, dtype) for name, value in inputs.items()}, steps


def _without_values(value: Any, dtype: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.to("meta", dtype if value.is_floating_point() else value.dtype)
