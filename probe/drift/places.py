"""Names for all that a model holds, which are the same in another environment."""

from __future__ import annotations

import collections
import functools
import types
from pathlib import Path
from typing import Any

import torch

from ..models.copies import Copy
from ..models.holdings import contents

_UNNAMED = ("_parameters", "_buffers", "_modules", "cell_contents", "__self__")


def places(made: Copy) -> dict[str, Any]:
    """Tensors, modules and generators. The model's own come first, by their shortest paths, and then the globals."""
    own = {module.__name__ for module in made.modules}
    starts = [
        ("", made.model),
        *((Path(vars(it).get("__file__") or it.__name__).stem + ":", it) for it in made.modules),
    ]
    found: dict[str, Any] = {}
    seen: dict[int, Any] = {id(module): module for module in made.modules}
    for start in starts:
        pending = collections.deque([start])
        while pending:
            path, item = pending.popleft()
            if id(item) in seen and item is not start[1]:
                continue
            if isinstance(item, (torch.Tensor, torch.nn.Module, torch.Generator)):
                found[path] = item
            if not isinstance(item, (torch.Tensor, str, int, float, type(None))):
                seen[id(item)] = item
                inner = (each for each in _named_contents(item, own) if each[1] is not start[1])
                pending += [(_joined(path, key), part) for key, part in inner]
    return found


def _named_contents(holder: Any, own: set[str]) -> list[tuple[Any, Any]]:
    if isinstance(holder, functools.partial):
        return [("func", holder.func), ("args", holder.args), *holder.keywords.items()]
    found = contents(holder, own)
    if isinstance(holder, types.FunctionType):
        return list(zip([*holder.__code__.co_freevars, "defaults"], (item for _, item in found)))
    # The text of any other key may hold an address.
    return [(key if isinstance(key, (str, int)) else f"#{number}", item) for number, (key, item) in enumerate(found)]


def _joined(path: str, key: Any) -> str:
    return path if key in _UNNAMED else f"{path}{'.' * (path[-1:] not in ('', ':'))}{key}"


def outermost(held: dict[str, Any]) -> dict[str, Any]:
    modules = {path: item for path, item in held.items() if isinstance(item, torch.nn.Module)}
    inner = {id(child) for module in modules.values() for child in module.children()}
    return {path: module for path, module in modules.items() if id(module) not in inner or not path}


def within(root: str, name: str) -> str:
    return ".".join(filter(None, (root, name)))
