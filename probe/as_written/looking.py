"""A diagnosis's look inside a script's own captures. Each run has a lens, and leaves what that saw in its journal."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from ..contract.insights import Insight
from ..contract.looks import Layer
from ..diagnosis import lenses
from ..diagnosis.lenses import ladders
from ..models.subject import Call
from .events import Capture, Event, Journal, Kind
from .runs import Role, Run

INSIGHT, TRACE = "insight", "trace"


class Looking:
    def __init__(self, run: Run, journal: Journal) -> None:
        assert run.look is not None
        self._look, self._journal, self._is_twin = run.look, journal, run.role is not Role.REAL
        self.lens = lenses.install(run.look, functools.partial(journal.keep, INSIGHT))

    def call(self, index: int, event: Event, work: Callable[[], Any], call: Call) -> Any:
        look, lens = self._look, self.lens
        # A wrong gradient shows in a later event than the call that compiled its graph.
        is_due = index == look.call or (look.call is not None and look.gradients and not lens.insight.divergence)
        if not is_due or event.kind is not Kind.USE or (self._is_twin and not lens.traces):
            return work()
        result = lens.examine_eager(work, call, lens.trace) if self._is_twin else lens.examine(work, call)
        if lens.traces:
            self._journal.keep(TRACE, lens.trace)
        return result


def insight_of(real: Journal, deciding: Event | None = None) -> Insight:
    """Where no one capture is to blame, there is a ladder only if all have the same."""
    insight: Insight = real.kept(INSIGHT) or Insight()
    captures = [it for it in real.ending.captures if it.uses or not it.incidental]
    if deciding and deciding.capture is not None:
        captures = [real.ending.captures[deciding.capture]]
    steps = [event for event in map(real.read, range(len(real))) if event and event.kind is Kind.STEP]
    found = [_ladder(capture, steps) for capture in captures]
    insight.ladder = found[0] if found and found.count(found[0]) == len(found) else []
    return insight


def _ladder(capture: Capture, steps: Iterable[Event]) -> list[Layer]:
    names = [event.name for event in steps if event.capture == capture.number]
    return ladders.of_capture(capture.function, capture.compiler, names)
