"""Runs an ordinary cell under a lens."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from ..backends import strategy_of
from ..backends.base import Program, Task
from ..cell import Cell
from ..contract import CellRequest, Occasion, Outcome, Progress, Stage, Verdict
from ..contract.backends import resolve
from ..contract.looks import Layer, Look
from ..models.copies import Copy
from ..models.subject import Call
from ..models.trials import Trial
from . import lenses, reruns
from .lenses import ladders
from .lenses.base import Lens
from .operators.traces import Trace


class _Examined(BaseException):
    """The rest of the cell is of no interest."""


def run(request: CellRequest, look: Look, progress: Progress, send: Callable[..., None]) -> Outcome:
    lens = lenses.install(look, lambda insight: send("insight", insight=insight))
    if look.call is not None:
        return _Examination(request, lens, progress).run()
    row, cells = resolve(request.backend), []
    lens.insight.ladder = ladders.of_backend(row, reloaded=False)
    lens.tell()

    def cell(request: CellRequest, progress: Progress, send: Callable[..., None]) -> Outcome:
        cells.append(Cell(request, strategy_of(request.backend), progress))
        return cells[-1].run()

    outcome = reruns.settled(cell, request, progress, send)
    if symptom := outcome.symptom:
        lens.insight.ladder = ladders.of_backend(row, reloaded=symptom.occasion is Occasion.RELOADED)
        names = [trial.name for trial in cells[0].evidence.run] if cells[0].evidence else []
        if symptom.occasion is Occasion.RELOADED:
            lens.insight.call = 0
        elif symptom.check in names:
            lens.insight.call = names.index(symptom.check)
    lens.tell()
    return outcome


class _Examination:
    def __init__(self, request: CellRequest, lens: Lens, progress: Progress) -> None:
        self._lens, self._progress = lens, progress
        self._inner = strategy_of(request.backend)
        self._cell = Cell(request, dataclasses.replace(self._inner, capture=self._capture), self._announce)
        self._is_done = False

    def run(self) -> Outcome:
        with contextlib.suppress(_Examined):
            outcome = self._cell.run()
            self._lens.refuse(f"the call was not reached: {outcome.summary}")
        return Outcome(Verdict.PASS, "examined")

    def _announce(self, stage: Stage, if_killed: Outcome | None = None) -> None:
        if self._is_done:
            raise _Examined
        self._progress(stage)

    def _capture(self, task: Task) -> Program:
        program = self._inner.capture(task)
        if program.reload and self._lens.look.layer is Layer.SAVE_AND_LOAD:
            program.run = program.reload()
        program.run = functools.partial(self._call, program.run)
        return program

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        evidence, lens = self._cell.evidence, self._lens
        assert evidence is not None
        if len(evidence.run) != lens.look.call:
            return function(*args, **kwargs)
        try:
            result = lens.examine(lambda: function(*args, **kwargs), Call(args, kwargs))
            if lens.traces:
                lens.compare(self._eagers_trace(list(evidence.reference.run)[: len(evidence.run) + 1]), lens.trace)
            return result
        finally:
            self._is_done = True

    def _eagers_trace(self, trials: list[Trial]) -> Trace:
        """Of the last of these calls, after the others."""
        trace, left = Trace(), [len(trials)]

        @contextlib.contextmanager
        def tracing(made: Copy) -> Iterator[None]:
            model = made.function

            def call(*args: Any, **kwargs: Any) -> Any:
                left[0] -= 1
                work = functools.partial(model, *args, **kwargs)
                return work() if left[0] else self._lens.examine_eager(work, Call(args, kwargs), trace)

            made.caller = call
            yield

        assert self._cell.eager is not None
        self._cell.eager.variant(trials, tracing)
        return trace
