"""Runs a cell on one submodule alone, with the inputs that it really gets inside the model."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from ..contract import CellRequest, Scenario
from ..models.copies import Copy
from ..models.seeds import seed_all
from ..models.subject import Call, NotAvailableError, Subject
from ..models.tensors import Converter
from ..models.trials import Origin
from ..source import places
from . import outputs
from .repro import NotingCopies, calls, harmless
from .repro.calls import Written
from .repro.checks import function
from .repro.model_code import capture_of

# Of each call of the model. A shared activation may be called hundreds of times.
_MOST_CALLS = 3


class SubmoduleCopies(NotingCopies):
    """Its first copy is the whole model, on which it records. Every later one is the submodule."""

    def __init__(self, request: CellRequest, adapt: Callable[[Any, Call], list[str]], path: str) -> None:
        super().__init__(request, adapt)
        self._path = path
        self._recorded: list[Call] | None = None
        self._sources: list[Written] = []
        self._drops_caches = False

    def build(self) -> Subject:
        whole = super().build()
        if self._recorded is None:
            return whole
        example, *others = self._recorded
        module = self._find(whole.model, self._script.modules() if self._script else [])
        return Subject(module, lambda: _copied(example), lambda: [_copied(call) for call in others])

    def fresh(self, *, move: bool = True) -> Copy:
        is_first = self._recorded is None
        if is_first:
            self._recorded = self._record(super().fresh(move=False))
            self.generation = None
        made = super().fresh(move=move)
        if self.request.scenario is not Scenario.DYNAMIC:
            # Made-up values would be tried on a submodule that never gets them.
            made.plan.calls = dict(list(made.plan.calls.items())[: len(self._recorded or ()) + 1])
        if is_first and self.code:
            with harmless():
                self.code.calls = calls.from_sources(made.plan, self._sources[0], self._sources[1:])
                self.code.capture = capture_of(self.request, made, self.code.target)
        return made

    def _find(self, model: Any, modules: Any) -> Any:
        names = places.script_globals(model, modules, self.request.model.entry)
        for path, _, module in places.submodules(names):
            if path == self._path:
                return module
        raise NotAvailableError(f"the model has no submodule {self._path}")

    def _record(self, whole: Copy) -> list[Call]:
        module = self._find(whole.model, whole.modules)
        held = places.held(whole.model, whole.modules, self.request.model.entry)
        expression = next(place for place, item in held.items() if item is module)
        seen: list[Call] = []

        def note(_: Any, args: Any, kwargs: Any) -> None:
            if len(seen) < _MOST_CALLS:
                seen.append(_copied(self._without_caches(Call(args, kwargs))))

        module.register_forward_pre_hook(note, with_kwargs=True)
        recorded: list[Call] = []
        way = self.generation.way if self.generation else None
        for index, (trial, call) in enumerate(whole.plan.calls.items()):
            source = self.code and self.code.calls.trials.get(trial.seed)
            if index and way:
                break
            if index and (trial.origin is Origin.EXAMPLE or (self.code and not source)):
                continue
            seen.clear()
            seed_all(trial.seed)
            with torch.no_grad(), contextlib.suppress(Exception):
                whole.function(*call.args, **call.kwargs)
                recorded += seen
                self._sources += [self._source(source, number) for number in range(len(seen)) if source]
        if not recorded:
            raise NotAvailableError(f"the inputs of {self._path} could not be recorded")
        given = [value for call in recorded for value in (*call.args, *call.kwargs.values())]
        if way and way.stepwise and any(map(outputs.is_cache, given)):
            raise NotAvailableError(f"{self._path} takes the cache, which only the whole step is given as tensors")
        self._set_code(expression)
        return recorded

    def _without_caches(self, call: Call) -> Call:
        """A cache that the model made for itself is no input that a backend should have to take."""
        if self.request.scenario in (Scenario.DECODE, Scenario.GENERATE):
            return call
        args = tuple(None if outputs.is_cache(value) else value for value in call.args)
        kwargs = {name: None if outputs.is_cache(value) else value for name, value in call.kwargs.items()}
        self._drops_caches |= any(map(outputs.is_cache, [*call.args, *call.kwargs.values()]))
        return Call(args, kwargs)

    def _source(self, whole: Written, number: int) -> Written:
        converted = whole.through("prepared") if self.code and self.code.conversion else whole
        return converted.through("inputs_of_submodule", *[str(number)] * bool(number))

    def _set_code(self, expression: str) -> None:
        if self.code is None:
            return
        lines = [
            "import copy",
            "seen = []",
            "record = lambda _, args, kwargs: seen.append(copy.deepcopy((args, kwargs)))",
            "hook = submodule.register_forward_pre_hook(record, with_kwargs=True)",
            "with hook, torch.no_grad():",
            f"    {self.code.eagerly('model')}(*call[0], **call[1])",
        ]
        if self._drops_caches:
            lines += [
                "args, kwargs = seen[number]",
                'keep = lambda value: None if type(value).__name__.endswith("Cache") else value',
                "return tuple(map(keep, args)), {name: keep(value) for name, value in kwargs.items()}",
            ]
        else:
            lines.append("return seen[number]")
        self.code.setup.append(f"submodule = {expression}")
        definitions = [*self.code.definitions, function("inputs_of_submodule(call, number=0)", lines)]
        self.code = dataclasses.replace(
            self.code, definitions=definitions, target="submodule", roots=None, loose_weights=[], generates=False
        )


def _copied(call: Call) -> Call:
    return Converter(lambda tensor: tensor.detach().clone()).call(call)
