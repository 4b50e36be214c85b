"""A model's buffers and parameters, and where a captured program keeps them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch

from ..models.copies import Copy
from ..models.holdings import holdings
from ..models.tensors import is_dense
from .numbers import identical

State = Callable[[], dict[str, Any]]


def module_state(module: Any) -> dict[str, Any]:
    return {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }


def model_state(made: Copy) -> State:
    """Reads the tensors anew at each call, since `forward` may rebind them."""
    roots = {"": made.model}
    if not isinstance(made.model, torch.nn.Module):
        found = [
            (key, item) for _, key, item in holdings(made.model, made.modules) if isinstance(item, torch.nn.Module)
        ]
        inner = {id(child) for _, module in found for child in module.children()}
        outer = {id(module): (key, module) for key, module in found if id(module) not in inner}
        roots = {
            f"{key}#{number}." if number else f"{key}.": module for number, (key, module) in enumerate(outer.values())
        }

    def registered() -> dict[str, Any]:
        return {prefix + name: item for prefix, root in roots.items() for name, item in module_state(root).items()}

    loose = _loose_weights(made, {id(item) for item in registered().values()})
    return lambda: {**loose, **registered()}


def _loose_weights(made: Copy, registered: set[int]) -> dict[str, Any]:
    """Tensors that are trained though the model has not registered them, such as a function's globals."""
    loose: dict[str, Any] = {}
    for _, key, item in holdings(made.model, made.modules):
        if isinstance(item, torch.Tensor) and item.requires_grad and item.is_leaf and id(item) not in registered:
            registered.add(id(item))
            loose[f"{key}#{len(loose)}" if str(key) in loose else str(key)] = item
    return loose


def fingerprints(state: dict[str, Any]) -> dict[str, object]:
    """Tells whether a parameter was written to, without a copy of it. `_version` misses writes through `.data`."""
    return {
        name: (tuple(item.shape), repr(item.detach().sum().item()), repr(item.detach().norm().item()))
        for name, item in state.items()
        if isinstance(item, torch.nn.Parameter)
        and is_dense(item)
        and item.is_floating_point()
        and item.element_size() > 1
    }


def program_state(model: State, program: State) -> State:
    """The program's tensors under the model's names. One that it never took over is still the model's own."""
    theirs = {name: item for name, item in program().items() if type(item) is not torch.fx.Proxy}
    by_identity = {id(item): name for name, item in theirs.items()}
    names = {}
    for name, item in model().items():
        match = name if name in theirs else by_identity.get(id(item)) or _renamed(name, item, theirs)
        if match:
            names[name] = match

    def read() -> dict[str, Any]:
        current = program()
        return {name: current.get(names.get(name, ""), item) for name, item in model().items()}

    return read


def _renamed(name: str, tensor: Any, theirs: dict[str, Any]) -> str | None:
    """Older exporters copy tensors under names such as L__self___fc_weight and _param_constant0."""
    if not is_dense(tensor):
        return None
    alike = [
        key
        for key, item in theirs.items()
        if type(item) in (torch.Tensor, torch.nn.Parameter) and is_dense(item) and item.shape == tensor.shape
    ]
    shared = [key for key in alike if theirs[key].data_ptr() == tensor.data_ptr()]
    named = [key for key in alike if _letters(key).endswith(_letters(name))]
    equal = (key for key in alike if "constant" in key and identical(theirs[key].detach(), tensor.detach()))
    return next(iter(shared or sorted(named, key=len) or equal), None)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "_", "_" + name)
