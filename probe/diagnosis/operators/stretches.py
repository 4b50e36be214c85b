"""Searches a graph that is right in eager for the fewest operators that a backend gets wrong."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence

from ...contract.insights import Divergence, Showing
from ...shortages import raise_if_shortage
from .slices import Shown, Slices

_MOST_LISTED = 12


class _OutOfTimeError(Exception):
    pass


def search(slices: Slices, found: Callable[[Divergence], object], deadline: float) -> None:
    """`found` is told of each stretch that is seen to show the fault, each smaller than the last."""
    if slices.calls and slices.is_wrong():
        with contextlib.suppress(_OutOfTimeError):
            _Search(slices, found, deadline).run()


class _Search:
    def __init__(self, slices: Slices, found: Callable[[Divergence], object], deadline: float) -> None:
        self._slices, self._found, self._deadline = slices, found, deadline
        self._tried: dict[tuple[int, ...], Shown | None] = {}
        self._best: tuple[int, ...] | None = None
        self._vanishes = False

    def run(self) -> None:
        last = len(self._slices.calls) - 1
        hint = self._look_inside()
        if hint is not None and self._start_for(hint) is not None:
            end = hint
        elif self._shows(range(last + 1)):
            end = _first(0, last, lambda place: self._shows(range(place + 1)))
        else:
            return
        start = self._start_for(end) or 0
        if end > start and self._shows(range(start, end)):
            end = _first(start, end - 1, lambda place: self._shows(range(start, place + 1)))
        if shown := self._tried[tuple(range(start, end + 1))]:
            self._shows(self._slices.leading_to(shown.index, start))
        self._tell(is_smallest=True)

    def _look_inside(self) -> int | None:
        if self._slices.gradients or len(self._slices.calls) == 1:
            return None
        try:
            shown = self._slices.inside()
        except Exception as error:
            raise_if_shortage(error)
            return None
        self._vanishes = shown is None
        return shown.index if shown else None

    def _start_for(self, end: int) -> int | None:
        """Stretches are mostly short, and short ones compile sooner, so it grows from the end."""
        failed, length = 0, 1
        while not self._shows(range(end + 1 - length, end + 1)):
            if length > end:
                return None
            failed, length = length, min(2 * length, end + 1)
        return end + 1 - _first(failed + 1, length, lambda size: self._shows(range(end + 1 - size, end + 1)))

    def _shows(self, places: Sequence[int]) -> bool:
        chosen = tuple(places)
        if chosen not in self._tried:
            if time.monotonic() > self._deadline:
                raise _OutOfTimeError
            self._tried[chosen] = self._slices.shows(chosen)
            if self._tried[chosen] and (self._best is None or len(chosen) < len(self._best)):
                self._best = chosen
                self._tell(is_smallest=False)
        return self._tried[chosen] is not None

    def _tell(self, *, is_smallest: bool) -> None:
        chosen = self._best
        if chosen is None or (shown := self._tried[chosen]) is None:
            return
        [operator] = self._slices.described([shown.index])
        if len(chosen) == 1:
            self._found(Divergence(Showing.ALONE, operator, shown.mismatch, length=1, becomes=shown.becomes))
            return
        showing = Showing.VANISHES if self._vanishes else Showing.TOGETHER
        stretch = self._slices.described(chosen[:_MOST_LISTED])
        self._found(
            Divergence(showing, operator, shown.mismatch, None, stretch, len(chosen), is_smallest, shown.becomes)
        )


def _first(low: int, high: int, holds: Callable[[int], bool]) -> int:
    """It holds for `high`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle + 1, high)
    return high
