"""An operator, in the words of a diagnosis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx.node import map_arg

from ...contract.insights import Operator
from ...graphs.fx import frames_of_node, module_of, name_of_operator
from ...locations import locate

_MOST_ITEMS = 8
_LONGEST = 80


def brief(value: Any) -> str:
    """Such as float32[2, 3]."""
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{'[nested]' if value.is_nested else list(value.shape)}"
    if isinstance(value, (tuple, list)):
        return f"[{', '.join([*map(brief, value[:_MOST_ITEMS]), *['...'] * (len(value) > _MOST_ITEMS)])}]"
    return repr(value)[:_LONGEST]


def arguments_in_brief(args: Any, kwargs: Mapping[str, Any]) -> list[str]:
    return [*map(brief, args), *(f"{name}={brief(value)}" for name, value in kwargs.items())]


def operator_of_node(module: Any, node: Any, values: Mapping[Any, Any]) -> Operator:
    arguments = arguments_in_brief(*map_arg((node.args, node.kwargs), values.get))
    place = locate(frames_of_node(node))
    return Operator(name_of_operator(module, node), place, arguments, brief(values[node]), node.name, module_of(node))
