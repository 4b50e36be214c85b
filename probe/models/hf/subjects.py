"""Turns a proven blueprint into the subject that a scenario asks for."""

from __future__ import annotations

import copy
import functools
import importlib.util
from dataclasses import dataclass
from typing import Any

import torch

from ...contract import ModelSource, Recipe, Scenario
from ..subject import Call, Subject
from .blueprint import Blueprint
from .config_parts import describe_changes, first_in, parts_of
from .configs import load_config, repository
from .decode import decode_steps
from .errors import RecipeError, one_line
from .heads import model_class
from .inputs import EXAMPLE, OTHER_SIZES, make_inputs
from .inputs.form import Inputs, Size
from .proving import accepted_inputs, prove

# It fits the example's static cache, and passes the end of a shrunk window while it generates.
_SHORT_PROMPT = Size(EXAMPLE.batch, 6)


@dataclass
class _Proven:
    blueprint: Blueprint
    # The example comes first.
    calls: list[Inputs]


def make_subject(source: ModelSource, folder: str, scenario: Scenario) -> Subject:
    if scenario is Scenario.FULL_SIZE:
        model, example, steps = weightless_call(_full_size(source, folder, scenario))
        return _subject(model, [example], steps, weightless=True)
    proven = _proven(source, folder, scenario)
    model, calls, steps = proven.blueprint.make(), proven.calls, proven.blueprint.steps
    if scenario is Scenario.DECODE:
        calls, step = decode_steps(model, calls)
        steps = [*steps, step]
    return _subject(model, calls, steps)


def decode_prompts(source: ModelSource, folder: str) -> list[Inputs]:
    """The calls that fill the cache for the decode scenario's steps. The example comes first."""
    return _proven(source, folder, Scenario.DECODE).calls


@functools.lru_cache(maxsize=1)
def _proven(source: ModelSource, folder: str, scenario: Scenario) -> _Proven:
    proof = prove(_full_size(source, folder, scenario))
    # `edge` has other sizes of its own, and torch.compile compiles again for each.
    sizes = OTHER_SIZES[: {Scenario.DYNAMIC: None, Scenario.EDGE: 0}.get(scenario, 1)]
    sizes = (_SHORT_PROMPT,) if scenario is Scenario.GENERATE else sizes
    others = [accepted_inputs(proof, size) for size in sizes]
    return _Proven(proof.blueprint, [proof.example, *(inputs for inputs in others if inputs is not None)])


def _full_size(source: ModelSource, folder: str, scenario: Scenario = Scenario.DEFAULT) -> Blueprint:
    config, steps = load_config(source, folder)
    chosen = model_class(source, folder, config)
    steps += adjust_settings(config, chosen.__name__, scenario)
    if source.real_weights and scenario is not Scenario.FULL_SIZE:
        return Blueprint(
            chosen, config, [*steps, "weights: real, at full size, in float32"], repository(source, folder)
        )
    return Blueprint(chosen, config, steps + drop_quantization(config))


def _subject(model: Any, calls: list[Inputs], steps: list[str], *, weightless: bool = False) -> Subject:
    example, *others = calls
    arguments = ", ".join(f"{name}={_describe(value)}" for name, value in example.items())
    return Subject(
        model,
        inputs=lambda: Call((), copy.deepcopy(example)),
        other_inputs=lambda: [Call((), copy.deepcopy(inputs)) for inputs in others],
        recipe=Recipe(type(model).__name__, list(steps), f"model({arguments})"),
        weightless=weightless,
    )


def _describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, (list, tuple)):
        shown = [_describe(item) for item in value[:2]] + ["..."] * (len(value) > 2)
        return f"[{', '.join(shown)}]"
    return repr(value) if isinstance(value, (int, float, str, type(None))) else f"<{type(value).__name__}>"


def adjust_settings(config: Any, class_name: str, scenario: Scenario) -> list[str]:
    """The changes to any config, the user's own included, that are not about size."""
    steps = []
    if scenario not in (Scenario.DECODE, Scenario.GENERATE):
        # Most backends refuse a cache object as an output, and that one fault would hide all that a model has.
        steps += _turn_off(config, "use_cache", "the decode scenario has the cache")
    if importlib.util.find_spec("mamba_ssm") is None or not torch.cuda.is_available():
        steps += _turn_off(config, "use_mamba_kernels", "they need mamba_ssm and a GPU")
    steps += _turn_off(config, "use_pretrained_backbone", "it would be downloaded, only to be replaced")
    if class_name.endswith("ForSequenceClassification"):
        steps += _name_padding(config)
    return steps


def _name_padding(config: Any) -> list[str]:
    """A decoder classifies at each row's last real token, and refuses a batch if it cannot tell which that is."""
    parts = parts_of(config)
    for part in parts:
        if part.first("vocab_size") and part.first("pad_token_id") is None:
            part.set("pad_token_id", 0)
    return [f"{step}; a classifier needs one for a batch" for step in describe_changes(parts)]


def drop_quantization(config: Any) -> list[str]:
    if not getattr(config, "quantization_config", None):
        return []
    del config.quantization_config
    return ["quantization_config: left out, as it describes the checkpoint's weights"]


def _turn_off(config: Any, key: str, reason: str) -> list[str]:
    parts = parts_of(config)
    for part in parts:
        if part.first(key):
            part.set(key, False)
    return [f"{step}; {reason}" for step in describe_changes(parts)]


def weightless_call(blueprint: Blueprint) -> tuple[Any, Inputs, list[str]]:
    """The model, its inputs and the steps taken. A shrunk copy proves the call, as eager cannot run without values."""
    # The number of placeholders depends on the size of the image, so the copy keeps that.
    proof = prove(blueprint, without=("images",))
    dtype = first_in(parts_of(blueprint.config), "dtype", "torch_dtype") or torch.float32
    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
    try:
        model = blueprint.make_weightless(dtype)
        inputs = make_inputs(model, proof.layouts, EXAMPLE, proof.counts)
    except Exception as error:
        message = f"canitrace could not make a recipe for {blueprint.model_class.__name__} at full size."
        raise RecipeError(f"{message} {one_line(error)}") from error
    count = sum(parameter.numel() for parameter in model.parameters())
    steps = [
        *blueprint.steps,
        f"weights: none; {count:,} parameters in {str(dtype).removeprefix('torch.')} on the meta device",
    ]
    return model, {name: _without_values(value, dtype) for name, value in inputs.items()}, steps


def _without_values(value: Any, dtype: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.to("meta", dtype if value.is_floating_point() else value.dtype)
