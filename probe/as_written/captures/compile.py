"""torch.compile in all its forms. Each ends in one of dynamo's contexts being given a function."""

from __future__ import annotations

import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any, cast

import torch

from ...backends import needs
from ...backends.compile import counting_runs, record_breaks
from ...backends.toolchain import FEW_OPERATORS, without_precompiled_headers
from ...contract import GraphBreak
from ...contract.backends import NUMPY, TORCH
from ...graphs.fx import read_fx
from ...importing import when_imported
from ...models.subject import Call
from ..events import Capture, Kind
from ..watcher import Use, Watcher, stack
from .arguments import options_of
from .callers import is_called_by_the_user, is_called_by_torch, is_library_being_imported, users_code
from .programs import Programs

_PASSING_ON = ("__init__.py", "_dynamo/", "nn/modules/module.py", "compiler/__init__.py")
_OWN_PASSES = (
    "pre_grad_custom_pass",
    "joint_custom_pre_pass",
    "joint_custom_post_pass",
    "post_grad_custom_pre_pass",
    "post_grad_custom_post_pass",
)
# Of each capture: a long script may compile again at every call.
_MOST_GRAPHS = 30
CUSTOM = "a compiler or a pass of the script's own changes the graph"


def watch(watcher: Watcher, programs: Programs) -> None:
    compiles = _Compiles(watcher)
    watcher.patches.put(torch, "compile", functools.partial(compiles.noting_options, "torch.compile"))
    when_imported("torch._dynamo", compiles.watch_dynamo)


class _Compiles:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        # The script's call that is under way: its function's name, its options as text, and its keywords.
        self._asked: tuple[str, str, dict[str, Any]] | None = None
        self._graphs: dict[int, int] = {}
        self._breaks: list[GraphBreak] = []

    def noting_options(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        watcher = self._watcher

        @functools.wraps(function)
        def noting(*args: Any, **kwargs: Any) -> Any:
            if watcher.event or self._asked:
                return function(*args, **kwargs)
            is_compile = name == "torch.compile"
            options = {"backend": args[0], **kwargs} if args and not is_compile else kwargs
            asked = (name, options_of(lambda model=None, **_: None, Call((None,), _without_model(options))), options)

            def with_options(work: Callable[[], Any]) -> Any:
                self._asked = asked
                try:
                    return work()
                finally:
                    self._asked = None

            result = with_options(lambda: function(*args, **kwargs))
            if is_compile and not args and "model" not in kwargs:
                return lambda model: with_options(lambda: result(model))
            if not is_compile:
                vars(result)["_canitrace_asked"] = asked
            return result

        return noting

    def watch_dynamo(self, dynamo: Any) -> None:
        watcher, frames = self._watcher, importlib.import_module("torch._dynamo.eval_frame")
        watcher.patches.put(dynamo, "optimize", functools.partial(self.noting_options, "torch._dynamo.optimize"))
        watcher.patches.put(frames._TorchDynamoContext, "__call__", lambda wrap: self._watching(wrap, frames))
        if watcher.is_twin:
            return
        record_breaks(self._breaks)
        graphs = importlib.import_module("torch._dynamo.output_graph").OutputGraph
        graphs.call_user_compiler = self._noting_graphs(graphs.call_user_compiler)
        if watcher.run.eager_draws:
            config: Any = importlib.import_module("torch._inductor.config")
            config.fallback_random = True

    def _watching(self, wrap: Callable[..., Any], frames: Any) -> Callable[..., Any]:
        watcher = self._watcher

        def watching(context: Any, function: Any) -> Any:
            compiled = wrap(context, function if watcher.is_twin else watcher.patches.unpatched(function))
            if not isinstance(context, frames.OptimizeContext) or type(compiled) is not types.FunctionType:
                return compiled
            # As torch.cond does, and dynamo's own `explain` and `export`.
            is_a_tool = any(it.f_code.co_name == "inner" and it.f_globals is vars(frames) for it in stack())
            if is_a_tool or is_called_by_torch(_PASSING_ON):
                return self._unwatched(compiled, frames)
            if watcher.event:
                # The real run does not see this one, as nothing of ours is in place while its programs run.
                return function if watcher.eagerly else compiled
            name, text, options = self._asked or vars(context).get("_canitrace_asked") or ("torch.compile", "", {})
            backend = options.get("backend", "inductor")
            capture = watcher.new_capture(name, text, just_in_time=True, through_inductor=backend == "inductor")
            capture.compiler = backend if isinstance(backend, str) else "its own"
            capture.redraws = frozenset({NUMPY} if backend == "eager" else {NUMPY, TORCH})
            capture.incidental = is_library_being_imported(watcher) or not is_called_by_the_user(watcher)
            capture.looks_inside = not isinstance(backend, str)
            capture.may_be_asked_about = watcher.run.asks_if_compiling
            return self._watched(capture, function, compiled, frames)

        return watching

    def _unwatched(self, compiled: Any, frames: Any) -> Any:
        """dynamo must not trace what we have put in torch's place."""
        patches = self._watcher.patches

        @functools.wraps(compiled)
        def unwatched(*args: Any, **kwargs: Any) -> Any:
            if not patches.are_on:
                return compiled(*args, **kwargs)
            patches.switch(False)
            try:
                return compiled(*args, **kwargs)
            finally:
                patches.switch(True)

        frames.skip_code(cast(Any, unwatched).__code__)
        return unwatched

    def _watched(self, capture: Capture, function: Any, compiled: Any, frames: Any) -> Any:
        watcher, model = self._watcher, _model_of(function)

        def really(call: Call) -> Any:
            if capture.through_inductor:
                needs.inductor(watcher.run.request.device)
            # Each capture lists its own.
            self._breaks[:] = capture.breaks
            try:
                return compiled(*call.args, **call.kwargs)
            finally:
                capture.breaks = list(self._breaks)

        @functools.wraps(compiled)
        def watched(*args: Any, **kwargs: Any) -> Any:
            # dynamo may trace this frame, so it gets no further than here.
            if watcher.event is not None and not watcher.eagerly:
                return compiled(*args, **kwargs)
            call, roots = Call(args, kwargs), lambda: {"model": model}
            use = Use(capture, call, lambda: really(call), lambda: function(*args, **kwargs), roots, model)
            use.recipe["capture"] = capture.number
            return watcher.use(use)

        frames.skip_code(cast(Any, watched).__code__)
        if "_torchdynamo_wrapper_id" in vars(watched):
            vars(watched)["_torchdynamo_wrapper_id"] = id(watched)
        return watched

    def _noting_graphs(self, call_compiler: Callable[..., Any]) -> Callable[..., Any]:
        watcher = self._watcher

        def current() -> Capture | None:
            event = watcher.event
            is_use = event is not None and event.kind is Kind.USE and event.capture is not None
            return watcher.ending.captures[event.capture or 0] if event and is_use else None

        def count_run() -> None:
            if capture := current():
                capture.graph_runs += 1

        @functools.wraps(call_compiler)
        def noting(output: Any, graph: Any, *rest: Any, **options: Any) -> Any:
            capture = current()
            if capture is None:
                return call_compiler(output, graph, *rest, **options)
            self._graphs[capture.number] = self._graphs.get(capture.number, 0) + 1
            if self._graphs[capture.number] <= _MOST_GRAPHS:
                watcher.read_graph(lambda: read_fx(graph))
            operators = sum(node.op.startswith("call") for node in graph.graph.nodes)
            if capture.through_inductor and operators <= FEW_OPERATORS:
                without_precompiled_headers()
            before = _calls_in(graph)
            compiled = call_compiler(output, graph, *rest, **options)
            compiler = _innermost(output.compiler_fn)
            is_as_given = getattr(compiled, "__self__", compiled) is graph and _calls_in(graph) == before
            if (users_code(watcher, compiler) and not is_as_given) or _has_own_passes(watcher):
                capture.customised = CUSTOM
            capture.looks_inside |= users_code(watcher, compiler)
            return counting_runs(compiled, count_run if operators else lambda: None)

        return noting


def _without_model(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name != "model"}


def _model_of(function: Any) -> Any:
    """For a module, dynamo is given one of its methods, or a function of torch's that closes over it."""
    held = [getattr(function, "__self__", None)]
    if type(function) is types.FunctionType and function.__globals__.get("__name__", "").startswith("torch."):
        held += [cell.cell_contents for cell in function.__closure__ or ()]
    return next((item for item in held if isinstance(item, torch.nn.Module)), function)


def _calls_in(graph: Any) -> list[str]:
    return [f"{node.target}{node.args}{node.kwargs}" for node in graph.graph.nodes]


def _innermost(compiler: Any) -> Any:
    for _ in range(8):
        names = ("compiler_fn", "_torchdynamo_orig_backend", "_torchdynamo_orig_callable")
        compiler = next((vars(compiler)[name] for name in names if name in getattr(compiler, "__dict__", ())), compiler)
    return compiler


def _has_own_passes(watcher: Watcher) -> bool:
    config = sys.modules.get("torch._inductor.config")
    return any(users_code(watcher, getattr(config, name, None)) for name in _OWN_PASSES)
