"""Whether two tensors of one shape and dtype hold the same values, as far as rounding lets anyone tell."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

# Errors are relative to an element's size, or to the tensor's scale where the element is smaller.
_FULL_PRECISION_TOLERANCE = {torch.float64: 1e-7, torch.float32: 1e-4}
_LOW_PRECISION_ROUNDINGS = 2
# How many times eager's own error a program may have: on average, and at its worst element.
_TYPICAL_MARGIN = 3
_WORST_MARGIN = 4
_TIE_MARGIN = 3
_CHUNK = 1 << 22
_SCALE_SAMPLE = 1 << 16


@dataclass(frozen=True)
class Difference:
    # Of the worst element, in the flattened tensor.
    index: int
    count: int
    error: float | None = None
    allowed: float | None = None


def tolerance(dtype: Any) -> float:
    real = {torch.complex128: torch.float64, torch.complex64: torch.float32}.get(dtype, dtype)
    return _FULL_PRECISION_TOLERANCE.get(real) or _LOW_PRECISION_ROUNDINGS * float(torch.finfo(real).eps)


def identical(first: Any, second: Any) -> bool:
    """Bit for bit, so NaN equals NaN."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    return first.numel() == 0 or bool(torch.equal(_bits(first), _bits(second)))


def _bits(tensor: Any) -> Any:
    flat = tensor.reshape(-1)
    return (flat if flat.stride(0) == 1 else flat.clone(memory_format=torch.contiguous_format)).view(torch.uint8)


def differ(eager: Any, captured: Any, witnesses: Sequence[Any] = ()) -> Difference | None:
    """`witnesses` are other valid results, such as fp64's. How far eager is from them is its own error."""
    if identical(eager, captured):
        return None
    flat = [tensor.reshape(-1) for tensor in (eager, captured, *witnesses) if tensor.shape == eager.shape]
    if eager.is_complex():
        parts = [torch.view_as_real(tensor.to(torch.complex128)).reshape(-1) for tensor in flat]
        found = _floats(parts[0], parts[1], parts[2:], eager.dtype)
        return found and Difference(found.index // 2, (found.count + 1) // 2, found.error, found.allowed)
    if eager.is_floating_point():
        return _floats(flat[0], flat[1], flat[2:], eager.dtype)
    return _exact(flat[0], flat[1], flat[2:])


def _exact(eager: Any, captured: Any, witnesses: list[Any]) -> Difference | None:
    wrong = eager != captured
    count = int(wrong.sum())
    # Where rounding alone changes an index or a comparison, the program may settle such ties its own way.
    ties = max((int((witness != eager).sum()) for witness in witnesses), default=0)
    if count <= _TIE_MARGIN * ties:
        return None
    index = int(wrong.to(torch.uint8).argmax())
    return Difference(index, count, float(abs(int(eager[index]) - int(captured[index]))), 0.0)


def scale_of(eager: Any) -> float:
    """The RMS, capped by the smaller elements so that a fill value such as -1e9 hides nothing."""
    sizes = eager[:: max(1, len(eager) // _SCALE_SAMPLE) | 1].double().abs()
    sizes = sizes[sizes.isfinite() & (sizes > 0)]
    if not len(sizes):
        return 0.0
    lower_quartile = float(sizes.kthvalue(max(1, len(sizes) // 4)).values)
    ordinary = sizes[sizes <= max(1e3, 10 * lower_quartile)]
    largest = float(ordinary.max())
    return largest * float((ordinary / largest).square().mean().sqrt())


def _floats(eager: Any, captured: Any, witnesses: list[Any], dtype: Any) -> Difference | None:
    limits = torch.finfo(dtype)
    base = tolerance(dtype)
    scale = max(scale_of(eager), float(limits.tiny))
    worst, worst_index, squares, beyond = 0.0, 0, 0.0, 0
    own_worst, own_squares = 0.0, [0.0] * len(witnesses)
    for start in range(0, len(eager), _CHUNK):
        expected, got, *others = (part[start : start + _CHUNK].double() for part in (eager, captured, *witnesses))
        size = expected.abs().nan_to_num(0.0, 0.0, 0.0).clamp_min(scale)
        error = _distance(expected, got)
        for number, other in enumerate(others):
            # A wider run may fill with its own dtype's extremes, which says nothing about rounding.
            usable = expected.isfinite() & (other.abs() <= limits.max)
            # Where eager is mostly rounding noise, its large elements are the error, and are no measure for it.
            true_size = other.abs().nan_to_num(0.0).clamp(size / _WORST_MARGIN, size).clamp_min(scale)
            own = ((other - expected).abs() / true_size).where(usable, torch.zeros_like(size)).clamp_max(1e100)
            own_worst = max(own_worst, float(own.max()))
            own_squares[number] += float(own.square().sum())
            # Where eager overflowed or made a NaN by rounding, a program may have the true value.
            rescued = ~expected.isfinite() & ((got - other).abs() <= base * other.abs()) & other.isfinite()
            error = error.masked_fill(rescued, 0.0)
        error = (error / size).clamp_max(1e100).where(error.isfinite(), error)
        squares += float(error.square().sum())
        beyond += int((error > base).sum())
        if float(error.max()) > worst:
            worst, worst_index = float(error.max()), start + int(error.argmax())

    allowed = base + _WORST_MARGIN * own_worst
    typical, own_typical = (math.sqrt(total / len(eager)) for total in (squares, max(own_squares, default=0.0)))
    typically_allowed = max(base, _TYPICAL_MARGIN * own_typical)
    if worst <= allowed and typical <= typically_allowed:
        return None
    if math.isinf(worst):
        return Difference(worst_index, beyond)
    if worst <= allowed:
        allowed = typically_allowed
    size_there = max(abs(float(eager[worst_index])), scale)
    gap = abs(float(eager[worst_index]) - float(captured[worst_index]))
    return Difference(worst_index, beyond, _finite(gap), _finite(allowed * size_there))


def _distance(expected: Any, got: Any) -> Any:
    """Zero between equal NaNs or infinities, and infinite between one and anything else."""
    same = (expected == got) | (expected.isnan() & got.isnan())
    return (got - expected).abs().nan_to_num(math.inf, math.inf).masked_fill(same, 0.0)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
