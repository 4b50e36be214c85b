"""Compares two snapshots, and describes the first place where they differ and the call that led there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..contract import Mismatch
from ..models.signatures import named_arguments
from ..models.subject import Call
from .numbers import differ
from .snapshot import Container, Opaque, Snapshot, take

_LONGEST_VALUE = 200
_MOST_LINES = 12
_MOST_VALUES = 16


def mismatches(eager: Snapshot, captured: Snapshot, witnesses: Sequence[Snapshot] = ()) -> Iterator[Mismatch]:
    """Every path that both have and that differs. A missing path shows in the container above it."""
    for path, expected in eager.items():
        if path in captured:
            found = _compare(path, expected, captured[path], [other[path] for other in witnesses if path in other])
            if found:
                yield found


def _compare(path: str, eager: Any, captured: Any, witnesses: list[Any]) -> Mismatch | None:
    if isinstance(eager, Container) or isinstance(captured, Container):
        same = type(eager) is type(captured) and eager == captured
        return None if same else Mismatch(path, "structure", show(eager), show(captured))
    if _family(eager) is not _family(captured):
        return Mismatch(path, "type", show(eager), show(captured))
    if isinstance(eager, torch.Tensor):
        return _tensors(path, eager, captured, [other for other in witnesses if isinstance(other, torch.Tensor)])
    if isinstance(eager, (float, complex)):
        # Most Python floats that a model returns were fp32 a moment before.
        dtype = torch.complex128 if isinstance(eager, complex) else torch.float64
        if isinstance(eager, float) and float(torch.tensor(eager, dtype=torch.float32, device="cpu")) == eager:
            dtype = torch.float32
        numbers = [eager, captured, *(other for other in witnesses if isinstance(other, type(eager)))]
        first, second, *others = (torch.tensor(number, dtype=dtype, device="cpu") for number in numbers)
        return _tensors(path, first, second, others)
    if eager == captured or (not isinstance(eager, Opaque) and captured in witnesses):
        return None
    return Mismatch(path, "type" if isinstance(eager, Opaque) else "values", show(eager), show(captured))


def _family(value: Any) -> type:
    kinds = (torch.Tensor, bool, int, float, complex, str)
    return next((kind for kind in kinds if isinstance(value, kind)), type(value))


def _tensors(path: str, eager: Any, captured: Any, witnesses: list[Any]) -> Mismatch | None:
    if eager.shape != captured.shape:
        return Mismatch(path, "shape", str(list(eager.shape)), str(list(captured.shape)))
    if eager.dtype != captured.dtype:
        return Mismatch(path, "dtype", _dtype(eager), _dtype(captured))
    found = differ(eager, captured, witnesses)
    if found is None and (dim := _in_any_order(eager, witnesses)) is not None:
        # Another order is so large an error of eager's own that it would excuse any values.
        eager, captured, *witnesses = (item.sort(dim).values for item in (eager, captured, *witnesses))
        found = differ(eager, captured, witnesses)
    if found is None:
        return None
    place, rest = [], found.index
    for size in reversed(eager.shape):
        rest, index = divmod(rest, size)
        place.append(index)
    where = f" at {place[::-1]} ({found.count} of {eager.numel()} differ)" if place else ""
    expected, got = (show_number(tensor.reshape(-1)[found.index].item()) for tensor in (eager, captured))
    return Mismatch(path, "values", expected, got + where, found.error, found.allowed)


def _in_any_order(eager: Any, witnesses: list[Any]) -> int | None:
    """The dimension along which the witnesses have eager's own values, mostly in other places."""
    if eager.is_complex() or eager.element_size() == 1 or any(item.shape != eager.shape for item in witnesses):
        return None
    others = [item.to(eager.dtype) for item in witnesses]
    if not any((found := differ(eager, item)) and found.count > eager.numel() // 2 for item in others):
        return None
    for dim in range(eager.dim()):
        if not any(differ(eager.sort(dim).values, item.sort(dim).values) for item in others):
            return dim
    return None


def show_number(value: Any) -> str:
    return f"{value:.8g}" if isinstance(value, (float, complex)) else str(value)


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def show(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"a tensor of {_dtype(value)} {list(value.shape)}"
    if isinstance(value, (Container, Opaque)) or value is None:
        return str(value)[:_LONGEST_VALUE]
    return f"{type(value).__name__} {value!r}"[:_LONGEST_VALUE]


def explain(mismatch: Mismatch) -> str:
    if mismatch.kind == "memory":
        return f"{mismatch.path} shares memory with {mismatch.captured}, where eager's does not"
    what = f"has {mismatch.kind}" if mismatch.kind in ("shape", "dtype", "requires_grad") else "is"
    return f"{mismatch.path} {what} {mismatch.captured}, where eager has {mismatch.eager}"


def in_brief(model: Any, call: Call) -> list[str]:
    """Such as "x: a tensor of float32 [2], holding 0.5, -1"."""
    arguments = take(named_arguments(model, call), "")
    parts = [(path, item) for path, item in arguments.items() if not isinstance(item, Container)]
    lines = [f"{path.lstrip('.')}: {show(item)}{_values(item)}" for path, item in parts[:_MOST_LINES]]
    return lines + [f"and {len(parts) - _MOST_LINES} more"] * (len(parts) > _MOST_LINES)


def _values(item: Any) -> str:
    if not isinstance(item, torch.Tensor):
        return ""
    try:
        first = item.as_subclass(torch.Tensor).reshape(-1)[:_MOST_VALUES].tolist()
    except RuntimeError:  # Python has no number for some dtypes.
        return ""
    return f", holding {', '.join(map(show_number, first)) or 'nothing'}{', ...' * (item.numel() > _MOST_VALUES)}"
