"""What a model calls its arguments, and how two calls differ."""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection
from typing import Any

import torch

from .subject import Call
from .tensors import call_tensors, leaves, step


def signature(model: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model)
    except (TypeError, ValueError):
        return None


def positional_names(model: Any, count: int) -> list[str]:
    found = signature(model)
    parameters = found.parameters.values() if found else ()
    names = [item.name for item in parameters if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"args[{index}]" for index in range(len(names), count)]


def named_arguments(model: Any, call: Call) -> dict[str, Any]:
    return {**dict(zip(positional_names(model, len(call.args)), call.args)), **call.kwargs}


def tensor_names(model: Any, call: Call, taken: Collection[str] = ()) -> dict[str, str]:
    """By its path in `call_tensors`, a name for each tensor after the argument that holds it."""
    paths = [*(f"args[{index}]" for index in range(len(call.args))), *(f"kwargs{step(key)}" for key in call.kwargs)]
    names, used = [*positional_names(model, len(call.args)), *map(str, call.kwargs)], set(taken)
    found = {}
    for path in call_tensors(call):
        start, name = next((start, name) for start, name in zip(paths, names) if _is_within(path, start))
        found[path] = new_name(name + path[len(start) :], used)
    return found


def _is_within(path: str, start: str) -> bool:
    return path.startswith(start) and path[len(start) : len(start) + 1] in ("", ".", "[")


def new_name(text: str, taken: set[str]) -> str:
    """An identifier like the text, which is then taken too."""
    name = "_".join(re.findall(r"\w+", text))
    name = name if name.isidentifier() else f"input_{name}"
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def outline(call: Call, *, sizes: bool = True) -> list[tuple[str, object]]:
    """All that a tracer may treat as fixed: everything but the values in tensors."""
    found = [*leaves(call.args, "args"), *leaves(call.kwargs, "kwargs")]
    return [(path, _fixed_part(leaf, sizes)) for path, leaf in found]


def _fixed_part(leaf: Any, sizes: bool) -> object:
    if isinstance(leaf, torch.Tensor):
        attributes = sorted(name for name in vars(leaf) if not name.startswith("_"))
        if leaf.is_nested:
            return leaf.dtype, [tuple(row.shape) for row in leaf.unbind()] if sizes else leaf.dim()
        strides = leaf.stride() if sizes and leaf.layout == torch.strided else None
        return leaf.dtype, leaf.device, tuple(leaf.shape) if sizes else leaf.dim(), strides, attributes
    if isinstance(leaf, (bool, int, float, complex, str, bytes, torch.dtype)):
        return repr(leaf)
    printed: object = type(leaf).__repr__
    return type(leaf).__name__ if printed is object.__repr__ else repr(leaf)


def describe(call: Call) -> str:
    """Such as "[2, 5], 3": the shapes and plain values of a call."""
    parts = []
    for _, leaf in [*leaves(call.args), *leaves(call.kwargs)]:
        if isinstance(leaf, torch.Tensor):
            parts.append("nested" if leaf.is_nested else str(list(leaf.shape)))
        elif isinstance(leaf, (bool, int, float, str)):
            parts.append(repr(leaf)[:20])
    return ", ".join(parts[:4] + ["..."] * (len(parts) > 4))
