"""Makes one call, and records all that it returned and did."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import devices
from ..contract import Failure, Stage
from ..failures import describe_error
from ..models.seeds import drawn_since, generator_states, seed_all
from ..models.subject import Call
from ..models.tensors import call_tensors, children, is_dense, step, tensors_in
from .numbers import identical
from .patience import cpu_time_limit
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
    _last_state: Snapshot = field(default_factory=dict)

    def observe(
        self, call: Call, seed: int, shifted: Collection[str] = (), shift: int = 0, seconds: float = 0
    ) -> Observation:
        if self.input_gradients:
            require_gradients(call)
        try:
            seed_all(seed, shifted, shift)
            generators = generator_states()
            with torch.set_grad_enabled(self.train), cpu_time_limit(seconds) if seconds else contextlib.nullcontext():
                result = self.function(*call.args, **call.kwargs)
                devices.synchronize()
                output = take(result, "output")
                gradients = self._gradients(result, call) if self.train else {}
        except BaseException as error:
            return Observation(error=error)
        arguments = {**take(call.args, "args"), **take(call.kwargs, "kwargs")}
        drew = drawn_since(generators)
        return Observation(
            output, arguments, self._state(), gradients, drew=drew, handed_back=_handed_back(call, result)
        )

    def _state(self) -> Snapshot:
        table: Snapshot = {}
        for name, item in self.state().items():
            if name in self.written:
                table.update(take(item, f"parameter {name}"))
            elif not isinstance(item, torch.nn.Parameter):
                table.update(take(item, f"buffer {name}"))
        for path, item in table.items():
            # One copy of a large constant buffer serves every call.
            earlier = self._last_state.get(path)
            if isinstance(item, torch.Tensor) and isinstance(earlier, torch.Tensor) and identical(item, earlier):
                table[path] = earlier
        self._last_state = table
        return table

    def _gradients(self, result: Any, call: Call) -> Snapshot:
        found = {**self.state(), **call_tensors(call)}
        sources = {name: item for name, item in found.items() if _is_source(item)}
        outputs = [item for item in tensors_in(result).values() if _is_real(item) and item.requires_grad]
        for source in sources.values():
            source.grad = None
        if outputs:
            sum(_weighted_sum(item) for item in outputs).backward()  # type: ignore[union-attr]
        table: Snapshot = {}
        for name, source in sources.items():
            # Compilers give zeros where eager gives None.
            zeros = source.grad is None and is_dense(source)
            table.update(take(torch.zeros_like(source) if zeros else source.grad, f"grad {name}"))
        for source in sources.values():
            source.grad = None
        return table


def _is_real(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and type(item).__name__ != "FakeTensor"


def _is_source(item: Any) -> bool:
    return _is_real(item) and bool(item.requires_grad and item.is_leaf)


def _weighted_sum(output: Any) -> Any:
    """A plain sum would have no gradient through a softmax or a normalisation."""
    values = output.values() if output.is_nested else output.to_dense()
    values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    generator = torch.Generator().manual_seed(values.numel())
    # Eighths are exact in every dtype.
    weights = torch.randint(-8, 8, values.shape, generator=generator, device="cpu") * 2 + 1
    return (values * (weights.to(values.device, values.dtype) / 8)).sum().double()


def require_gradients(call: Call) -> None:
    for tensor in call_tensors(call).values():
        if is_dense(tensor) and tensor.is_floating_point() and tensor.is_leaf:
            tensor.requires_grad_()


def _handed_back(call: Call, result: Any) -> tuple[str, ...]:
    if isinstance(result, torch.fx.Proxy):
        return ()
    returned = {id(result), *(id(item) for _, item in children(result) or ())}
    arguments = {f"args[{index}]": item for index, item in enumerate(call.args)}
    arguments.update({f"kwargs{step(key)}": item for key, item in call.kwargs.items()})
    return tuple(path for path, item in arguments.items() if id(item) in returned and children(item) is not None)
