"""Real differences and blind spots that leave a verdict alone. docs/verdicts.md lists the kinds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import torch

from ..contract import Caveat
from ..models.trials import Origin, Promise
from .compare import mismatches
from .memory import lie_alike
from .numbers import identical
from .observe import Observation
from .reference import Run
from .snapshot import Snapshot, flattened, is_all_nan


def one_of_each_kind(caveats: Iterable[Caveat]) -> list[Caveat]:
    first: dict[str, Caveat] = {}
    for caveat in caveats:
        first.setdefault(caveat.kind, caveat)
    return list(first.values())


def of_equal_outputs(eager: Observation, captured: Observation, *, flat: bool = False) -> Iterator[Caveat]:
    """How outputs with equal values still differ. `flat` is for a runtime that returns a list of packed arrays."""
    got = flattened(captured.output, like=eager.output) if flat else captured.output
    for path, expected in _tensors(eager.output).items():
        other = got.get(path)
        if not isinstance(other, torch.Tensor) or (other.shape, other.dtype) != (expected.shape, expected.dtype):
            continue
        ours, theirs = eager.strides.get(path), captured.strides.get(path)
        if ours and theirs and not flat and not lie_alike(tuple(expected.shape), ours, theirs):
            yield Caveat("strides", f"{path} has strides {list(theirs)}, where eager has {list(ours)}")
        if expected.is_floating_point() and expected.element_size() > 1 and not identical(expected, other):
            flipped = (expected == 0) & (other == 0) & (expected.signbit() != other.signbit())
            if flipped.any():
                zero = other[flipped][0].item()
                yield Caveat("signed_zero", f"{path} has {zero}, where eager has {-zero}")


def of_dropped_effects(reference: Run, run: Run) -> Iterator[Caveat]:
    """Only what eager goes on changing from call to call: a cache for a shape, or a flag that is set once, is not."""
    trials = list(reference)
    for earlier, trial in zip(trials, trials[1:]):
        if {earlier.promise, trial.promise} != {Promise.SAME_SHAPES} or trial not in run:
            continue
        eager, captured = reference[trial].effects, run[trial].effects
        if eager and captured and (dropped := eager.paths - captured.paths):
            path = min(dropped, key=lambda path: (len(path), path))
            yield Caveat("side_effects", f"eager changes {path} as it runs, and the captured program does not")
            return


def of_eagers_outputs(reference: Run) -> Iterator[Caveat]:
    example, *later = reference.values()
    outputs = {path: item for path, item in _tensors(example.output).items() if item.numel()}
    own = [seen for trial, seen in reference.items() if trial.origin is not Origin.GENERATED]
    blank = [path for path in outputs if all(is_all_nan(seen.output.get(path)) for seen in own)]
    if blank and len(blank) < len(outputs):
        yield Caveat("nan_output", f"eager's {blank[0]} is all NaN, so agreeing with it says nothing")
    given = _tensors(example.arguments)
    varied = {
        path for seen in later for path, item in given.items() if _has_other_values(item, seen.arguments.get(path))
    }
    constant = [
        path
        for path, item in outputs.items()
        if varied and path not in blank and not any(any(mismatches({path: item}, seen.output)) for seen in later)
    ]
    # One output among others may well follow an argument that no call varies, such as a mask.
    if len(constant) < len(outputs):
        constant = [path for path in constant if outputs[path].is_floating_point() and len(varied) == len(given)]
    if constant:
        text = f"eager's {constant[0]} is the same for every input that was tried, so agreeing with it says little"
        yield Caveat("constant_output", text)


def _has_other_values(tensor: Any, other: Any) -> bool:
    return isinstance(other, torch.Tensor) and not identical(tensor, other)


def _tensors(values: Snapshot) -> Snapshot:
    return {path: item for path, item in values.items() if isinstance(item, torch.Tensor)}
