"""Which sizes the `dynamic` scenario makes symbolic, and calls at other values of them."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .script import ScriptError
from .signatures import named_arguments, outline
from .subject import Call
from .tensors import call_tensors, children, clone_call, is_dense, step


@dataclass(frozen=True)
class Size:
    # The tensor, as `call_tensors` names it.
    path: str
    dim: int
    # Sizes with one name are always equal.
    name: str
    # How far it moves from one valid call to the next.
    stride: int = 1
    low: int = 0
    high: int = sys.maxsize


@dataclass
class Symbolic:
    sizes: list[Size]
    # The model's own `dynamic_shapes`, if it has any.
    declared: Any = None
    # The largest value that the checks give to each name.
    largest: Mapping[str, int] | None = None

    def values(self, call: Call) -> tuple[int, ...]:
        tensors = call_tensors(call)
        return tuple(tensors[size.path].shape[size.dim] for size in self.sizes)

    def covers(self, example: Call, call: Call) -> bool:
        """Whether a program captured on `example` must take `call`. torch specialises sizes 0 and 1 by design."""
        if outline(example, sizes=False) != outline(call, sizes=False):
            return False
        if not _differing(example, call) <= {(size.path, size.dim) for size in self.sizes}:
            return False
        by_name: dict[str, int] = {}
        return all(
            max(2, size.low) <= value <= size.high and by_name.setdefault(size.name, value) == value
            for size, value in zip(self.sizes, self.values(call))
        )

    def resized(self, example: Call, steps: int) -> Call:
        """The example with every symbolic size moved by `steps` strides, its values repeated to fit."""
        call = clone_call(example)
        tensors = call_tensors(call)
        new = {id(tensor): tensor for tensor in tensors.values()}
        for size in self.sizes:
            tensor = tensors[size.path]
            old = tensor.shape[size.dim]
            choices = (old + steps * size.stride, old - steps * size.stride, old + size.stride)
            wanted = next((value for value in choices if max(2, size.low) <= value <= size.high), old)
            picks = torch.arange(wanted, device=tensor.device) % max(old, 1)
            if old:
                grown = new[id(tensor)].detach().index_select(size.dim, picks)
                vars(grown).update(vars(tensor))
                new[id(tensor)] = grown.requires_grad_(tensor.requires_grad)
        return copy.deepcopy(call, new)


def _differing(example: Call, call: Call) -> set[tuple[str, int]]:
    others = call_tensors(call)
    return {
        (path, dim)
        for path, tensor in call_tensors(example).items()
        if is_dense(tensor)
        for dim, size in enumerate(tensor.shape)
        if others[path].shape[dim] != size
    }


def sizes_that_differ(example: Call, others: list[Call]) -> list[Size]:
    alike = [call for call in others if outline(call, sizes=False) == outline(example, sizes=False)]
    tensors = [call_tensors(call) for call in [example, *alike]]
    names: dict[tuple[int, ...], str] = {}
    sizes = []
    for path, dim in sorted({place for call in alike for place in _differing(example, call)}):
        seen = tuple(found[path].shape[dim] for found in tensors)
        stride = next(abs(value - seen[0]) for value in seen if value != seen[0])
        sizes.append(Size(path, dim, names.setdefault(seen, f"size{len(names)}"), stride))
    return sizes


def specs_by_argument(model: Any, example: Call, declared: Any) -> list[Any]:
    """`dynamic_shapes` as one entry per argument: the positional ones, then the keywords."""
    names = list(named_arguments(model, example))
    if isinstance(declared, Mapping):
        # torch.export takes the entries for **kwargs either nested under that name, or beside the others.
        spread = dict(declared)
        for name in [name for name in declared if name not in names]:
            nested = spread.pop(name)
            if isinstance(nested, Mapping) and nested and all(key in names for key in nested):
                spread.update(nested)
            elif isinstance(nested, (tuple, list)) and any(key.startswith("args[") for key in names):
                spread.update(zip([key for key in names if key.startswith("args[")], nested))
            else:
                raise ScriptError(f"`dynamic_shapes` names {name!r}, but the arguments are {', '.join(names)}")
        return [spread.get(name) for name in names]
    if not isinstance(declared, (tuple, list)) or len(declared) != len(names):
        raise ScriptError(f"`dynamic_shapes` must be a dict by argument name, or a tuple of {len(names)}")
    return list(declared)


def declared_sizes(model: Any, example: Call, declared: Any) -> list[Size]:
    paths = [f"args[{index}]" for index in range(len(example.args))] + [f"kwargs{step(key)}" for key in example.kwargs]
    values = [*example.args, *example.kwargs.values()]
    specs = specs_by_argument(model, example, declared)
    return [size for path, value, spec in zip(paths, values, specs) for size in _declared(path, value, spec)]


def _declared(path: str, value: Any, spec: Any) -> Iterator[Size]:
    if not isinstance(spec, (Mapping, tuple, list)):
        return
    entries = dict(spec) if isinstance(spec, Mapping) else dict(enumerate(spec))
    if not isinstance(value, torch.Tensor):
        for index, (key, item) in enumerate(children(value) or ()):
            yield from _declared(path + step(key), item, entries.get(key, entries.get(index)))
        return
    for dim, symbol in entries.items():
        hint = getattr(getattr(symbol, "type", symbol), "name", None)
        if symbol is None or isinstance(symbol, int) or hint == "STATIC":
            continue
        if not isinstance(dim, int) or not -value.dim() <= dim < value.dim():
            raise ScriptError(f"`dynamic_shapes` names dimension {dim!r} of {path}, which has {value.dim()}")
        name = symbol if isinstance(symbol, str) else getattr(symbol, "__name__", f"{path}_{dim}")
        derive = getattr(symbol, "fn", None)
        stride = int(derive(3) - derive(2)) if derive else 1
        yield Size(path, dim % value.dim(), name, stride, _bound(symbol, "min", 0), _bound(symbol, "max", sys.maxsize))


def _bound(symbol: Any, name: str, default: int) -> int:
    try:
        return int(getattr(symbol, name))
    except (AttributeError, TypeError, ValueError, OverflowError):
        return default
