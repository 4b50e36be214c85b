"""More eager runs, made only when a program's values differ, to learn whether eager's could have as well."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch

from ..contract import Check, CheckStatus
from ..contract.backends import TORCH
from ..failures import headline
from ..models.copies import Copies, Copy
from ..models.edge_inputs import VERY_LARGE, VERY_SMALL
from ..models.trials import Trial
from ..shortages import shortage_behind
from .compare import mismatches
from .draws import reads_values
from .edge_calls import Undefined
from .effects import changed, lost_or_doubled
from .memory import newly_shared
from .reference import Eager, Run, resident_bytes
from .rounding import Disturbed, branches_on_dtype, in_fp64
from .snapshot import Snapshot

OTHER_DRAWS = "other random draws"
_DISTURBED_RUNS = 4
_RESEEDED_RUNS = 6
_FP64 = "fp64 reference"
_CLOCKS = [f"{name}{unit}" for name in ("time", "perf_counter", "monotonic", "process_time") for unit in ("", "_ns")]
_QUESTIONS = [
    ("torch.compiler", "is_compiling"),
    ("torch.compiler", "is_dynamo_compiling"),
    ("torch._dynamo.external_utils", "is_compiling"),
    ("torch._utils", "is_compiling"),
]


@dataclass
class Witnesses:
    runs: list[Run] = field(default_factory=list)
    # The paths whose values depend on draws that the backend may make in its own way.
    random_paths: set[str] = field(default_factory=set)
    # The kinds of mismatch that those draws can explain.
    random_kinds: set[str] = field(default_factory=lambda: {"values"})
    checks: list[Check] = field(default_factory=list)
    # The side effects that eager does not repeat, such as clocks. None until that is known, and none is judged.
    unsteady: set[str] | None = None
    # Those that the model's own code changes once it is told that it is being compiled.
    on_purpose: set[str] = field(default_factory=set)
    # The edge calls that have more than one right answer, and why.
    left_open: dict[Trial, str] = field(default_factory=dict)

    def of(self, trial: Trial) -> list[Snapshot]:
        return [run[trial].with_effects for run in self.runs if trial in run and not run[trial].failure]


def inquiries(
    eager: Eager, copies: Copies, reference: Run, redraws: Collection[str], found: Witnesses
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Named steps that each add to `found`, the most telling first. The caller stops once it is satisfied."""
    drawn = {source for seen in reference.values() for source in seen.drew}

    def reseed(shift: int) -> None:
        if shift == 1 and (drawn & set(redraws) != {TORCH} or reads_values(eager, reference)):
            found.random_kinds.add("shape")
        run = eager.variant(reference, shifted=drawn & set(redraws), shift=1000 * shift)
        for trial, seen in run.items():
            usual = reference[trial]
            # A draw that picks a branch may also pick the dtype, or whether the argument itself is returned.
            for item in [*mismatches(usual.with_effects, seen.with_effects), *newly_shared(usual.shared, seen.shared)]:
                found.random_paths.add(item.path)
                found.random_kinds.add(item.kind)

    def widen() -> None:
        # A generator of the model's own shows only in the operators that run.
        draws = disturb(0) or drawn
        obstacle = "fp64 would draw other random numbers" if draws else _no_room_for_fp64(copies)
        for widen_casts in () if obstacle else (False, True):
            widened = functools.partial(in_fp64, widen_casts=widen_casts)
            try:
                run = eager.variant(reference, widened)
            except Exception as error:
                # This copy alone is larger than the model, and there is another way to measure.
                if not (shortage := shortage_behind(error)):
                    raise
                obstacle = f"{shortage.what} in fp64"
                break
            if failure := next(iter(run.values())).failure:
                obstacle = f"the model does not run in fp64 ({headline(failure)})"
            elif branches_on_dtype(eager, reference, run, widened, found.of):
                obstacle = "the model takes other steps in fp64"
                break
            else:
                found.runs.append(run)
                found.checks.append(Check(_FP64, CheckStatus.NOTED, "eager's own error was measured against fp64"))
                return
        detail = f"{obstacle}; eager's own error was measured by disturbing its rounding instead"
        found.checks.append(Check(_FP64, CheckStatus.SKIPPED, detail))
        for trial in reference:
            if trial.edge and trial.edge.kind in (VERY_SMALL, VERY_LARGE):
                found.left_open.setdefault(trial, "without fp64, eager's own overflow or underflow cannot be told")

    def disturb(seed: int) -> bool:
        mode = Disturbed(seed)
        found.runs.append(eager.variant(reference, lambda _: mode))
        return mode.drew

    if drawn & set(redraws):
        for shift in range(1, _RESEEDED_RUNS + 1):
            yield OTHER_DRAWS, functools.partial(reseed, shift)
    yield _FP64, widen
    for seed in range(1, _DISTURBED_RUNS):
        yield "disturbed rounding", functools.partial(disturb, seed)


def excuse_edges(eager: Eager, reference: Run, found: Witnesses) -> None:
    """What the example leaves open as well is the model's own doing, and is measured as in any scenario."""
    watches: list[Undefined] = []

    def watched(made: Copy) -> contextlib.AbstractContextManager[None]:
        model = made.model

        def call(*args: Any, **kwargs: Any) -> Any:
            watches.append(Undefined())
            with watches[-1]:
                return model(*args, **kwargs)

        made.model = call
        return contextlib.nullcontext()

    for trial, watch in zip(eager.variant(reference, watched), watches):
        if trial.edge and (reasons := watch.reasons - watches[0].reasons):
            found.left_open[trial] = min(reasons)


def excuse_effects(eager: Eager, reference: Run, found: Witnesses) -> None:
    """Learns which side effects no program could be held to."""
    unsteady: set[str] = set()
    for trial, seen in eager.variant(reference, _with_racing_clocks).items():
        if seen.effects and (usual := reference[trial].effects):
            unsteady |= changed(usual.after, seen.effects.after)
    for trial, seen in eager.variant(reference, _told_it_is_compiled).items():
        if seen.effects and (usual := reference[trial].effects):
            found.on_purpose.update(item.path for item in lost_or_doubled(usual, seen.effects, unsteady))
    found.unsteady = unsteady


@contextlib.contextmanager
def _with_racing_clocks(made: Copy) -> Iterator[None]:
    """A call that compiles is slow, which even a rounded time shows."""
    readings = itertools.count(1)

    def racing(name: str) -> Callable[[], float]:
        clock, leap = getattr(time, name), 10**12 if name.endswith("_ns") else 10**3
        return lambda: clock() + leap * next(readings)

    clocks = {id(getattr(time, name)): racing(name) for name in _CLOCKS}
    with contextlib.ExitStack() as patches:
        for module in (time, *made.modules):
            for name, item in list(vars(module).items()):
                if id(item) in clocks:
                    patches.enter_context(mock.patch.object(module, name, clocks[id(item)]))
        yield


@contextlib.contextmanager
def _told_it_is_compiled(made: Copy) -> Iterator[None]:
    """The functions' code is changed, as the model may have imported them by name."""
    found = [getattr(sys.modules.get(module), name, None) for module, name in _QUESTIONS]
    codes = {item: item.__code__ for item in found if item and not item.__closure__}
    try:
        for function in codes:
            function.__code__ = (lambda: True).__code__
        yield
    finally:
        for function, code in codes.items():
            function.__code__ = code


def _no_room_for_fp64(copies: Copies) -> str | None:
    # It is widened a tensor at a time from a fresh copy, and needs as much again for gradients or activations.
    needed = copies.fp64_bytes + copies.model_bytes
    if copies.request.device.value == "cuda":
        torch.cuda.empty_cache()
        room = int(torch.cuda.mem_get_info()[0])
    else:
        room = copies.request.memory_limit_bytes - resident_bytes()
    if needed <= room:
        return None
    return f"an fp64 copy needs {needed / 2**20:.0f} MiB, and {max(room, 0) / 2**20:.0f} MiB are free"
