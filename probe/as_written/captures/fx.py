"""torch.fx's tracers and transformers', and the calls of any GraphModule, such as an exported program's."""

from __future__ import annotations

import functools
import inspect
import re
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ...graphs.fx import noting_fx_sources, read_fx
from ...importing import when_imported
from ...models.subject import Call
from ..watcher import Watcher
from .arguments import arguments_of
from .callers import is_called_by_torch, users_code
from .programs import EDITED, Program, Programs

_PASSING_ON = ("nn/modules/", "fx/graph_module.py")


def watch(watcher: Watcher, programs: Programs) -> None:
    graphs = _Graphs(watcher, programs)
    programs.fingerprints.append(functools.partial(_fingerprint, watcher))

    def watch_fx(fx: Any) -> None:
        for owner in (fx, fx._symbolic_trace):
            programs.around(owner, "symbolic_trace", functools.partial(graphs.trace, "torch.fx.symbolic_trace"))
        programs.around(fx.Tracer, "trace", functools.partial(graphs.trace, "torch.fx.Tracer.trace"))
        watcher.patches.put(fx.GraphModule, "__init__", graphs.building)
        watcher.patches.put(fx.GraphModule, "recompile", graphs.recompiling)
        watcher.patches.put(fx.GraphModule, "__deepcopy__", graphs.copying)

    def watch_transformers(fx: Any) -> None:
        programs.around(fx, "symbolic_trace", functools.partial(graphs.trace, "transformers.utils.fx.symbolic_trace"))
        programs.around(fx.HFTracer, "trace", functools.partial(graphs.trace, "transformers.utils.fx.HFTracer.trace"))

    when_imported("torch.fx", watch_fx)
    when_imported("transformers.utils.fx", watch_transformers)


def _fingerprint(watcher: Watcher, thing: Any) -> object:
    if not isinstance(thing, torch.fx.GraphModule):
        return None
    hooks = sum(not users_code(watcher, hook) for hook in _hooks_of(thing))
    return text_of(thing.graph), hooks, [(path, type(module)) for path, module in thing.named_modules() if path]


def _hooks_of(module: Any) -> list[Any]:
    return [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]


def text_of(graph: Any) -> list[str]:
    """Without the nodes that nothing reads, as dropping those is no edit."""
    live = [node for node in graph.nodes if node.users or node.op in ("output", "placeholder") or node.is_impure()]
    return [f"{node.op} {node.target} {node.args} {node.kwargs}" for node in live]


def watch_calls(watcher: Watcher, programs: Programs, kind: type) -> None:
    """Each GraphModule has a class of its own."""

    def calling(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(thing: Any, /, *args: Any, **kwargs: Any) -> Any:
            # dynamo may trace this frame, so it gets no further than here.
            if watcher.event is not None and not watcher.eagerly:
                return function(thing, *args, **kwargs)
            real = functools.partial(function, thing, *args, **kwargs)
            if name == "__call__" and any(users_code(watcher, hook) for hook in _hooks_of(thing)):
                # The script's hooks run in the twin too, around `forward`.
                return real()
            program = programs.current(thing)
            if program is None and is_called_by_torch(_PASSING_ON):
                return real()

            def eager(given: Call) -> Any:
                assert program is not None
                stand_in = program.stand_in
                original = getattr(stand_in.model, stand_in.method) if stand_in.method else stand_in.model
                return original(*given.args, **given.kwargs)

            return programs.call(thing, program, Call(args, kwargs), real, eager)

        return call

    for name in ("__call__", "forward"):
        watcher.patches.put(kind, name, functools.partial(calling, name))


def add_module(watcher: Watcher, programs: Programs, module: Any, program: Program, *, restore: bool = False) -> None:
    programs.add(module, program, restore=restore)
    watch_calls(watcher, programs, type(module))
    programs.offer_example(program, lambda call: module(*call.args, **call.kwargs))


class _Graphs:
    def __init__(self, watcher: Watcher, programs: Programs) -> None:
        self._watcher, self._programs = watcher, programs
        # A tracer object gives a bare graph, from which the script builds the module.
        self._traced: weakref.WeakKeyDictionary[Any, tuple[Program, list[str]]] = weakref.WeakKeyDictionary()

    def trace(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        watcher, given = self._watcher, Call(args, kwargs)
        arguments = arguments_of(function, given)
        target, fixed = arguments.get("root", arguments.get("model")), dict(arguments.get("concrete_args") or {})
        if target is None:
            return function(*args, **kwargs)

        def keep(result: Any, program: Program) -> None:
            graph = result if isinstance(result, torch.fx.Graph) else result.graph
            names = [node.target for node in graph.nodes if node.op == "placeholder"]
            program.translate = functools.partial(
                _as_the_original_takes_it, target, names, fixed, "transformers" in name
            )
            if "transformers" in name:
                program.recipe["names"] = names
                _follow_the_tracer(program, target)
            if result is graph:
                self._traced[graph] = (program, text_of(graph))
                root = getattr(arguments["self"], "root", target)
                watcher.read_graph(lambda: read_fx(torch.fx.GraphModule(root, _copy_of(graph))))
                self._programs.offer_example(
                    program, lambda it: torch.fx.GraphModule(root, graph)(*it.args, **it.kwargs)
                )
            else:
                add_module(watcher, self._programs, result, program)
                watcher.read_graph(lambda: read_fx(result))

        with noting_fx_sources():
            return self._programs.capture(name, function, given, target, None, keep)

    def building(self, build: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(build)
        def built(module: Any, root: Any, graph: Any, *args: Any, **kwargs: Any) -> None:
            build(module, root, graph, *args, **kwargs)
            if graph in self._traced and not self._watcher.event:
                program, text = self._traced[graph]
                unjudged = program.unjudged if text_of(graph) == text else EDITED
                add_module(self._watcher, self._programs, module, program.another(unjudged=unjudged))

        return built

    def recompiling(self, recompile: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(recompile)
        def recompiled(module: Any, *args: Any, **kwargs: Any) -> Any:
            code = recompile(module, *args, **kwargs)
            if not self._watcher.event:
                watch_calls(self._watcher, self._programs, type(module))
            return code

        return recompiled

    def copying(self, deepcopy: Callable[..., Any]) -> Callable[..., Any]:
        def copied(module: Any, memo: Any) -> Any:
            result = deepcopy(module, memo)
            if not self._watcher.event and (program := self._programs.current(module)):
                program.stand_in.follow(module)
                add_module(self._watcher, self._programs, result, program.another(own_tensors=True))
            return result

        return copied


def _copy_of(graph: Any) -> Any:
    copy = torch.fx.Graph()
    copy.output(copy.graph_copy(graph, {}))
    return copy


def _as_the_original_takes_it(target: Any, names: list[str], fixed: dict[str, Any], by_name: bool, call: Call) -> Call:
    """fx renames an argument that was fixed. transformers leaves it out, and so moves the others."""
    known = inspect.signature(getattr(target, "forward", target)).parameters
    keywords = {**dict(zip(names, call.args)), **call.kwargs} if by_name else call.kwargs
    keywords = {name if name in known else re.sub(r"_\d+$", "", name): value for name, value in keywords.items()}
    return Call((), {**fixed, **keywords}) if by_name else Call(call.args, keywords)


def _follow_the_tracer(program: Program, target: Any) -> None:
    model = program.stand_in.model
    if hasattr(getattr(target, "config", None), "use_cache") and model is not target:
        # The tracer sets this on the original, without asking.
        model.config.use_cache = target.config.use_cache
