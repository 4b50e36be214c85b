"""Calls a saved program, and tells a real difference from its reference apart from rounding and chance."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

import torch

from ..contract import Device, Mismatch
from ..contract.backends import Format
from ..judge.compare import mismatches
from ..judge.observe import Observer
from ..judge.rounding import Disturbed
from ..judge.snapshot import Snapshot
from ..models.tensors import Converter, clone_call
from ..shortages import raise_if_shortage
from .examples import Example, values_of
from .loaders import Loaded

_DISTURBED_RUNS = 2
# Where rounding cannot be measured, a difference of up to so many times the tolerance is left open in half precision.
_OPEN_IN_HALF = 32


class Replay:
    """A program may have state, so each further opinion loads it again, and makes all the calls so far."""

    def __init__(self, kind: Format, load: Callable[[], Loaded], device: Device) -> None:
        self._kind, self._load, self._device = kind, load, device
        self._made: list[Example] = []
        self._drew = False
        self.outputs: list[Snapshot] = []

    def call(self, loaded: Loaded, example: Example) -> Snapshot:
        self._made.append(example)
        self.outputs.append(self._output(loaded, example))
        return self.outputs[-1]

    def repeats(self) -> bool:
        return not self._drew and not _differences(self.outputs[-1], self._again(), [])

    def difference(self, example: Example) -> Mismatch | str | None:
        """Of the latest call. A text says why it cannot be told."""
        expected, got = example.expected or {}, self.outputs[-1]
        witnesses = [example.accepted or {}]
        found = _differences(expected, got, witnesses)
        if not found or found.kind not in ("values", "shape"):
            return found
        if not self.repeats():
            return f"{found.path} differs, and depends on random numbers"
        errors = [_moved(expected, got, other) for seed in range(_DISTURBED_RUNS) if (other := self._disturbed(seed))]
        found = _differences(expected, got, [*witnesses, *errors])
        item: Any = expected.get(found.path) if found else None
        if found and torch.is_tensor(item) and item.is_floating_point() and item.element_size() == 2:
            is_unmeasured = not any(_differences(expected, each, []) for each in errors)
            if is_unmeasured and found.error and found.allowed and found.error <= _OPEN_IN_HALF * found.allowed:
                return f"{found.path} is off by {found.error:.3g}, which rounding in half precision may explain"
        return found

    def _output(self, loaded: Loaded, example: Example, change: Callable[[Any], Any] = lambda item: item) -> Snapshot:
        call = Converter(lambda item: change(item.to(self._device.value))).call(clone_call(example.call))
        seen = Observer(loaded.run).observe(call, example.seed)
        if seen.error:
            raise seen.error
        self._drew |= bool(seen.drew)
        values, expected = values_of(seen.output), example.expected
        return values if expected is None or len(expected) != len(values) else values_of(seen.output, expected)

    def _again(self, change: Callable[[Any], Any] = lambda item: item, around: Any = None) -> Snapshot:
        loaded = self._load()
        if around:
            program = loaded.run

            def run(*args: Any, **kwargs: Any) -> Any:
                with around:
                    return program(*args, **kwargs)

            loaded.run = run
        return [self._output(loaded, example, change) for example in self._made][-1]

    def _disturbed(self, seed: int) -> Snapshot | None:
        """With other last bits: in each operator where we can reach them, and else in the inputs."""
        generator = torch.Generator().manual_seed(seed)

        def nudged(tensor: Any) -> Any:
            if not tensor.is_floating_point():
                return tensor
            noise = torch.randint(-1, 2, tensor.shape, generator=generator).to(tensor.device)
            # A whole number is more likely a mask or an index than a measurement.
            moved = (tensor.double() * (1 + noise.double() * torch.finfo(tensor.dtype).eps)).to(tensor.dtype)
            return tensor.where(tensor == tensor.round(), moved)

        try:
            return self._again(nudged) if self._kind.runs_from_its_file else self._again(around=Disturbed(seed))
        except Exception as error:
            raise_if_shortage(error)
            return None


def _differences(expected: Snapshot, got: Snapshot, witnesses: list[Snapshot]) -> Mismatch | None:
    if expected.keys() != got.keys():
        return Mismatch("output", "structure", f"{len(expected)} values", f"{len(got)} values")
    return next(mismatches(expected, got, witnesses), None)


def _moved(expected: Snapshot, got: Snapshot, disturbed: Snapshot) -> Snapshot:
    """The expected values, each moved as far as rounding moves the program's own."""
    moved = {}
    for name, item in expected.items():
        ours, other = got[name], disturbed.get(name, got[name])
        if all(isinstance(each, torch.Tensor) and each.shape == item.shape for each in (item, ours, other)):
            with contextlib.suppress(RuntimeError):
                is_exact = not (item.is_floating_point() or item.is_complex())
                flipped = item.logical_not() if item.dtype == torch.bool else item + 1
                moved[name] = item.where(ours == other, flipped if is_exact else item + (other - ours))
    return moved


def assertion(example: Example, found: Mismatch) -> list[str]:
    """Lines that raise while the difference is there. They see `outputs`."""
    expected = example.expected or {}
    lines = [
        "import torch",
        "flat = [item for item in torch.utils._pytree.tree_flatten(outputs)[0] if item is not None]",
    ]
    if found.path not in expected:
        return [*lines, f"assert len(flat) == {len(expected)}, len(flat)"]
    lines.append(f"got = torch.as_tensor(flat[{list(expected).index(found.path)}])")
    item = torch.as_tensor(expected[found.path])
    if found.kind != "values":
        return [*lines, f"assert (list(got.shape), got.dtype) == ({list(item.shape)}, {item.dtype}), got"]
    place = re.search(r" at \[([\d, ]+)\]", found.captured)
    index = tuple(map(int, place[1].split(","))) if place else ()
    wanted = f"complex({str(item[index].item())!r})" if item.dtype != torch.bool else item[index].item()
    close = f"cmath.isclose(value, wanted, rel_tol=0, abs_tol={found.allowed or 0:.3g})"
    return [
        *lines,
        "import cmath",
        f"value, wanted = got[{index}].item(), {wanted}",
        f'assert {close} or (cmath.isnan(value) and cmath.isnan(wanted)), f"{{value}}, and not {{wanted}}"',
    ]
