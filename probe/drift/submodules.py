"""Finds the first submodule that gives other numbers for equal inputs.

The first side notes what goes into each submodule and what comes out. On the second, each one's output is compared and
then replaced with the first side's, so that neither a fault nor rounding reaches the next.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..contract import Mismatch
from ..judge.compare import mismatches
from ..judge.reference import Eager
from ..models.copies import Copy
from ..models.signatures import named_arguments
from ..models.subject import Call
from ..models.tensors import is_dense, step
from ..models.trials import Trial
from .places import outermost, places, within

Tensors = dict[str, Any]
# A submodule's path, and the number of its call.
Visit = tuple[str, int]
# By "in" or "out", the class and the visit. A part of another class may have taken over a step of its caller's.
Passages = dict[tuple[str, str, Visit], Tensors]

_MOST_BYTES = 256 << 20
# A difference this many times the tolerance is no rounding.
_CLEAR = 10


@dataclass
class Culprit:
    # Empty for the model itself.
    path: str
    class_name: str
    mismatch: Mismatch
    # The part that it gives other inputs, if that is how it shows.
    feeds: str = ""


class _Watch:
    """Follows the calls of a model and of its submodules."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._trials = iter(trials)
        self.trial = trials[0]
        self.classes: dict[str, str] = {}
        self.stack: list[Visit] = []
        self._counts: Counter[str] = Counter()

    def enter(self, inputs: Tensors) -> None:
        raise NotImplementedError

    def leave(self, output: Any) -> Any:
        raise NotImplementedError

    def key(self, way: str) -> tuple[str, str, Visit]:
        visit = self.stack[-1]
        return way, visit[0] and self.classes[visit[0]], visit

    @contextlib.contextmanager
    def on(self, made: Copy) -> Iterator[None]:
        model = made.function
        self.classes[""] = getattr(made.model, "__name__", type(made.model).__name__)

        def call(*args: Any, **kwargs: Any) -> Any:
            self.trial, self.stack, self._counts = next(self._trials), [("", 0)], Counter()
            return self.leave(model(*args, **kwargs))

        made.caller = call
        for root, outer in outermost(places(made)).items():
            for name, module in outer.named_modules():
                if (path := within(root, name)) and not isinstance(module, torch.jit.ScriptModule):
                    self.classes[path] = type(module).__name__
                    module.register_forward_pre_hook(functools.partial(self._before, path), with_kwargs=True)
                    module.register_forward_hook(functools.partial(self._after, path))
        yield

    def _before(self, path: str, module: Any, args: Any, kwargs: Any) -> None:
        self.stack.append((path, self._counts[path]))
        self._counts[path] += 1
        self.enter(_tensors(named_arguments(module, Call(args, kwargs)), "input"))

    def _after(self, path: str, module: Any, args: Any, output: Any) -> Any:
        # The model may have caught an error of a part below.
        while self.stack[-1][0] != path:
            self.stack.pop()
        output = self.leave(output)
        self.stack.pop()
        return output


class _Noting(_Watch):
    def __init__(self, trials: Sequence[Trial]) -> None:
        super().__init__(trials)
        self.passages: dict[Trial, Passages] = {}
        self._room = _MOST_BYTES

    def enter(self, inputs: Tensors) -> None:
        self._note("in", inputs)

    def leave(self, output: Any) -> Any:
        self._note("out", _tensors(output, "output"))
        return output

    def _note(self, way: str, tensors: Tensors) -> None:
        self._room -= sum(item.numel() * item.element_size() for item in tensors.values())
        if self._room > 0:
            copies = {path: item.detach().to("cpu", copy=True) for path, item in tensors.items()}
            self.passages.setdefault(self.trial, {})[self.key(way)] = copies


class _Comparing(_Watch):
    def __init__(self, trials: Sequence[Trial], passages: Passages, cleared: set[Visit] | None) -> None:
        """With nothing `cleared` yet, it only looks for the visits whose output agrees when no output is replaced."""
        super().__init__(trials)
        self.agreed: set[Visit] = set()
        self._cleared = cleared
        self.found: list[Culprit] = []
        self._last, self._passages = trials[-1], passages
        self._other_inputs: dict[Visit, Mismatch | None] = {}

    def enter(self, inputs: Tensors) -> None:
        noted = self._noted("in")
        # Another release may hand the same thing over in another form.
        alike = {path: item for path, item in inputs.items() if _is_like(noted.get(path), item)}
        self._other_inputs[self.stack[-1]] = _first_difference(noted, alike)

    def leave(self, output: Any) -> Any:
        noted, path = self._noted("out"), self.stack[-1][0]
        now = _tensors(output, "output")
        difference = _first_difference(noted, now)
        if self._cleared is None:
            self.agreed.update([self.stack[-1]] * (not difference and bool(noted) and noted.keys() <= now.keys()))
            return output
        # Inside a part that agrees as a whole, a step has only moved from one of its own parts to another.
        if not self._cleared.isdisjoint(self.stack[1:-1]):
            return output
        if difference:
            # Whoever was first given other inputs had them from its caller.
            fed = next((depth for depth, each in enumerate(self.stack) if self._other_inputs.get(each)), 0)
            if fed:
                caller, inputs = self.stack[fed - 1][0], self._other_inputs[self.stack[fed]]
                self.found.append(Culprit(caller, self.classes[caller], inputs or difference, self.stack[fed][0]))
            else:
                self.found.append(Culprit(path, self.classes[path], difference))

        def replaced(where: str, tensor: Any) -> Any:
            is_other = _is_like(noted.get(where), tensor) and not torch.equal(noted[where], tensor.cpu())
            return noted[where].to(tensor.device, copy=True) if is_other else tensor

        return _mapped(output, "output", replaced)

    def _noted(self, way: str) -> Tensors:
        return self._passages.get(self.key(way), {}) if self.trial == self._last else {}


def note_passages(eager: Eager, trials: Sequence[Trial]) -> dict[Trial, Passages]:
    """In a run of its own, since hooks turn some fast paths off."""
    watch = _Noting(trials)
    eager.variant(trials, watch.on)
    return watch.passages


def first_culprit(eager: Eager, trials: Sequence[Trial], passages: Passages) -> Culprit | None:
    """On the last of the calls. The others come first for the state that they leave."""
    untouched = _Comparing(trials, passages, None)
    eager.variant(trials, untouched.on)
    watch = _Comparing(trials, passages, untouched.agreed)
    eager.variant(trials, watch.on)
    enough = min(max(map(_size, watch.found), default=0.0), _CLEAR)
    return next((each for each in watch.found if _size(each) >= enough), None)


def is_whole(passages: Passages) -> bool:
    return ("out", "", ("", 0)) in passages


def _size(culprit: Culprit) -> float:
    error, allowed = culprit.mismatch.error, culprit.mismatch.allowed
    return error / allowed if error and allowed else math.inf


def _is_like(noted: Any, tensor: Any) -> bool:
    return noted is not None and (noted.shape, noted.dtype) == (tensor.shape, tensor.dtype)


def _first_difference(noted: Tensors, now: Tensors) -> Mismatch | None:
    return next(mismatches(noted, {path: item.detach().cpu() for path, item in now.items() if path in noted}), None)


def _tensors(value: Any, path: str) -> Tensors:
    found: Tensors = {}
    _mapped(value, path, lambda where, tensor: found.setdefault(where, tensor))
    return found


def _mapped(value: Any, path: str, change: Callable[[str, Any], Any]) -> Any:
    """Only plain containers are entered, and only what has changed is put back."""
    if type(value) is torch.Tensor and is_dense(value):
        return change(path, value)
    if type(value) in (tuple, list):
        items = [_mapped(item, path + step(index), change) for index, item in enumerate(value)]
        return value if all(new is old for new, old in zip(items, value)) else type(value)(items)
    for key, item in list(value.items()) if isinstance(value, MutableMapping) else ():
        if (new := _mapped(item, path + step(key), change)) is not item:
            value[key] = new
    return value
