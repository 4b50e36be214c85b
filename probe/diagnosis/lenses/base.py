"""What the patches of one process share."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ...contract import Stage
from ...contract.insights import Divergence, Insight
from ...contract.looks import Layer, Look
from ...failures import describe_error, headline
from ...locations import is_ours
from ...models.subject import Call
from ..operators import parting, stretches
from ..operators.slices import Slices
from ..operators.traces import Trace

_TORCH = str(Path(torch.__file__).parent) + "/"
_ALIKE = "the call's outputs and arguments agree with eager's while each operator is watched"
_NOT_AGAIN = "the graph's operators do not show it when they go through the backend again, at the sizes of this call"


class Lens:
    def __init__(self, look: Look, tell: Callable[[Insight], object]) -> None:
        self.look = look
        self.insight = Insight()
        self.tell = functools.partial(tell, self.insight)
        # The call that is being examined, and the graphs that may be at fault in it.
        self.call: Call | None = None
        self.graphs: list[Slices] = []
        self.is_searching = False
        self.before_call: list[Callable[[Call], object]] = []
        # Where the capture itself is at fault, no graph is a reference, so the call is traced beside eager's.
        self.traces = look.layer in (None, Layer.DYNAMO, Layer.CAPTURE)
        self.trace = Trace()

    def refuse(self, problem: str) -> None:
        self.insight.problem = problem
        self.tell()

    def suspect(self, subsystem: str, name: str) -> None:
        if (switch := f"{subsystem}:{name}") not in self.insight.suspects:
            self.insight.suspects.append(switch)

    def examine(self, work: Callable[[], Any], call: Call) -> Any:
        """Makes the program's call."""
        if self.traces:
            # dynamo compiles nothing under a dispatch mode, and a session's call is mostly conversions.
            is_whole = not {Layer.DYNAMO, Layer.TRANSLATION} & set(self.look.ladder)
            return self._traced(self.trace, work, call, whole=is_whole)
        self.call, self.graphs = call, []
        for prepare in self.before_call:
            self.safely(functools.partial(prepare, call))
        try:
            return work()
        finally:
            self.call, self.is_searching = None, True
            self.safely(self._search)
            self.is_searching = False

    def examine_eager(self, work: Callable[[], Any], call: Call, trace: Trace) -> Any:
        return self._traced(trace, work, call, whole=True)

    def _traced(self, trace: Trace, work: Callable[[], Any], call: Call, *, whole: bool) -> Any:
        self.call = call
        try:
            with trace.recording() if whole else contextlib.nullcontext():
                result = work()
        finally:
            self.call = None
        trace.end((result, call.args, call.kwargs))
        return result

    def compare(self, eager: Trace, program: Trace) -> None:
        def work() -> None:
            if problem := eager.problem or program.problem:
                self.refuse(problem)
            elif found := parting.first_difference(eager, program):
                self._found(found)
            elif parting.end_alike(eager, program):
                self.refuse(_ALIKE)
            else:
                self.refuse("the wrong value cannot be followed back to an operator")

        self.safely(work)

    def _search(self) -> None:
        deadline = time.monotonic() + self.look.seconds
        for graph in self.graphs:
            if self.insight.divergence is None:
                stretches.search(graph, self._found, deadline)
        if self.insight.divergence is None and not self.insight.problem:
            self.refuse(_NOT_AGAIN if self.graphs else "no graph of this call could be taken apart")

    def _found(self, divergence: Divergence) -> None:
        self.insight.divergence, self.insight.problem = divergence, ""
        self.tell()

    def safely(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            traceback.print_exc()
            if self.insight.divergence is None:
                self.refuse(f"looking inside raised {headline(describe_error(error, Stage.JUDGE))}")


def patch(owner: Any, name: str, handle: Callable[..., Any]) -> None:
    """`handle` gets the function and its arguments. A release that lacks the name goes on lacking it."""
    if (function := getattr(owner, name, None)) is None:
        return

    @functools.wraps(function)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return handle(function, *args, **kwargs)

    setattr(owner, name, patched)


def is_torchs_own_call() -> bool:
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    # A backend's lines are in our folder too, under a name in angle brackets.
    return next((file for file in files if not is_ours(file) or file.endswith(">")), "").startswith(_TORCH)
