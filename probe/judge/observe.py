"""Makes one call, and records all that it returned and did."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import devices
from ..contract import Failure, Stage
from ..failures import describe_error
from ..models.seeds import drawn_since, generator_states, seed_all
from ..models.subject import Call
from ..models.tensors import call_tensors, children, step, tensors_in
from ..shortages import raise_if_shortage
from .effects import Effects, marks_on
from .gradients import differentiable, gradients, require_gradients
from .memory import EARLIER, Sharing, plain_tensors, sharing
from .numbers import identical
from .snapshot import Snapshot, take
from .state import State


@dataclass
class Observation:
    output: Snapshot = field(default_factory=dict)
    # What the arguments hold after the call.
    arguments: Snapshot = field(default_factory=dict)
    state: Snapshot = field(default_factory=dict)
    gradients: Snapshot = field(default_factory=dict)
    error: BaseException | None = None
    failure: Failure | None = None
    # The generators that it drew from.
    drew: frozenset[str] = frozenset()
    # The paths of argument objects, such as a cache, that are also part of the output.
    handed_back: tuple[str, ...] = ()
    # The paths of the gradients that are None.
    no_gradient: frozenset[str] = frozenset()
    # The outputs that require a gradient, and whether each surely has one to give.
    differentiable: dict[str, bool] = field(default_factory=dict)
    strides: dict[str, tuple[int, ...]] = field(default_factory=dict)
    shared: Sharing = field(default_factory=dict)
    effects: Effects | None = None

    def note_memory(self, result: Any, others: dict[str, Any]) -> None:
        """What a snapshot loses. `others` are the arguments and the state, by their paths."""
        self.shared = sharing(result, others)
        self.strides = {path: item.stride() for path, item in plain_tensors(tensors_in(result, "output")).items()}

    @property
    def with_effects(self) -> Snapshot:
        return {**self.values, **(self.effects.after if self.effects else {})}

    @property
    def values(self) -> Snapshot:
        return {**self.output, **self.arguments, **self.state, **self.gradients}

    def settle(self, stage: Stage) -> None:
        """Turns the error into data, because its frames would keep a whole copy of the model alive."""
        if self.error:
            self.failure, self.error = describe_error(self.error, stage), None


@dataclass
class Observer:
    function: Callable[..., Any]
    state: State = dict
    # The parameters that `forward` writes to. Buffers are always recorded.
    written: Collection[str] = ()
    train: bool = False
    input_gradients: bool = False
    # From an earlier call or run: one copy of a large constant buffer serves them all.
    known_state: Snapshot = field(default_factory=dict)
    # Gives `python_state`, and puts the tensors that it meets in its argument.
    python: Callable[[dict[str, Any]], Snapshot] | None = None
    _python_now: Snapshot | None = None
    # They are kept, or the next call's could be given the same memory.
    _last_outputs: dict[str, Any] = field(default_factory=dict)

    def observe(
        self, call: Call, seed: int, shifted: Collection[str] = (), shift: int = 0, seconds: float = 0, loss: str = ""
    ) -> Observation:
        """`loss` is the path of the one output to take the loss from, if not from all."""
        if self.input_gradients:
            require_gradients(call)
        given = call_tensors(call)
        before, self._python_now = self._python_now or (self.python({}) if self.python else {}), None
        marks = marks_on(call)
        try:
            seed_all(seed, shifted, shift)
            generators = generator_states()
            with torch.set_grad_enabled(self.train), cpu_time_limit(seconds) if seconds else contextlib.nullcontext():
                result = self.function(*call.args, **call.kwargs)
                devices.synchronize()
                seen = Observation(take(result, "output"))
                outputs = differentiable(result)
                if self.train:
                    chosen = [item for path, item in outputs.items() if loss in ("", path)]
                    seen.gradients, seen.no_gradient = gradients(chosen, {**self.state(), **call_tensors(call)})
        except BaseException as error:
            raise_if_shortage(error)
            return Observation(error=error)
        seen.arguments = {**take(call.args, "args"), **take(call.kwargs, "kwargs")}
        seen.drew, seen.handed_back = drawn_since(generators), _handed_back(call, result)
        # Under no_grad, a view of a weight says that it requires a gradient, and has none to give.
        seen.differentiable = {path: self.train or _has_history(item) for path, item in outputs.items()}
        state = self.state()
        seen.state = self._snapshot_of(state)
        if self.python:
            held: dict[str, Any] = {}
            self._python_now = self.python(held)
            seen.effects = Effects({**before, **marks}, {**self._python_now, **marks_on(call, result)})
            state = {f"{_kind(item)} {name}": item for name, item in state.items()}
            seen.note_memory(result, {**call_tensors(call), **given, **state, **held, **self._last_outputs})
            self._last_outputs = plain_tensors(tensors_in(result, EARLIER))
        return seen

    def _snapshot_of(self, state: dict[str, Any]) -> Snapshot:
        table: Snapshot = {}
        for name, item in state.items():
            if name in self.written or not isinstance(item, torch.nn.Parameter):
                kind = "parameter" if name in self.written else "buffer"
                for path, now in take(item, f"{kind} {name}").items():
                    known = self.known_state.get(path)
                    same = isinstance(now, torch.Tensor) and isinstance(known, torch.Tensor) and identical(now, known)
                    table[path] = known if same else now
        self.known_state = table
        return table


def _kind(tensor: Any) -> str:
    return "parameter" if isinstance(tensor, torch.nn.Parameter) else "buffer"


def _has_history(output: Any) -> bool:
    return not output._is_view() and output.grad_fn is not None


def _handed_back(call: Call, result: Any) -> tuple[str, ...]:
    if isinstance(result, torch.fx.Proxy):
        return ()
    returned = {id(result), *(id(item) for _, item in children(result) or ())}
    arguments = {f"args[{index}]": item for index, item in enumerate(call.args)}
    arguments.update({f"kwargs{step(key)}": item for key, item in call.kwargs.items()})
    return tuple(path for path, item in arguments.items() if id(item) in returned and children(item) is not None)


class GaveUp(BaseException):
    """Not an Exception, so that the model's own handlers let it through."""


@contextlib.contextmanager
def cpu_time_limit(seconds: float) -> Iterator[None]:
    """For eager on an input that we made up: a loop may run until its values converge."""

    def give_up(*_: Any) -> None:
        raise GaveUp("it takes far longer than the example")

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
