"""Runs a model's constructor within a budget of memory, and without drawing weights that are drawn again anyway."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch

# Three copies, one of them in float64, must fit in 3 GB beside torch itself.
MOST_ELEMENTS = 120_000_000

_FACTORIES = ("empty", "zeros", "ones", "rand", "randn", "full")
_RANDOM_FILLS = ("normal_", "uniform_", "trunc_normal_", "kaiming_uniform_", "kaiming_normal_", "xavier_uniform_")


class TooLargeError(Exception):
    pass


def is_matrix(tensor: Any) -> bool:
    return sum(size > 1 for size in tensor.shape) > 1


class _Frugal(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._elements = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in _FACTORIES:
            shape = kwargs.get("size", args[0] if args and isinstance(args[0], (tuple, list)) else args)
            self._elements += math.prod(size for size in shape if isinstance(size, int))
            if self._elements > MOST_ELEMENTS:
                raise TooLargeError(f"It still has over {MOST_ELEMENTS:,} parameters after shrinking.")
        elif name in _RANDOM_FILLS:
            tensor = args[0] if args else kwargs["tensor"]
            if isinstance(tensor, torch.nn.Parameter) and is_matrix(tensor):
                return tensor
        return function(*args, **kwargs)


@contextlib.contextmanager
def frugal_construction() -> Iterator[None]:
    """Tensors that nothing fills hold NaN, so they can be found: else they would hold whatever was in memory."""
    enabled = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    # The public switch also changes inductor's settings, which are under test.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        with _Frugal():
            yield
    finally:
        torch._C._set_deterministic_algorithms(enabled, warn_only=warn_only)
