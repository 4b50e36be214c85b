"""Tells when a model computes something else in fp64, so that the gap to that run is no measure of rounding."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..models.copies import Copy
from ..models.trials import Trial
from .compare import mismatches
from .reference import Eager, Run
from .snapshot import Snapshot

Setting = Callable[[Copy], contextlib.AbstractContextManager[Any]]
# A torch function's name, and the Python numbers that it was given.
Step = tuple[str, list[float]]

# How many times what disturbed rounding allows.
_FAR = 5
# A model may well ask these for one dtype only, and they change no value but by rounding.
_IGNORED = frozenset({"to", "type", "type_as", "float", "double", "half", "bfloat16", "is_floating_point", "__get__"})
# A number this large is a fill value, such as the dtype's least.
_FILL = 1e4
# A number may have come from a tensor, with its rounding.
_SAME_NUMBER = 0.02


class _Noting(TorchFunctionMode):
    """Notes what Python asks of torch. Which kernel torch then picks for a dtype does not show."""

    def __init__(self, steps: list[Step]) -> None:
        super().__init__()
        self._steps = steps

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, keywords = getattr(function, "__name__", ""), kwargs or {}
        if name not in _IGNORED:
            numbers = [item for item in (*args, *keywords.values()) if isinstance(item, (int, float))]
            self._steps.append((name, [number for number in numbers if abs(number) < _FILL]))
        return function(*args, **keywords)


def branches_on_dtype(
    eager: Eager, reference: Run, wide: Run, widened: Setting, disturbed: Callable[[Trial], list[Snapshot]]
) -> bool:
    """A wide gap alone does not tell: one sum can lose more digits than disturbing its result shows."""
    if not any(_is_far(reference[trial].values, seen.values, disturbed(trial)) for trial, seen in wide.items()):
        return False
    usual, in_fp64 = _steps(eager, reference, contextlib.nullcontext), _steps(eager, reference, widened)
    return len(usual) != len(in_fp64) or not all(map(_are_alike, usual, in_fp64))


def _is_far(eager: Snapshot, wide: Snapshot, disturbed: list[Snapshot]) -> bool:
    for path, expected in eager.items():
        value = wide.get(path, expected)
        if isinstance(value, torch.Tensor) and isinstance(expected, torch.Tensor):
            value = value.to(expected.dtype)
        for found in mismatches({path: expected}, {path: value}, disturbed):
            if found.error is None or found.allowed is None or found.error > _FAR * found.allowed:
                return True
    return False


def _steps(eager: Eager, reference: Run, setting: Setting) -> list[Step]:
    steps: list[Step] = []

    @contextlib.contextmanager
    def noted(made: Copy) -> Iterator[None]:
        model = made.model

        def call(*args: Any, **kwargs: Any) -> Any:
            with _Noting(steps):
                return model(*args, **kwargs)

        with setting(made):
            made.model = call
            yield

    eager.variant(reference, noted)
    return steps


def _are_alike(first: Step, second: Step) -> bool:
    if (first[0], len(first[1])) != (second[0], len(second[1])):
        return False
    return all(math.isclose(one, other, rel_tol=_SAME_NUMBER) for one, other in zip(first[1], second[1]))
