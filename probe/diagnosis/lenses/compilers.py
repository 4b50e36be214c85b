"""torch.compile's ladder: one of torch's debugging backends stands in for the compiler that was asked for."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

from ...backends.compile import counting_runs
from ...importing import when_imported
from ..operators.slices import Slices, graph_copy
from .base import Lens, patch
from .ladders import COMPILERS

_UNREACHED = "the compiler is not called through torch.compile, so another cannot take its place"


def around_compilers(handle: Callable[..., Any]) -> None:
    """`handle` gets the compiler, its name, the graph and its inputs."""

    def called(function: Callable[..., Any], wrapper: Any, graph: Any, inputs: Any, **options: Any) -> Any:
        name = getattr(wrapper, "compiler_name", "")
        return handle(functools.partial(function, wrapper, **options), name, graph, inputs)

    for kind in ("_TorchCompileInductorWrapper", "_TorchCompileWrapper"):
        patch(getattr(torch, kind), "__call__", called)


def watch(lens: Lens) -> None:
    look, order = lens.look, list(COMPILERS.values())
    rung = look.layer and COMPILERS.get(look.layer)
    # One for each graph that came this way.
    seen: list[str] = []

    def compiling(compiler: Callable[..., Any], name: str, graph: Any, inputs: Any) -> Any:
        seen.append(name)
        # What torch.cond and its like compile for themselves is in no ladder, unless the script's own is in none.
        is_above = order.index(name) > order.index(rung) if name in order and rung else name not in order
        if rung and is_above and (name in order or look.ladder[-1] not in COMPILERS):
            compiler = importlib.import_module("torch._dynamo.backends.registry").lookup_backend(rung)
        return compiler(graph, inputs) if look.call is None else _examinable(lens, compiler, graph, inputs)

    def counting(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        before = len(seen)
        try:
            return function(*args, **kwargs)
        finally:
            if len(seen) == before and not _is_exporting(args[0]):
                lens.refuse(_UNREACHED)

    around_compilers(compiling)
    when_imported("torch._dynamo", lambda it: patch(it.output_graph.OutputGraph, "call_user_compiler", counting))


def _is_exporting(output: Any) -> bool:
    return bool(getattr(output, "export", False))


def _examinable(lens: Lens, compiler: Callable[..., Any], graph: Any, inputs: Any) -> Any:
    # The compiler rewrites the graph in place.
    original = graph_copy(graph)
    is_dynamic = any(isinstance(item, torch.SymInt) for item in inputs)
    compiled = counting_runs(compiler(graph, inputs), lambda: None)

    def again(piece: Any, given: list[Any]) -> Any:
        if is_dynamic:
            return torch.compile(piece, backend=lambda inner, fakes: compiler(inner, fakes), dynamic=True)(*given)
        return compiler(piece, given)(*given)

    @functools.wraps(compiled)
    def run(*given: Any) -> Any:
        if lens.call is None:
            return compiled(*given)
        if lens.traces:
            with lens.trace.recording():
                return compiled(*given)
        count = len(lens.graphs)
        lens.safely(lambda: lens.graphs.append(Slices(original, given, again, gradients=lens.look.gradients)))
        result = compiled(*given)
        for slices in () if lens.look.gradients else lens.graphs[count:]:
            slices.note_result(list(result), list(given))
        return result

    return run
