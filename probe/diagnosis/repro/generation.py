"""What a repro needs under `generate`: its prompts, and the functions that the cell generated with."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

from ...judge.numbers import identical
from ...models.generation import loop, steps
from ...models.generation.ways import Way
from ...models.subject import Call
from ...models.tensors import call_tensors, is_dense
from ...models.trials import Plan
from ...source.literals import UnwritableError, literal
from ...source.places import places_in
from .calls import Calls, Written

_IMPORTS = "import contextlib\nimport dataclasses\nimport functools\nfrom typing import Any\nfrom unittest import mock"


def eagerly(model: str) -> str:
    return f"generating({model}, **SETTINGS)"


def definitions(way: Way, *, with_step: bool) -> list[str]:
    used: list[Any] = [loop.generating, loop.greedy, *[loop.without_windows] * ("full_length" in way.keywords)]
    if way.stepwise and with_step:
        used += [steps.Step, steps.step_of, steps.through, steps.layout_of, steps.built, steps.gathered]
    imports = _IMPORTS if steps.Step in used else _IMPORTS.replace("import dataclasses\n", "")
    return [f"{imports}\n\nSETTINGS = {literal(dict(way.keywords))}", *(inspect.getsource(it).strip() for it in used)]


def prompts(plan: Plan, usual: Calls) -> Calls:
    """`usual` has the calls that the prompts were made from."""
    assert plan.usual is not None
    trials = {}
    for trial, call in plan.calls.items():
        source = plan.sources[trial.seed]
        with contextlib.suppress(UnwritableError, KeyError):
            trials[trial.seed] = _prompt(call, plan.usual.calls[source], usual.trials[source.seed])
    return Calls(_prompt(plan.example, plan.usual.example, usual.example), trials)


def _prompt(prompt: Call, source: Call, written: Written) -> Written:
    """The script's own tensors are taken from it, as a large one has no literal."""
    places, old = places_in(source), call_tensors(source)
    kept = {
        id(tensor): places[path]
        for tensor in call_tensors(prompt).values()
        for path in old
        if is_dense(tensor) and is_dense(old[path]) and identical(tensor.detach(), old[path].detach())
    }
    expression = literal((prompt.args, dict(prompt.kwargs)), kept)
    if not kept:
        return Written(expression)
    taking = [f"args, kwargs = {written.expression}"] * (written.expression != "(args, kwargs)")
    return Written(expression, [*written.lines, *taking], written.seed)
