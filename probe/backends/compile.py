"""torch.compile, with each of its backends. The capture happens during the first call."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from ..contract import GraphBreak
from ..failures import clean, key_line
from ..graphs.fx import read_fx
from ..locations import locate
from ..models.signatures import outline
from ..models.subject import Call
from ..source.literals import bracketed
from ..source.places import places_in
from ..tracebacks import chain, text_of
from .base import Program, Task
from .code import Code, defining, program_that
from .toolchain import FEW_OPERATORS, set_fallback_random, without_precompiled_headers


def _compile(task: Task, code: Code, **ours: Any) -> None:
    config = importlib.import_module("torch._dynamo").config
    if not {**ours, **code.options}.get("fullgraph"):
        code.add("torch._logging.set_logs(graph_breaks=True)")
        code.then(lambda it: record_breaks(code.program.breaks))
    limit = None if code.options.get("recompile_limit") else config.cache_size_limit
    if limit is not None and task.calls > limit:
        code.add(f"torch._dynamo.config.cache_size_limit = {task.calls}")
        task.adaptations.append(f"dynamo's limit on recompiles is raised to {task.calls}, the number of calls")
    set_fallback_random(code)
    if config.suppress_errors:
        code.add("torch._dynamo.config.suppress_errors = False")
        task.adaptations.append("dynamo's suppress_errors is turned off, because it hides a fall back to eager")
    call = bracketed("torch.compile(", [code.model, *code.keywords("torch.compile", **ours)], ")")
    name = "compiled" if task.symbolic else "program"
    code.add(f"{name} = {call}", around=lambda: _counting(task, code.program, code.row.needs_compiler, limit))
    code.state = lambda it: {}
    if task.symbolic:
        places = places_in(task.example)
        marks = [f"torch._dynamo.maybe_mark_dynamic({places[size.path]}, {size.dim})" for size in task.symbolic.sizes]
        if any(outline(call, sizes=False) != outline(task.example, sizes=False) for call in task.to_come):
            marks = [line for mark in marks for line in defining(_IF_PRESENT, mark)[1:-1]]
            code.add("import contextlib")
        code.to_run = program_that(*marks, "return compiled(*args, **kwargs)")


# Some calls have other arguments than the example.
_IF_PRESENT = "with contextlib.suppress(LookupError, AttributeError, TypeError)"
stock = _compile
dynamo = functools.partial(_compile, backend="eager", fullgraph=True)
dynamo_with_breaks = functools.partial(_compile, backend="eager")
aot_eager = functools.partial(_compile, backend="aot_eager", fullgraph=True)
inductor = functools.partial(_compile, backend="inductor", fullgraph=True)


@contextlib.contextmanager
def _counting(task: Task, program: Program, is_inductor: bool, limit: int | None) -> Iterator[None]:
    """Watches the compiler that torch.compile picks in here, and none that the model or torch.cond picks later."""
    optimize, finished_a_call = torch._dynamo.optimize, False
    # The count of compiles as each call began.
    counts: list[int] = []

    def watching(backend: Any, *args: Any, **kwargs: Any) -> Any:
        compiler = type(backend).__call__

        def counted(self: Any, graph: Any, *rest: Any, **options: Any) -> Any:
            # Read first: the compiler rewrites the graph in place.
            if not finished_a_call:
                task.read_now(lambda: read_fx(graph))
            operators = sum(node.op.startswith("call") for node in graph.graph.nodes)
            if is_inductor and operators <= FEW_OPERATORS:
                without_precompiled_headers()
            try:
                compiled = compiler(self, graph, *rest, **options)
            except Exception as error:
                # The compiler may send dynamo back to the start of the frame, for another graph in this one's place.
                if "Restart" in type(error).__name__ and not finished_a_call:
                    task.graphs.pop()
                raise
            program.compiles += 1
            if limit is not None and task.calls > limit and len(set(counts)) > limit:
                text = (
                    f"these calls pass dynamo's usual limit of {limit} compiles, after which it runs eagerly or raises"
                )
                task.note("recompile_limit", text)

            def count() -> None:
                program.runs += operators > 0

            return counting_runs(compiled, count)

        # It stays the object that torch made, since dynamo asks it for its name and its settings.
        backend.__class__ = type(type(backend).__name__, (type(backend),), {"__call__": counted})
        return optimize(backend, *args, **kwargs)

    def before_call(call: Call) -> None:
        nonlocal finished_a_call
        finished_a_call = program.runs > 0
        counts.append(program.compiles)

    program.before_call = before_call
    with mock.patch.object(torch._dynamo, "optimize", watching):
        yield


def counting_runs(compiled: Any, count: Callable[[], None]) -> Any:
    """What a compiler gave dynamo, with `count` called before each run."""
    if getattr(compiled, "__name__", "") == "_lazy_forward":
        # As dynamo does when it sees one. Or else the first call would run the global hooks on the graph.
        compiled.__self__.real_recompile()
        compiled = compiled.__self__.forward

    def run(*inputs: Any) -> Any:
        count()
        return compiled(*inputs)

    # Some compilers take their arguments as one list, and dynamo asks.
    vars(run).update({"_boxed_call": True} if getattr(compiled, "_boxed_call", False) else {})
    return run


def record_breaks(breaks: list[GraphBreak], each: Callable[[GraphBreak, str, Any], None] | None = None) -> None:
    """Adds one for each source line from now on: dynamo's own three counts disagree with each other.

    The hooks stay for the life of the process, which is one cell. `each` is told of every break, with dynamo's whole
    message, and the code of the frame if that is given up.
    """
    output_graph = importlib.import_module("torch._dynamo.output_graph").OutputGraph
    translator = importlib.import_module("torch._dynamo.symbolic_convert").InstructionTranslator
    unsupported = importlib.import_module("torch._dynamo.exc").Unsupported
    compile_subgraph, run = output_graph.compile_subgraph, translator.run

    def add(reason: str, stack: Any, given_up: Any = None) -> None:
        location = locate((frame.filename, frame.lineno) for frame in stack or ())
        found = GraphBreak(key_line(clean(reason)), location)
        if not any(known.location == location and (location or known == found) for known in breaks):
            breaks.append(found)
        if each:
            each(found, reason, given_up)

    @functools.wraps(compile_subgraph)
    def on_subgraph(self: Any, *args: Any, **kwargs: Any) -> Any:
        for reason in [*args, *kwargs.values()]:
            if type(reason).__name__ == "GraphCompileReason" and reason.graph_break:
                add(str(reason.reason), reason.user_stack)
        return compile_subgraph(self, *args, **kwargs)

    @functools.wraps(run)
    def on_frame(self: Any) -> Any:
        """Where dynamo cannot resume, as in a loop, it gives up the whole frame and compiles no subgraph."""
        try:
            return run(self)
        except Exception as error:
            name = type(error).__name__
            cause = next((link for link in reversed(chain(error)) if isinstance(link, unsupported)), None)
            if "Restart" not in name and (cause or "graph break" in text_of(error)):
                add(text_of(cause or error), getattr(cause, "real_stack", None) or [self.frame_summary()], self.f_code)
            raise

    output_graph.compile_subgraph, translator.run = on_subgraph, on_frame
