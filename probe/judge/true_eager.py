"""Keeps the reference eager where the model has compiled itself, and names the parts that cannot be made so."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from ..contract import Caveat
from ..models.copies import Copy
from ..models.holdings import holdings

TURNED_OFF = "the model calls torch.compile itself, which is turned off for eager and left as it is for the backend"
# torch.cond, flex_attention and their like compile their own bodies, even in eager.
_OPERATORS = ("torch._higher_order_ops.", "torch.nn.attention.")
_CAPTURED = {
    "ScriptModule": "scripted or traced",
    "ScriptFunction": "scripted or traced",
    "ScriptMethod": "scripted or traced",
    "GraphModule": "traced or exported",
    "UnflattenedModule": "exported",
    "ExportedProgram": "exported",
    "AOTICompiledModel": "compiled ahead of time",
    "InferenceSession": "an ONNX session",
}
_MOST_NAMED = 3


class Uncompiled:
    """Inside it, whatever torch.compile has wrapped runs as it is, however and whenever it was wrapped."""

    def __init__(self) -> None:
        # Whether anything did.
        self.was_needed = False
        self._patches = contextlib.ExitStack()
        self._is_on = False

    def __enter__(self) -> None:
        self._is_on = True
        self._patches.enter_context(mock.patch.object(torch, "compile", self._watching(torch.compile)))
        # Until it is imported nothing is compiled, and importing it takes a second.
        frames = sys.modules.get("torch._dynamo.eval_frame")
        if frames is None:
            return
        if hasattr(torch.compiler, "set_stance"):
            self._patches.enter_context(torch.compiler.set_stance("force_eager"))
        if switch := _dynamos_switch():
            self._patches.enter_context(mock.patch.object(frames, switch, self._without_callback))

    def __exit__(self, *_: object) -> None:
        self._is_on = False
        self._patches.close()

    def _without_callback(self, callback: Any) -> None:
        self.was_needed |= bool(callback)

    @contextlib.contextmanager
    def _lifted(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def _watching(self, compile_it: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(compile_it)
        def watched(*args: Any, **kwargs: Any) -> Any:
            # A library that is imported meanwhile may keep this function.
            if not self._is_on:
                return compile_it(*args, **kwargs)
            is_operator = sys._getframe(1).f_globals.get("__name__", "").startswith(_OPERATORS)
            with self._lifted():
                compiled = compile_it(*args, **kwargs)
            return self._lifted()(compiled) if is_operator else compiled

        return watched


def without_compiling() -> list[str]:
    """For a repro: any import, and then the context that turns torch.compile off."""
    if hasattr(torch.compiler, "set_stance"):
        return ['torch.compiler.set_stance("force_eager")']
    return ["from unittest import mock", f'mock.patch("torch._dynamo.eval_frame.{_dynamos_switch()}")']


def _dynamos_switch() -> str | None:
    """The function through which a compiled function hands its frames to dynamo."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    names = ("_callback_from_stance", "_maybe_set_eval_frame", "set_eval_frame")
    return next((name for name in names if hasattr(frames, name)), None)


def captured_parts(made: Copy) -> list[Caveat]:
    held = list(holdings(made.model, made.modules))
    parts = {id(item): item for _, _, item in held if _how_captured(item)}
    if not parts:
        return []
    names = {id(made.model): "the model"}
    if isinstance(made.model, torch.nn.Module):
        names = {**{id(module): path for path, module in made.model.named_modules()}, **names}
    # A global that no function names is only left over, as when a script traces its model to look at it.
    read = {name for _, _, item in held if type(item) is types.FunctionType for name in _names_in(item.__code__)}
    for holder, key, item in held:
        if not isinstance(holder, types.ModuleType) or key in read:
            is_named = isinstance(key, str) and not isinstance(holder, (types.CellType, types.MethodType))
            names.setdefault(id(item), key if is_named else f"a {type(item).__name__}")
    inner = {id(child) for part in parts.values() if isinstance(part, torch.nn.Module) for child in part.children()}
    found = [f"{names[key]} is {_how_captured(part)}" for key, part in parts.items() if key in names.keys() - inner]
    if not found:
        return []
    listed = ", ".join(found[:_MOST_NAMED]) + f", and {len(found) - _MOST_NAMED} more" * (len(found) > _MOST_NAMED)
    return [Caveat("not_eager", f"{listed}; that cannot be undone, so the reference is not eager there")]


def _how_captured(item: Any) -> str | None:
    known = (cls for cls in type(item).__mro__ if cls.__name__ in _CAPTURED)
    return next((_CAPTURED[cls.__name__] for cls in known if cls.__module__.startswith(("torch", "onnxruntime"))), None)


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(item) for item in code.co_consts if isinstance(item, types.CodeType))
    return set(code.co_names).union(*inner)
