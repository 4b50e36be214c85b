"""Times a captured program against eager, in a process of its own, once another has shown that the two agree."""

from __future__ import annotations

import contextlib
import gc
import re
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from . import devices, locations, shortages
from .backends import strategy_of
from .backends.base import Task
from .contract import CellRequest, Device, Outcome, Progress, Scenario, Stage, Timed, Verdict
from .failures import describe_error, headline
from .judge.compare import mismatches
from .judge.gradients import differentiable
from .judge.snapshot import Snapshot, take
from .judge.true_eager import Uncompiled
from .models.copies import Copies, Copy, return_freed_memory
from .models.seeds import seed_all
from .models.subject import Call
from .models.tensors import clone_call, tensors_in
from .record import Record

# TorchScript profiles its first calls, and optimises after them.
_WARM_UPS = 3
_LEAST_ROUNDS, _MOST_ROUNDS = 7, 40
_SECONDS = 3.0
_TURN_SECONDS = 0.02
_MOST_CALLS_IN_A_TURN = 200
_LARGEST_BUILT_TWICE = 1 << 30


def measure(request: CellRequest, progress: Progress) -> Outcome:
    locations.set_folder(request.folder)
    shortages.set_memory_limit(request.memory_limit_bytes)
    record = Record(progress)
    try:
        return Outcome(Verdict.PASS, "measured", timed=_measure(request, record))
    except (Exception, SystemExit) as error:
        return Outcome(Verdict.FAIL, headline(describe_error(error, record.stage)))


class _Runner:
    """Makes the example's call as a user would, with none of the judge's watching."""

    def __init__(self, function: Callable[..., Any], made: Copy, request: CellRequest, is_eager: bool) -> None:
        self.function, self.call = function, made.plan.spare
        # For a model that writes to its arguments, as a cache would grow with each call.
        self.copies_arguments = True
        self.output_dtypes: set[Any] = set()
        self._train = request.scenario is Scenario.TRAIN
        self._weights = [item for item in made.tensors() if item.requires_grad and item.is_leaf] if self._train else []
        self._mode = Uncompiled() if is_eager else contextlib.nullcontext()

    def seconds(self, calls: int = 1) -> float:
        """The median."""
        with self._mode, torch.set_grad_enabled(self._train):
            return statistics.median([self._once() for _ in range(calls)])

    def writes_to_arguments(self) -> bool:
        before = _values_of(self.call)
        call = clone_call(self.call)
        devices.synchronize()
        with self._mode, torch.set_grad_enabled(self._train):
            self.output_dtypes = {item.dtype for item in tensors_in(self.function(*call.args, **call.kwargs)).values()}
        return any(mismatches(before, _values_of(call)))

    def _once(self) -> float:
        call = clone_call(self.call) if self.copies_arguments else self.call
        for weight in self._weights:
            weight.grad = None
        devices.synchronize()
        started = time.perf_counter()
        result = self.function(*call.args, **call.kwargs)
        if self._train:
            outputs = list(differentiable(result).values())
            torch.autograd.backward(outputs, [torch.ones_like(item) for item in outputs])
        devices.synchronize()
        return time.perf_counter() - started


def _values_of(call: Call) -> Snapshot:
    return take((call.args, call.kwargs), "call")


def _measure(request: CellRequest, record: Record) -> Timed:
    strategy, device = strategy_of(request.backend), request.device
    strategy.require(device)
    devices.prepare(device)
    copies = Copies(request, strategy.adapt)
    copies.as_eager = Uncompiled()
    made, eager = _copies_for_both(copies, record)
    plan, way = made.plan, copies.generation.way if copies.generation else None
    task = Task(made.model, plan.example, device, plan.symbolic, calls=len(plan.calls), our_time=record.our_time)
    task.to_come, task.output_dtypes, task.generation = list(plan.calls.values()), eager.output_dtypes, way

    with _peak(device) as capture_peak:
        seed_all(0)
        record(Stage.CAPTURE)
        with torch.set_grad_enabled(request.scenario is Scenario.TRAIN):
            program = strategy.capture(task)
        devices.synchronize()
        record(Stage.JUDGE)
    capture = record.timings()[Stage.CAPTURE.value]
    captured = _Runner(program.run if way else program.bare, made, request, is_eager=False)
    captured.copies_arguments = eager.copies_arguments
    with _peak(device) as first_peak:
        program.before_call(captured.call)
        record(Stage.RUN)
        ours = record.timings()[Stage.JUDGE.value]
        # Less the time in which we read its graph.
        first = captured.seconds() - (record.timings()[Stage.JUDGE.value] - ours)
    program.before_call(captured.call)
    slowest = max(runner.seconds(_WARM_UPS) for runner in (eager, captured))
    compiles = program.compiles
    rounds = _alternate(captured, eager, max(1, min(int(_TURN_SECONDS / slowest), _MOST_CALLS_IN_A_TURN)))
    with _peak(device) as eager_peak:
        eager.seconds()
    with _peak(device) as peak:
        captured.seconds()
    if strategy.traits.just_in_time:
        capture += max(first - statistics.median(rounds[0]), 0.0)
        capture_peak += first_peak
    elif strategy.traits.flat_outputs:
        # A runtime of its own keeps what its first call took, so a later one seems to take nothing.
        peak += first_peak
    peaks = (max(each, default=None) for each in (capture_peak, peak, eager_peak))
    return Timed(capture, first, *rounds, torch.get_num_threads(), program.compiles > compiles, *peaks)


def _copies_for_both(copies: Copies, record: Record) -> tuple[Copy, _Runner]:
    """The backend's copy, and eager on another, as a capture may leave its own tensors in the one that it is given."""

    def ready(made: Copy) -> _Runner:
        record(Stage.EAGER)
        eager = _Runner(made.function, made, copies.request, is_eager=True)
        eager.copies_arguments = eager.writes_to_arguments()
        return eager

    record(Stage.LOAD)
    made = first = copies.fresh()
    if copies.model_bytes <= _LARGEST_BUILT_TWICE:
        made = copies.fresh()
        # A script that defines an operator has now redefined it for the first.
        with contextlib.suppress(Exception):
            return made, ready(first)
    return made, ready(made)


def _alternate(first: _Runner, second: _Runner, calls: int) -> tuple[list[float], list[float]]:
    """Each round gives both a turn, in the other order than the last, so that what the machine does falls on both."""
    found: dict[_Runner, list[float]] = {first: [], second: []}
    deadline = time.perf_counter() + _SECONDS
    for number in range(_MOST_ROUNDS):
        if number >= _LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        for runner in (second, first) if number % 2 else (first, second):
            found[runner].append(runner.seconds(calls))
    return found[first], found[second]


@contextlib.contextmanager
def _peak(device: Device) -> Iterator[list[int]]:
    """Afterwards the list holds the most memory that the block added, if this machine can tell."""
    found: list[int] = []
    gc.collect()
    if device is Device.CUDA:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        yield found
        found.append(torch.cuda.max_memory_allocated() - before)
        return
    return_freed_memory()
    try:
        Path("/proc/self/clear_refs").write_text("5")
        before = _high_water_mark()
    except OSError:
        yield found
    else:
        yield found
        found.append(max(_high_water_mark() - before, 0))


def _high_water_mark() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
