"""Copies any value into a flat table by path, at once, before a later call can overwrite it."""

from __future__ import annotations

import enum
import itertools
import math
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ..models.tensors import children, step, tensors_in

Snapshot = dict[str, Any]

_DEEPEST = 12
_LONGEST_ITERATOR = 1000
_SCALARS = (bool, int, float, complex, str, bytes, type(None), range, slice, torch.dtype, torch.device)


@dataclass(frozen=True)
class Container:
    """Tracers swap tuples for lists and output classes for dicts, so only the keys are kept."""

    kind: str
    keys: tuple[str, ...]

    def __str__(self) -> str:
        if self.kind == "sequence":
            return f"a sequence of {len(self.keys)}"
        return f"a {self.kind} of {', '.join(key.lstrip('.') for key in self.keys) or 'nothing'}"


@dataclass(frozen=True)
class Opaque:
    """A value of which only the type can be compared."""

    type_name: str

    def __str__(self) -> str:
        return f"a {self.type_name}"


def take(value: Any, path: str) -> Snapshot:
    table: Snapshot = {}
    _add(table, value, path, ())
    return table


def _add(table: Snapshot, value: Any, path: str, above: tuple[int, ...]) -> None:
    kind = type(value)
    # By exact type, and first: a Proxy answers every question, and a FakeTensor is a Tensor.
    if issubclass(kind, (torch.fx.Proxy, torch.SymInt, torch.SymFloat, torch.SymBool)) or _is_hollow(kind):
        table[path] = Opaque(kind.__name__)
    elif isinstance(value, torch.Tensor):
        _add_tensor(table, value, path, above)
    elif isinstance(value, enum.Enum):
        table[path] = f"{kind.__name__}.{value.name}"
    elif isinstance(value, _SCALARS):
        table[path] = value
    elif "numpy" in sys.modules and isinstance(value, (sys.modules["numpy"].ndarray, sys.modules["numpy"].generic)):
        _add_array(table, value, path, above)
    elif isinstance(value, (set, frozenset)):
        _add(table, sorted(value, key=repr), path, above)
    elif isinstance(value, Iterator) and path.startswith("output") and len(above) < _DEEPEST:
        _add(table, list(itertools.islice(value, _LONGEST_ITERATOR)), path, above)
    elif id(value) in above or len(above) >= _DEEPEST or (items := _parts(value)) is None:
        table[path] = Opaque(kind.__name__)
    else:
        ordered = isinstance(value, (tuple, list, deque))
        steps = [step(key) for key, _ in items]
        table[path] = Container("sequence", tuple(steps)) if ordered else Container("record", tuple(sorted(steps)))
        for name, (_, item) in zip(steps, items):
            _add(table, item, path + name, (*above, id(value)))


def _is_hollow(kind: type) -> bool:
    return kind.__name__ in ("FakeTensor", "FunctionalTensor")


def _parts(value: Any) -> list[tuple[Any, Any]] | None:
    if callable(value) and not isinstance(value, Mapping) and not tensors_in(value):
        return None
    items = children(value)
    is_library_object = type(value).__module__.split(".")[0] in ("transformers", "torch")
    if items is None or isinstance(value, (Mapping, tuple, list)) or not is_library_object:
        return items
    # A cache that export rebuilt holds the same tensors, but not the same bookkeeping.
    return [(key, item) for key, item in items if tensors_in(item)]


def _add_array(table: Snapshot, array: Any, path: str, above: tuple[int, ...]) -> None:
    if array.ndim == 0 or array.dtype.kind not in "biufc":
        _add(table, array.tolist(), path, above)
    else:
        table[path] = torch.from_numpy(array.astype("int64") if array.dtype.kind == "u" else array.copy())


def _add_tensor(table: Snapshot, tensor: Any, path: str, above: tuple[int, ...]) -> None:
    if isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin) or tensor.is_meta:
        table[path] = Opaque("tensor without values")
    elif tensor.is_nested:
        with torch.no_grad():
            rows = tensor.unbind()
        table[path] = Container("nested tensor", tuple(f"[{index}]" for index in range(len(rows))))
        for index, row in enumerate(rows):
            _add_tensor(table, row, f"{path}[{index}]", above)
    elif hasattr(tensor, "__tensor_flatten__"):
        _add(table, {name: getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]}, path, above)
    elif tensor.is_quantized:
        _add(table, {"dtype": tensor.dtype, "values": tensor.dequantize()}, path, above)
    elif tensor.layout != torch.strided:
        _add(table, {"layout": str(tensor.layout), "values": tensor.detach().to_dense()}, path, above)
    else:
        with torch._C.DisableTorchFunctionSubclass():
            try:
                table[path] = tensor.detach().to("cpu", copy=True).resolve_conj().resolve_neg()
            except RuntimeError:
                if tensor.is_cuda:
                    raise
                # One that escaped from vmap or functionalization has no memory of its own.
                table[path] = Opaque("tensor without values")


def is_all_nan(item: Any) -> bool:
    if not isinstance(item, torch.Tensor):
        return isinstance(item, float) and math.isnan(item)
    is_float = item.is_floating_point() or item.is_complex()
    return bool(is_float and item.numel() and (item if item.element_size() > 1 else item.float()).isnan().all())


def is_blank(item: Any) -> bool:
    """Whether any program that gets the structure right would agree with it."""
    is_empty = isinstance(item, torch.Tensor) and not item.numel()
    return item is None or isinstance(item, (Container, Opaque)) or is_empty or is_all_nan(item)


def flattened(output: Snapshot, like: Snapshot | None = None) -> Snapshot:
    """Outputs as a flat list of tensors, as ONNX has them, under the paths of `like`."""
    found = {path: item for path, item in output.items() if isinstance(item, (torch.Tensor, bool, int, float))}
    table: Snapshot = {"outputs": Container("sequence", tuple(map(str, range(len(found)))))}
    if like is None:
        return {**table, **found}
    paths = [path for path in flattened(like) if path != "outputs"]
    for path, item in zip(paths, found.values()) if len(paths) == len(found) else ():
        table.update(take(_as_eager_has_it(item, like[path]), path))
    return table


def _as_eager_has_it(item: Any, like: Any) -> Any:
    """ONNX has no Python numbers and no complex ones."""
    if not isinstance(item, torch.Tensor):
        return item
    if not isinstance(like, torch.Tensor):
        return item.item() if item.numel() == 1 else item
    is_pairs = like.is_complex() and item.is_floating_point() and item.shape == (*like.shape, 2)
    return torch.view_as_complex(item) if is_pairs else item
