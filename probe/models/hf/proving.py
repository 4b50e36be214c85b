"""Searches for a way to shrink and call a model, and proves it with an eager run."""

from __future__ import annotations

import contextlib
import copy
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from .blueprint import Blueprint
from .config_parts import describe_changes, parts_of, update_derived_fields
from .errors import ModelSourceError, RecipeError, one_line, raise_if_package_is_missing
from .inputs import EXAMPLE, candidate_layouts, make_inputs
from .inputs.form import Inputs, Layout, Size
from .shrinking import FALLBACKS, RULES
from .special_cases import special_case
from .weights import calibrating, seeded

# Three copies, one of them in float64, must fit in 3 GB beside torch itself.
MOST_PARAMETERS = 120_000_000


@dataclass
class Proof:
    blueprint: Blueprint
    layouts: tuple[Layout, ...]
    example: Inputs
    # The copy that the proof ran on.
    model: Any


class _Attempts:
    """Remembers the failure that got furthest into the model, as it says the most."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._best: tuple[int, Exception] | None = None

    @contextlib.contextmanager
    def attempt(self, model: Any = None) -> Iterator[None]:
        finished: set[int] = set()
        modules = model.modules() if model is not None else ()
        hooks = [module.register_forward_hook(lambda module, *_: finished.add(id(module))) for module in modules]
        try:
            yield
        except (ModelSourceError, MemoryError):
            raise
        except Exception as error:
            raise_if_package_is_missing(error, self._name)
            # The frames hold the model and its activations.
            traceback.clear_frames(error.__traceback__)
            progress = len(finished) * 100 // len(hooks) if hooks else -1
            if self._best is None or progress > self._best[0]:
                self._best = progress, error
        finally:
            for hook in hooks:
                hook.remove()

    def give_up(self) -> RecipeError:
        assert self._best is not None
        cause = self._best[1]
        error = RecipeError(f"canitrace could not make a recipe for {self._name}; try a script. {one_line(cause)}")
        error.__cause__ = cause
        return error


def prove(full_size: Blueprint) -> Proof:
    attempts = _Attempts(full_size.model_class.__name__)
    for blueprint in [full_size] if full_size.checkpoint else _shrunk(full_size):
        model = None
        with attempts.attempt():
            model = _make_within_budget(blueprint)
        if model is None:
            continue
        for layouts in candidate_layouts(model):
            with attempts.attempt(model):
                return _prove_call(blueprint, model, layouts)
    raise attempts.give_up()


def run(model: Any, inputs: Inputs) -> Any:
    with seeded(), torch.no_grad():
        output = model(**copy.deepcopy(inputs))
    if any(tensor.isnan().any() for tensor in tensors_in(output)):
        raise ValueError("The output holds NaN.")
    return output


def accepted_inputs(proof: Proof, size: Size) -> Inputs | None:
    """Inputs of this size if eager takes them, or else of this batch size alone."""
    for candidate in (size, Size(size.batch, EXAMPLE.length)):
        with contextlib.suppress(Exception):
            inputs = make_inputs(proof.model, proof.layouts, candidate)
            run(proof.model, inputs)
            return inputs
    return None


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def _shrunk(full_size: Blueprint) -> Iterator[Blueprint]:
    case = special_case(full_size.config.model_type)
    tried = []
    for left_out in FALLBACKS:
        config = copy.deepcopy(full_size.config)
        parts = parts_of(config)
        for name, rule in RULES.items():
            if name not in left_out and name not in case.without:
                rule(parts)
        for part in parts:
            for path, value in case.shrunk.items():
                if path.removeprefix(part.path) in part.fields and path.startswith(part.path):
                    part.set(path.removeprefix(part.path), value)
        for part in reversed(parts):
            update_derived_fields(part)
        steps = describe_changes(parts)
        if steps not in tried:
            tried.append(steps)
            yield replace(full_size, config=config, steps=[*full_size.steps, *steps])


def _make_within_budget(blueprint: Blueprint) -> Any:
    if blueprint.checkpoint is None:
        with _counting_parameters():
            return blueprint.make()
    return blueprint.make()


@contextlib.contextmanager
def _counting_parameters() -> Iterator[None]:
    """Stops a build as soon as it passes the budget, before that memory is written to."""
    sizes: dict[int, int] = {}

    def count(module: Any, name: str, parameter: Any) -> None:
        sizes[hash((id(module), name))] = 0 if parameter is None else parameter.numel()
        if sum(sizes.values()) > MOST_PARAMETERS:
            raise ValueError(f"It still has over {MOST_PARAMETERS:,} parameters after shrinking.")

    hook = torch.nn.modules.module.register_module_parameter_registration_hook(count)
    try:
        yield
    finally:
        hook.remove()


def _prove_call(blueprint: Blueprint, model: Any, layouts: tuple[Layout, ...]) -> Proof:
    example = make_inputs(model, layouts, EXAMPLE)
    if blueprint.checkpoint is not None:
        run(model, example)
        return Proof(blueprint, layouts, example, model)
    with seeded(), torch.no_grad(), calibrating(model) as factors:
        model(**copy.deepcopy(example))
    step = "weights: random, scaled so that each layer's output has a size near 1"
    blueprint = replace(blueprint, factors=factors, steps=[*blueprint.steps, step])
    run(model, example)
    return Proof(blueprint, layouts, example, model)
