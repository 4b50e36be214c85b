"""Runs a cell with workarounds. They reach the backend's copy alone: eager stays the unchanged model."""

from __future__ import annotations

import contextlib
import dataclasses
import linecache
import sys
import types
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch

from ..backends import strategy_of
from ..backends.base import Program, Task
from ..cell import Cell
from ..contract import (
    CellRequest,
    Change,
    Mismatch,
    Occasion,
    Outcome,
    Progress,
    Scenario,
    Symptom,
    SymptomKind,
    Verdict,
)
from ..judge.compare import explain, mismatches
from ..judge.observe import Observation, Observer
from ..models.copies import Copies, Copy
from ..models.subject import Call, NotAvailableError
from ..models.tensors import clone_call
from ..source import places
from . import outputs
from .workarounds import WORKAROUNDS
from .workarounds.base import Harm, Lines, Situation, Workaround

_MODULE = "_workarounds"


def situation_of(request: CellRequest, made: Copy) -> Situation:
    names = places.script_globals(made.model, made.modules, request.model.entry)
    return Situation(names, made.plan.example, request.backend, request.scenario, request.experiment.clues)


def applicable(situation: Situation, names: Collection[str] | None = None) -> list[tuple[Workaround, Lines]]:
    found = []
    for workaround in WORKAROUNDS:
        # `generate` needs the output as it is, and no cache reaches a backend as an object.
        if situation.scenario is Scenario.GENERATE and (workaround.view or workaround.name == "cache as a pytree"):
            continue
        # A release in which a workaround cannot even be looked for does not have it.
        with contextlib.suppress(Exception):
            if (names is None or workaround.name in names) and (lines := workaround.write(situation)):
                found.append((workaround, lines))
    return found


def changes(situation: Situation) -> list[Change]:
    return [workaround.change(lines) for workaround, lines in applicable(situation)]


class ChangedCell:
    """Runs a Cell with a strategy and copies of its own."""

    def __init__(self, request: CellRequest, names: Collection[str]) -> None:
        self._request = request
        self._names = names
        self._chosen: list[tuple[Workaround, Lines]] | None = None
        self._globals: dict[str, Any] = {}
        self._undo = contextlib.ExitStack()
        self._is_set_up = False
        unchanged = Situation(
            {"model": None}, Call((), {}), request.backend, request.scenario, request.experiment.clues
        )
        # Each changes the backend that the one before it has left.
        for workaround, _ in applicable(unchanged, names):
            if (lines := workaround.write(unchanged)) and lines.backend:
                unchanged = dataclasses.replace(unchanged, backend=lines.backend[0])
        self._backend, self._inner = unchanged.backend, strategy_of(unchanged.backend)
        self._harmed: Outcome | None = None

    def run(self, progress: Progress) -> Outcome:
        strategy = dataclasses.replace(self._inner, capture=self._capture)
        with self._undo:
            outcome = Cell(self._request, strategy, progress, self._copies).run()
        if outcome.artifact:
            outcome.artifact.backend = self._backend
        return self._harmed or outcome

    def _copies(self, request: CellRequest, adapt: Callable[[Any, Call], list[str]]) -> Copies:
        cell = self

        class ChangedCopies(Copies):
            def fresh(self, *, move: bool = True) -> Copy:
                # Eager runs again after the capture, to measure its own rounding.
                cell._undo.close()
                return cell._for_eager(super().fresh(move=move))

            def for_backend(self) -> Copy:
                cell._check_harms(super().fresh)
                made = super().fresh()
                cell._globals = _as_module(cell._note(made).names)
                return made

        return ChangedCopies(request, adapt)

    def _note(self, made: Copy) -> Situation:
        situation = situation_of(self._request, made)
        if self._chosen is None:
            self._chosen = applicable(situation, self._names)
        return situation

    def _check_harms(self, fresh: Callable[[], Copy]) -> None:
        """Each on a copy of its own. One that fails ends the cell, as no capture could make it right."""
        for workaround, lines in self._chosen or ():
            if workaround.harms is None or self._request.scenario is Scenario.FULL_SIZE:
                continue
            if found := _harm_done(workaround, lines, situation_of(self._request, fresh())):
                summary = f'"{workaround.name}" changes the model itself: on {found[0]}, {explain(found[1])}'
                symptom = Symptom(SymptomKind.DIFFERS, occasion=Occasion.OTHER_INPUTS, mismatch=found[1])
                self._harmed = Outcome(Verdict.FRAGILE, summary, symptom=symptom)
                raise NotAvailableError(summary)

    def _for_eager(self, made: Copy) -> Copy:
        self._note(made)
        for workaround, _ in self._chosen or ():
            if workaround.view and isinstance(made.model, torch.nn.Module):
                made.model.register_forward_hook(lambda _module, _args, output, view=workaround.view: view(output))
        return made

    def _capture(self, task: Task) -> Program:
        self._globals.update(args=task.example.args, kwargs=task.example.kwargs)
        # A model without weights may be captured twice.
        for workaround, lines in () if self._is_set_up else self._chosen or ():
            self._undo.enter_context(workaround.restoring())
            _run(lines.setup, self._globals)
        self._is_set_up = True
        # The lines may have put another model in its place.
        changed = dataclasses.replace(task, model=self._globals["model"], example=self._changed(task.example))
        program = self._inner.capture(changed)
        reload, before_call = program.reload, program.before_call
        program.run = self._taking_changed(program.run)
        program.before_call = lambda call: before_call(self._changed(call))
        if reload:
            program.reload = lambda: self._taking_changed(reload())
        return program

    def _changed(self, call: Call) -> Call:
        statements = [line for _, lines in self._chosen or () for line in lines.each_call]
        return _changed_by(statements, call, self._globals)

    def _taking_changed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            call = self._changed(Call(args, kwargs))
            return function(*call.args, **call.kwargs)

        return run


def _changed_by(statements: list[str], call: Call, others: Mapping[str, Any] | None = None) -> Call:
    if not statements:
        return call
    # The caller's container is compared with eager's afterwards, so the lines get one of their own.
    container: Any = type(call.kwargs)
    names = {**(others or {}), "args": call.args, "kwargs": container(dict(call.kwargs))}
    _run(statements, names)
    return Call(names["args"], names["kwargs"])


def _harm_done(workaround: Workaround, lines: Lines, it: Situation) -> tuple[str, Mismatch] | None:
    """A call that raises, before the change or after it, is no silent harm."""

    def answer(harm: Harm, statements: list[str]) -> Observation:
        seen = Observer(lambda *args, **kwargs: outputs.without_cache(harm.function(*args, **kwargs)))
        return seen.observe(_changed_by(statements, clone_call(harm.call)), 0)

    harms = list(workaround.harms(it)) if workaround.harms else []
    before = [answer(harm, []) for harm in harms]
    with workaround.restoring():
        _run(lines.setup, {**it.names, "torch": torch})
        after = [answer(harm, lines.each_call) for harm in harms]
    for harm, old, new in zip(harms, before, after):
        if not (old.error or new.error) and (found := next(mismatches(old.output, new.output), None)):
            return harm.name, found
    return None


def _as_module(names: Mapping[str, Any]) -> dict[str, Any]:
    """The globals of a real module, as dynamo looks those of a function up by its module's name."""
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
    vars(module).update({name: item for name, item in names.items() if not name.startswith("__")}, torch=torch)
    return vars(module)


def _run(lines: list[str], names: dict[str, Any]) -> None:
    source = "".join(f"{line}\n" for line in lines)
    # Tracers read the source of the functions that they meet.
    file = f"<workaround {hash(source):x}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), names)
