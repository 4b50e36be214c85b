"""Turns a proven blueprint into the subject that a scenario asks for."""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass
from typing import Any

import torch

from ...contract import ModelSource, Recipe, Scenario
from ..subject import Call, Subject
from .blueprint import Blueprint
from .configs import load_config, repository
from .decode import decode_steps
from .full_size import weightless_call
from .heads import model_class
from .inputs import OTHER_SIZES
from .inputs.form import Inputs
from .proving import accepted_inputs, prove
from .settings import adjust_settings, drop_quantization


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
    others = [accepted_inputs(proof, size) for size in OTHER_SIZES[: None if scenario is Scenario.DYNAMIC else 1]]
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
