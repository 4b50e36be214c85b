"""Where a call's outputs lie in memory: what they share it with, and their strides."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from ..contract import Mismatch
from ..models.tensors import is_dense, tensors_in

# By an output's path, the names of the tensors that a write to it would change.
Sharing = dict[str, tuple[str, ...]]

EARLIER = "an output of the call before"
_STATE = ("buffer ", "parameter ", "attribute ", "global ")
# Beyond this, two views whose ranges cross are taken to overlap.
_MOST_BYTES_MARKED = 1 << 26


class _Span(NamedTuple):
    start: int
    end: int
    tensor: Any


def plain_tensors(found: Mapping[str, Any]) -> dict[str, Any]:
    """Those that have elements, and memory of their own kind to hold them."""
    real = {name: item for name, item in found.items() if issubclass(type(item), torch.Tensor)}
    real = {name: item for name, item in real.items() if type(item).__name__ not in ("FakeTensor", "FunctionalTensor")}
    return {name: item for name, item in real.items() if is_dense(item) and not item.is_meta and item.numel()}


def sharing(result: Any, others: Mapping[str, Any]) -> Sharing:
    """Which of the tensors in `result` have elements in common with `others`, or with each other."""
    with torch._C.DisableTorchFunctionSubclass():
        outputs = _spans(tensors_in(result, "output"))
        spans = {**_spans(others), **outputs} if outputs else {}
        found = {
            path: tuple(name for name, other in spans.items() if name != path and _overlap(span, other))
            for path, span in outputs.items()
        }
    return {path: names for path, names in found.items() if names}


def newly_shared(eager: Sharing, captured: Sharing) -> Iterator[Mismatch]:
    for path, names in captured.items():
        known = eager.get(path, ())
        # Exporters rename state, and fold equal constants into one.
        shares_state = any(name.startswith(_STATE) for name in known)
        for name in names:
            if name not in known and not (shares_state and name.startswith(_STATE)):
                yield Mismatch(path, "memory", "separate memory", EARLIER if name.startswith(EARLIER) else name)
                break


def _spans(tensors: Mapping[str, Any]) -> dict[str, _Span]:
    spans = {}
    for name, tensor in plain_tensors(tensors).items():
        try:
            start = tensor.data_ptr()
        except RuntimeError:  # One that escaped from vmap.
            continue
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
        if start:
            spans[name] = _Span(start, start + (last + 1) * tensor.element_size(), tensor)
    return spans


def _overlap(first: _Span, second: _Span) -> bool:
    if first.end <= second.start or second.end <= first.start or first.tensor.device != second.tensor.device:
        return False
    low, high = min(first.start, second.start), max(first.end, second.end)
    if first.start == second.start or high - low > _MOST_BYTES_MARKED:
        return True
    # Two columns of one matrix cross, and have no element in common.
    marks = torch.zeros(high - low, dtype=torch.bool, device="cpu")

    def bytes_of(span: _Span) -> Any:
        width = span.tensor.element_size()
        dims = [(size, stride * width) for size, stride in zip(span.tensor.shape, span.tensor.stride()) if stride]
        sizes, strides = zip(*dims, (width, 1))
        return marks.as_strided(sizes, strides, span.start - low)

    bytes_of(first).fill_(True)
    return bool(bytes_of(second).any())


def lie_alike(shape: tuple[int, ...], eager: tuple[int, ...], captured: tuple[int, ...]) -> bool:
    """By strides. A packed copy of eager's slice or expansion, in the same order, serves every use of that."""
    dims = [dim for dim, size in enumerate(shape) if size > 1]
    if all(eager[dim] == captured[dim] for dim in dims):
        return True
    order = sorted(dims, key=lambda dim: captured[dim])
    packed = 1
    for dim in order:
        if captured[dim] != packed:
            return False
        packed *= shape[dim]
    in_eager = [eager[dim] for dim in order if eager[dim]]
    return in_eager == sorted(in_eager)
