"""A cell's calls as source: the script's own functions, and for a call that we made up, how it differs from them."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

import torch

from ...judge.numbers import identical
from ...models.edge_inputs import PLACES, Edge
from ...models.subject import Call
from ...models.tensors import call_tensors, is_dense
from ...models.trials import Origin, Plan
from ...source.literals import UnwritableError, literal
from ...source.places import places_in

# The seeds under which a cell asks a script for its inputs.
_EXAMPLE_SEED, _OTHERS_SEED = 1, 2


@dataclass(frozen=True)
class Written:
    """After `lines`, `expression` is the call's (args, kwargs)."""

    expression: str
    lines: list[str] = field(default_factory=list)
    seed: int | None = None

    def through(self, function: str, *more: str) -> Written:
        return Written(f"{function}({', '.join([self.expression, *more])})", self.lines, self.seed)

    def statements(self, seeder: str) -> list[str]:
        return [f"{seeder}({self.seed})"] * (self.seed is not None) + self.lines


@dataclass
class Calls:
    # What the backend captures on.
    example: Written
    # By the trial's seed. A call that cannot be written is left out.
    trials: dict[int, Written]


def of_script(plan: Plan, other_inputs: Any, *, seeded: bool) -> Calls:
    count = sum(trial.number > 0 for trial in plan.calls)
    if count == 1 and _returns_one_pair(other_inputs):
        others = ["other_inputs()"]
    elif count == 1:
        others = ["(found if len(found := list(other_inputs())) == 2 else found[0])"]
    else:
        others = [f"list(other_inputs())[{index}]" for index in range(count)]
    example = Written("inputs()", seed=_EXAMPLE_SEED if seeded else None)
    return from_sources(plan, example, [Written(other, seed=_OTHERS_SEED if seeded else None) for other in others])


def of_architecture(plan: Plan) -> Calls:
    return from_sources(plan, Written("inputs()"), [Written(f"other_input_{n}()") for n in range(1, len(plan.calls))])


def from_sources(plan: Plan, example: Written, others: list[Written]) -> Calls:
    first = next(iter(plan.calls.values()), plan.example)
    remaining, trials = iter(others), {}
    for trial, call in plan.calls.items():
        if trial.origin is Origin.EXAMPLE:
            trials[trial.seed] = example
        elif trial.number:
            trials[trial.seed] = next(remaining)
        elif trial.edge:
            trials[trial.seed] = _at_edge(example, first, trial.edge)
        else:
            with contextlib.suppress(UnwritableError):
                trials[trial.seed] = _changed(example, first, call)
    resized = plan.symbolic is not None and plan.symbolic.values(plan.example) != plan.symbolic.values(first)
    return Calls(_changed(example, first, plan.example) if resized else example, trials)


def _changed(source: Written, example: Call, call: Call) -> Written:
    """Through `.data`, so that the example's containers and the attributes on its tensors stay as they are."""
    old, places, lines = call_tensors(example), places_in(example), []
    for path, tensor in call_tensors(call).items():
        if path not in old:
            raise UnwritableError(path)
        place = places[path]
        if tensor.is_nested:
            lines.append(f"{place}.values().data.copy_({literal(tensor.values())})")
        elif is_dense(tensor) and not identical(old[path].detach(), tensor.detach()):
            lines.append(f"{place}.data = {literal(tensor)}")
    draws = any("torch.rand" in line or ".uniform_" in line for line in lines)
    seed = _EXAMPLE_SEED if draws and source.seed is None else source.seed
    return Written("(args, kwargs)", [*source.lines, f"args, kwargs = {source.expression}", *lines], seed)


def _at_edge(source: Written, example: Call, edge: Edge) -> Written:
    """From a copy, as a script may hand out the same tensors each time."""
    places = places_in(example)
    lines = [*source.lines, "import copy", f"args, kwargs = copy.deepcopy({source.expression})"]
    for path, statement in edge.changes:
        lines += [f"x = {places[path]}", *[PLACES] * bool(re.search(r"\bi\b", statement)), statement]
    if edge.joined:
        same = f"dict.fromkeys(map(id, [{', '.join(places[path] for path in edge.joined)}]), {places[edge.joined[0]]})"
        lines.append(f"args, kwargs = copy.deepcopy((args, kwargs), {same})")
    return Written("(args, kwargs)", lines, source.seed)


def _returns_one_pair(function: Any) -> bool:
    """Read from its source, because one more call could change what a script does next."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):
        return False
    values = [node.value for node in ast.walk(tree) if isinstance(node, ast.Return)]
    return bool(values) and all(isinstance(value, ast.Tuple) and len(value.elts) == 2 for value in values)


def has_own_seed(before: Any, seed_before: int) -> bool:
    """Whether what ran since drew nothing from torch's generator, or seeded it first."""
    return bool(torch.equal(torch.get_rng_state(), before)) or torch.initial_seed() != seed_before
