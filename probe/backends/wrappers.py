"""Fits a call to an API that cannot take it as it is."""

from __future__ import annotations

import copy
import types
from typing import Any

import torch

from ..models.signatures import outline, positional_names
from ..models.subject import Call
from ..models.tensors import call_tensors, leaves
from .base import Task


class RefusedCallError(Exception):
    """The call has other plain values or other arguments than those that were fixed in the program."""


class FunctionModule(torch.nn.Module):
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def as_module(task: Task) -> Any:
    if isinstance(task.model, torch.nn.Module):
        return task.model
    task.adaptations.append("the function is wrapped in a module, which this backend needs")
    return FunctionModule(_called_forward(task.model))


def _called_forward(function: Any) -> Any:
    """Non-strict export keeps a node's source line only from functions of that name."""
    if not isinstance(function, types.FunctionType) or vars(function):
        return function
    code = function.__code__.replace(co_name="forward")
    same = types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    same.__kwdefaults__ = function.__kwdefaults__
    return same


def holds_only_tensors(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(holds_only_tensors, value))
    if isinstance(value, dict):
        return all(map(holds_only_tensors, value.values()))
    return isinstance(value, torch.Tensor)


def in_order(model: Any, call: Call) -> tuple[Any, ...] | None:
    """The arguments all by position, if the keywords are the next parameters in line."""
    names = positional_names(model, len(call.args) + len(call.kwargs))[len(call.args) :]
    return (*call.args, *(call.kwargs[name] for name in names)) if set(names) == set(call.kwargs) else None


class TensorsOnly(torch.nn.Module):
    """Takes a call's tensors by position, and fills in the rest as the example has it."""

    def __init__(self, model: Any, example: Call) -> None:
        super().__init__()
        self.model = model
        self.training = getattr(model, "training", False)
        self._example = example

    def forward(self, *tensors: Any) -> Any:
        example = self._example
        memo = {
            id(leaf): leaf for _, leaf in leaves((example.args, example.kwargs)) if not isinstance(leaf, (list, dict))
        }
        memo.update({id(old): new for old, new in zip(call_tensors(example).values(), tensors)})
        args, kwargs = copy.deepcopy((example.args, example.kwargs), memo)
        return self.model(*args, **kwargs)


def tensors_of(example: Call, call: Call) -> tuple[Any, ...]:
    """The call's tensors in the example's order, provided that all else about it is the same."""
    tensors = call_tensors(call)

    def rest(other: Call) -> dict[str, object]:
        return {path: None if path in tensors else part for path, part in outline(other, sizes=False)}

    if rest(example) != rest(call) or call_tensors(example).keys() != tensors.keys():
        raise RefusedCallError("the program takes only tensors, and has the example's other arguments built in")
    return tuple(tensors[path] for path in call_tensors(example))
