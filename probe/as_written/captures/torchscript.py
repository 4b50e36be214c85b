"""torch.jit: tracing, scripting, freezing, saving and loading."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ...graphs.torchscript import read_torchscript
from ...models.subject import Call
from ..watcher import Watcher
from .arguments import arguments_of, digest_of, example_of, first_of
from .callers import is_called_by_torch, is_library_being_imported
from .programs import Program, Programs


def watch(watcher: Watcher, programs: Programs) -> None:
    scripts = _Scripts(watcher, programs)
    for name in ("trace", "trace_module", "script", "freeze", "optimize_for_inference"):
        programs.around(torch.jit, name, functools.partial(scripts.capture, name))
    programs.around(torch.jit, "save", scripts.save)
    programs.around(torch.jit, "load", scripts.load)
    for kind in (torch.jit.RecursiveScriptModule, torch.jit.ScriptModule, torch._C.ScriptFunction):
        programs.around(kind, "save", scripts.save)
    watcher.patches.put(torch.jit.RecursiveScriptModule, "__deepcopy__", scripts.copying)
    watcher.patches.put(torch._C.ScriptMethod, "__call__", scripts.calling_methods)
    watcher.patches.put(torch._C.ScriptFunction, "__call__", scripts.calling_functions)


class _Scripts:
    def __init__(self, watcher: Watcher, programs: Programs) -> None:
        self._watcher, self._programs = watcher, programs
        # A method knows only its C++ module. By that one's hash: the program that it is in, and its path there.
        self._owners: dict[int, tuple[weakref.ref[Any], str]] = {}
        self._libraries: set[int] = set()

    def capture(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        given = Call(args, kwargs)
        arguments = arguments_of(function, given)
        target, freezes = first_of(arguments), name in ("freeze", "optimize_for_inference")
        if isinstance(target, type) and name == "script":
            # It looks the names in a class up in its caller's frame.
            return function(*args, **{**kwargs, "_frames_up": kwargs.get("_frames_up", 0) + 2})
        is_compiled = isinstance(target, (torch.jit.ScriptModule, torch._C.ScriptFunction))
        if not callable(target) or (is_compiled and not freezes) or is_library_being_imported(self._watcher):
            result = function(*args, **kwargs)
            if isinstance(result, torch.jit.ScriptModule) and result is not target:
                self._libraries.update(hash(module._c) for module in result.modules())
            return result
        example = None
        if name.startswith("trace"):
            inputs = arguments.get("inputs", {}).get("forward", arguments.get("example_inputs"))
            keywords = inputs if arguments.get("example_inputs_is_kwarg") else arguments.get("example_kwarg_inputs")
            example = Call((), keywords) if keywords else None if inputs is None else example_of(inputs)

        def keep(result: Any, program: Program) -> None:
            if freezes and program.stand_in.is_module and self._watcher.is_twin:
                program.stand_in.model.requires_grad_(False)
            self._add(result, program)
            self._watcher.read_graph(lambda: read_torchscript(result))

        return self._programs.capture(f"torch.jit.{name}", function, given, target, example, keep, own_tensors=freezes)

    def _add(self, thing: Any, program: Program, *, restore: bool = False) -> None:
        self._programs.add(thing, program, restore=restore)
        for path, module in thing.named_modules() if isinstance(thing, torch.jit.ScriptModule) else ():
            if not path or not self._programs.of(module):
                self._owners[hash(module._c)] = (weakref.ref(thing), path)
        self._programs.offer_example(program, lambda call: thing(*call.args, **call.kwargs))

    def save(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        thing, file, *_ = [*args, *kwargs.values(), None, None]
        program = self._programs.of(thing)
        if program is None:
            return function(*args, **kwargs)

        def keep(_: object) -> None:
            self._programs.saved(thing, program, digest_of(file))

        return self._programs.step(program, "torch.jit.save", lambda: function(*args, **kwargs), keep)

    def load(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        saved = self._programs.files.get(digest_of(first_of(arguments_of(function, Call(args, kwargs)))))
        if saved is None:
            return function(*args, **kwargs)

        def keep(loaded: Any) -> None:
            self._add(loaded, saved.another(own_tensors=True), restore=True)

        return self._programs.step(saved, "torch.jit.load", lambda: function(*args, **kwargs), keep)

    def copying(self, deepcopy: Callable[..., Any]) -> Callable[..., Any]:
        def copied(thing: Any, memo: Any) -> Any:
            result, program = deepcopy(thing, memo), self._programs.of(thing)
            if program and not self._watcher.event:
                program.stand_in.follow(thing)
                self._add(result, program.another(own_tensors=True, recipe=copy.copy(program.recipe)))
            return result

        return copied

    def calling_functions(self, call_function: Callable[..., Any]) -> Callable[..., Any]:
        def call(thing: Any, /, *args: Any, **kwargs: Any) -> Any:
            program, real = self._programs.of(thing), functools.partial(call_function, thing, *args, **kwargs)
            if program is None or is_called_by_torch():
                return real()
            original = program.stand_in.model
            given = _by_name(program, thing.schema.arguments, Call(args, kwargs))
            return self._programs.call(None, program, given, real, lambda it: original(*it.args, **it.kwargs))

        return call

    def calling_methods(self, call_method: Callable[..., Any]) -> Callable[..., Any]:
        def call(method: Any, /, *args: Any, **kwargs: Any) -> Any:
            real = functools.partial(call_method, method, *args, **kwargs)
            reference, path = self._owners.get(hash(method.owner), (lambda: None, ""))
            thing: Any = reference()
            program = self._programs.of(thing)
            if hash(method.owner) in self._libraries or (not program and is_called_by_torch(("nn/modules/",))):
                return real()
            if program is None:
                return self._programs.pass_through(real)

            def eager(given: Call) -> Any:
                original, name = program.stand_in.model, (not path and program.stand_in.method) or method.name
                if program.stand_in.is_module:
                    original = original.get_submodule(path)
                    # A trace has the module's hooks inside it. Scripted hooks run around the method.
                    has_hooks = name == "forward" and not thing._forward_hooks and not thing._forward_pre_hooks
                    original = original if has_hooks else getattr(original, name)
                return original(*given.args, **given.kwargs)

            program.recipe["part"] = ".".join(filter(None, [path, method.name * (method.name != "forward")]))
            given = Call(args, kwargs) if path else _by_name(program, method.schema.arguments[1:], Call(args, kwargs))
            return self._programs.call(thing, program, given, real, eager)

        return call


def _by_name(program: Program, parameters: list[Any], call: Call) -> Call:
    """A trace of keywords takes them by position too, where the original has other parameters in between."""
    if not program.example or program.example.args or len(call.args) > len(parameters):
        return call
    return Call((), {**{parameter.name: value for parameter, value in zip(parameters, call.args)}, **call.kwargs})
