"""How a twin differs from the first one, to learn which of eager's values are open to chance or to rounding."""

from __future__ import annotations

import contextlib
import ctypes
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch

from ..contract.backends import NUMPY, TORCH
from ..judge.rounding import Disturbed, Widened
from .runs import Role, Run

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
# Each use seems to take this much longer, as it does when it compiles.
_DELAY = 7.77
_M_PERTURB = -6


class Variation:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._uses = 0
        if run.role is Role.LATE:
            for name in _CLOCKS:
                setattr(time, name, self._late(getattr(time, name), _DELAY))
                setattr(time, f"{name}_ns", self._late(getattr(time, f"{name}_ns"), int(_DELAY * 1e9)))
            vars(timeit).update(default_timer=time.perf_counter)
            # Forks of one process find the same rubbish in `torch.empty`, unless glibc is told to put other there.
            getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)(_M_PERTURB, 0xBB)

    def _late(self, clock: Callable[[], Any], delay: Any) -> Callable[[], Any]:
        return lambda: clock() + self._uses * delay

    def prepare(self, redraws: frozenset[str]) -> None:
        self._uses += 1
        if self._run.role is Role.RESEEDED:
            seed = 1000 * self._run.variation + self._uses
            if TORCH in redraws:
                torch.manual_seed(seed)
            if NUMPY in redraws and "numpy.random" in sys.modules:
                sys.modules["numpy.random"].seed(seed)

    def around(self) -> contextlib.AbstractContextManager[Any]:
        mode: Any = contextlib.nullcontext()
        if self._run.role is Role.DISTURBED:
            mode = Disturbed(1000 * self._run.variation + self._uses)
        elif self._run.role is Role.WIDENED:
            mode = Widened()
        return mode  # type: ignore[no-any-return]
