"""Counts how often each graph break cuts the calls, and keeps dynamo's whole explanation of it."""

from __future__ import annotations

import importlib
import re
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any

from ...backends.compile import counting_runs, record_breaks
from ...contract import GraphBreak
from ...contract.insights import Split
from ...failures import clean
from ...importing import when_imported
from .base import Lens, patch
from .compilers import around_compilers

_LONGEST_EXPLANATION = 1500
_AFTERWORD = re.compile(r"^\s*(Developer debug context|from user code|For more details about).*", re.M | re.S)
_RESUMED = re.compile(r"(?:torch_dynamo_)?resume_in_(\w+?)(?:_at_\d+)+$")


def watch(lens: Lens) -> None:
    when_imported("torch._dynamo", _Breaks(lens).watch_dynamo)


class _Breaks:
    def __init__(self, lens: Lens) -> None:
        self._insight = lens.insight
        # The break at which the graph that is being compiled ends.
        self._ending: Split | None = None
        self._logged = ""
        self._given_up: dict[types.CodeType, Split] = {}

    def watch_dynamo(self, dynamo: Any) -> None:
        record_breaks([], self._on_break)
        patch(dynamo.output_graph.OutputGraph, "compile_subgraph", self._subgraph)
        converter = importlib.import_module("torch._dynamo.symbolic_convert")
        for owner in (converter, converter.InstructionTranslatorBase):
            patch(owner, "log_graph_break", self._logging)
        around_compilers(self._compiling)

    def _logging(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._logged = str(kwargs.get("reason", ""))
        return function(*args, **kwargs)

    def _on_break(self, found: GraphBreak, message: str, given_up: types.CodeType | None) -> None:
        # For a branch on a tensor, only the log is told more than the instruction's name.
        message = (self._logged if message.startswith("generic_jump") else "") or message
        splits = self._insight.splits
        split = next(
            (it for it in splits if it.location == found.location and (it.location or it.reason == found.reason)), None
        )
        if split is None:
            explanation = _AFTERWORD.sub("", clean(message)).strip()[:_LONGEST_EXPLANATION]
            splits.append(split := Split(found.reason, found.location, explanation))
        if given_up:
            self._given_up[given_up] = split
            split.gives_up = _RESUMED.sub(r"\1", getattr(given_up, "co_qualname", given_up.co_name))
        else:
            self._ending = split

    def _subgraph(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        finally:
            self._ending, self._logged = None, ""

    def _compiling(self, compiler: Callable[..., Any], name: str, graph: Any, inputs: Any) -> Any:
        ending = self._ending
        is_empty = not any(node.op.startswith("call") for node in graph.graph.nodes)

        def count() -> None:
            codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
            self._insight.graph_runs += 1
            if split := ending or next((self._given_up[code] for code in codes if code in self._given_up), None):
                split.cuts += 1

        return counting_runs(compiler(graph, inputs), (lambda: None) if is_empty else count)
