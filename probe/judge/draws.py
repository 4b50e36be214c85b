"""Tells a program that draws eager's random numbers and goes wrong from one that only draws others."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from fractions import Fraction
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ..contract import Stage
from ..models.copies import Copies, Copy
from ..models.trials import Trial
from .reference import Eager

# Beyond this, a loop is taken to be waiting for a draw that is not going to come.
_MOST_DRAWS = 20_000
_READS = ("dynamic_output_shape", "data_dependent_output")


class PinnedDraws:
    """Starts each draw of a call from the same state, so that their order and number no longer matter.

    It sits in the dispatcher, where it meets eager's draws and those of generated code alike.
    """

    def __init__(self) -> None:
        # Set it as the cell announces it.
        self.stage = Stage.SETUP
        # The kinds of draw that eager and the program made, by the call's seed.
        self._eagers: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._programs: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._count = 0
        self._is_building = False

    @staticmethod
    def is_possible() -> bool:
        return hasattr(type(torch.ops.aten.uniform_.default), "redispatch")

    @property
    def were_alike(self) -> bool:
        """Whether the program drew as eager does: with the same operators, arguments and layouts."""
        alike = [_shares(kinds) == _shares(self._eagers[seed]) for seed, kinds in self._programs.items()]
        return self._count <= _MOST_DRAWS and bool(alike) and all(alike)

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        library, fresh = torch.library.Library("aten", "IMPL"), Copies.fresh

        def building(copies: Copies, **options: Any) -> Any:
            """The model and its inputs stay what they are in any other cell."""
            with mock.patch.object(self, "_is_building", True):
                return fresh(copies, **options)

        for operator in _samplers():
            library.impl(operator, functools.partial(self._draw, operator), "BackendSelect", with_keyset=True)
        try:
            with mock.patch.object(Copies, "fresh", building):
                yield
        finally:
            library._destroy()

    def _draw(self, operator: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
        below = keys.remove(torch._C.DispatchKey.BackendSelect)
        is_real = not any(isinstance(item, torch.Tensor) and item.is_meta for item in args)
        is_real = is_real and not keys.has(torch._C.DispatchKey.Meta)
        side = {Stage.EAGER: self._eagers, Stage.CAPTURE: self._programs, Stage.RUN: self._programs}.get(self.stage)
        if self._is_building or side is None or not is_real or self._count > _MOST_DRAWS:
            return operator.redispatch(below, *args, **kwargs)
        if any(isinstance(item, torch.Generator) for item in [*args, *kwargs.values()]):
            # In eager it may be the judge's, which disturbs the rounding. The model's own cannot be pinned.
            if side is self._programs:
                side[torch.initial_seed()]["from a generator of its own"] += 1
            return operator.redispatch(below, *args, **kwargs)
        self._count = count = self._count + 1
        with _rewinding() as moved:
            result = operator.redispatch(below, *args, **kwargs)
            # Only the innermost: eager and a program reach one sampler through different operators.
            if moved() and self._count == count:
                named = sorted((name, _outline(item)) for name, item in kwargs.items())
                # Dropout's mask is of floats in eager and of bools in a program, and the same in both.
                kind = repr((operator, [*map(_outline, args)], named))
                is_mask = operator is torch.ops.aten.bernoulli_.float
                side[torch.initial_seed()][kind.replace(str(args[0].dtype), "") if is_mask else kind] += 1
        return result


def _shares(kinds: Counter[str]) -> dict[str, Fraction]:
    """Eager makes each call several times."""
    return {kind: Fraction(count, sum(kinds.values())) for kind, count in kinds.items()}


@contextlib.contextmanager
def _rewinding() -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether a generator has moved."""
    generators = [
        torch.default_generator,
        *(torch.cuda.default_generators if torch.cuda.is_initialized() else ()),
    ]
    states = [(generator, generator.get_state()) for generator in generators]
    try:
        yield lambda: any(generator.get_state().tolist() != state.tolist() for generator, state in states)
    finally:
        for generator, state in states:
            generator.set_state(state)


def _outline(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.dtype, [(size, stride) for size, stride in zip(value.shape, value.stride()) if size != 1]
    return value


def _samplers() -> Iterator[Any]:
    """The operators that draw in a kernel of their own. The others call these."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for name in torch._C._dispatch_get_all_op_names():
        space, _, rest = name.partition("::")
        is_free = space == "aten" and not has_kernel(name, "BackendSelect")
        if is_free and (has_kernel(name, "CPU") or has_kernel(name, "CUDA")):
            base, _, overload = rest.partition(".")
            operator = getattr(getattr(torch.ops.aten, base, None), overload or "default", None)
            if torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ()):
                yield operator


def reads_values(eager: Eager, trials: Collection[Trial]) -> bool:
    """Whether a tensor's values reach Python or a size. If none does, no shape can depend on what torch draws."""
    found = []

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if any(tag.name in _READS for tag in getattr(operator, "tags", ())):
                found.append(str(operator))
            return operator(*args, **kwargs or {})

    class Functions(TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if getattr(function, "__name__", "") in ("tolist", "numpy", "__array__"):
                found.append(function.__name__)
            return function(*args, **kwargs or {})

    @contextlib.contextmanager
    def watching(made: Copy) -> Iterator[None]:
        observer = eager.observer

        def watched(model: Any, *rest: Any, **options: Any) -> Any:
            """The model's calls alone, as the judge reads values too."""

            def call(*args: Any, **kwargs: Any) -> Any:
                with Functions(), Operators():
                    return model(*args, **kwargs)

            return observer(call, *rest, **options)

        with mock.patch.object(eager, "observer", watched):
            yield

    run = eager.variant(trials, watching)
    return bool(found) or any(seen.failure for seen in run.values())
