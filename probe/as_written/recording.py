"""Records one use of a program or one backward pass, and lets a guided twin go on from the real run's values."""

from __future__ import annotations

import contextlib
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ..contract.backends import NUMPY, TORCH
from ..judge.gradients import condensed
from ..judge.memory import plain_tensors
from ..judge.snapshot import Snapshot, is_blank, take
from ..models.seeds import drawn_since, generator_states
from ..models.tensors import step, tensors_in
from .events import Event
from .variables import marks

# With more than this in reach, large tensors are kept as sums of their rows and columns, and no twin can follow them.
_MOST_BYTES_KEPT_WHOLE = 256 << 20
Variables = Callable[[], dict[str, Any]]


@contextlib.contextmanager
def unnoticed() -> Iterator[None]:
    """Our own torch calls must not show in the script's modes, nor be changed by them."""
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with torch.autocast("cpu", enabled=False), torch._C._DisableFuncTorch():
            yield


class Recording:
    def __init__(self, event: Event, variables: Variables, guide: Event | None) -> None:
        self._event, self._variables, self._guide = event, variables, guide
        found = variables()
        tensors = {path: item for path, item in found.items() if isinstance(item, torch.Tensor)}
        distinct = {id(item): item for item in tensors.values()}.values()
        self._is_large = sum(item.numel() * item.element_size() for item in distinct) > _MOST_BYTES_KEPT_WHOLE
        self._was = {path: self._kept(item, path) for path, item in tensors.items()} if guide else {}
        event.before = marks(found)
        event.on_gpu = any(item.is_cuda for item in distinct)
        self._generators = generator_states()

    def _kept(self, item: Any, path: str) -> Snapshot:
        is_large = self._is_large and isinstance(item, torch.Tensor) and item.is_floating_point()
        # Under a path that `take` has no rules for.
        return {path + key: part for key, part in take(condensed(item.detach()) if is_large else item, "").items()}

    def close(self, result: Any, earlier: dict[str, Any]) -> Any:
        """Gives the result that the script is to go on with."""
        event, found = self._event, self._variables()
        seen = event.seen
        # Under its usual path, an iterator would be used up.
        seen.output = {f"output{key}": item for key, item in take(result, "").items()}
        seen.drew = drawn_since(self._generators)
        outputs = tensors_in(result, "output")
        seen.differentiable = {
            path: item.grad_fn is not None and not item._is_view()
            for path, item in outputs.items()
            if item.requires_grad
        }
        seen.note_memory(result, {**plain_tensors(found), **earlier})
        event.on_gpu |= any(item.is_cuda for item in outputs.values())
        for path, mark in marks(found).items():
            if path not in event.before or type(mark) is not type(event.before[path]) or mark != event.before[path]:
                event.changed[path] = self._kept(found[path], path)
        event.generators = _generators()
        return self._follow(self._guide, result, found) if self._guide and not self._guide.failure else result

    def _follow(self, guide: Event, result: Any, found: dict[str, Any]) -> Any:
        event = self._event
        one_sided = event.changed.keys() ^ guide.changed.keys()
        event.was = {path: self._was[path] for path in one_sided if path in self._was}
        event.astray = self._is_large and bool(event.changed)
        for path, values in guide.changed.items():
            _overwrite(found.get(path), values.get(path))
        _set_generators(guide.generators)
        followed = _with_values(result, "output", guide.seen.output)
        now = {f"output{key}": item for key, item in take(followed, "").items()}
        event.astray |= not all(_is_same(item, guide.seen.output.get(path)) for path, item in now.items())
        return followed


def _is_same(mine: Any, theirs: Any) -> bool:
    if isinstance(mine, torch.Tensor) and isinstance(theirs, torch.Tensor):
        return mine.shape == theirs.shape and bool(((mine == theirs) | (mine != mine)).all())
    return not isinstance(mine, torch.Tensor) and (is_blank(mine) or bool(mine == theirs))


def _with_values(value: Any, path: str, values: Snapshot) -> Any:
    if type(value) is float and type(values.get(path)) is float:
        return values[path]
    if type(value) in (tuple, list) and any(type(item) is float for item in value):
        return type(value)(_with_values(item, path + step(index), values) for index, item in enumerate(value))
    if type(value) is dict and any(type(item) is float for item in value.values()):
        return {key: _with_values(item, path + step(key), values) for key, item in value.items()}
    for where, tensor in {**tensors_in(value, path), **_arrays_in(value, path)}.items():
        _overwrite(tensor, values.get(where))
    return value


def _arrays_in(value: Any, path: str) -> dict[str, Any]:
    items = {path + step(index): item for index, item in enumerate(value)} if type(value) is list else {path: value}
    arrays = {where: item for where, item in items.items() if type(item).__name__ == "ndarray"}
    return {where: torch.from_numpy(item) for where, item in arrays.items() if item.dtype.kind in "bifc"}


def _overwrite(tensor: Any, values: Any) -> None:
    if isinstance(tensor, torch.Tensor) and isinstance(values, torch.Tensor) and tensor.shape == values.shape:
        # Through `.data`, which autograd does not count as a write. An expanded tensor refuses it.
        with contextlib.suppress(RuntimeError), torch.inference_mode(tensor.is_inference()):
            tensor.data.copy_(values)


def _generators() -> dict[str, Any]:
    states = {TORCH: torch.get_rng_state(), "python": random.getstate()}
    if torch.cuda.is_initialized():
        states["cuda"] = torch.cuda.get_rng_state()
    if "numpy.random" in sys.modules:
        states[NUMPY] = sys.modules["numpy.random"].get_state()
    return states


def _set_generators(states: dict[str, Any]) -> None:
    setters = {TORCH: torch.set_rng_state, "python": random.setstate, "cuda": torch.cuda.set_rng_state}
    if "numpy.random" in sys.modules:
        setters[NUMPY] = sys.modules["numpy.random"].set_state
    for name in states.keys() & setters.keys():
        setters[name](states[name])
