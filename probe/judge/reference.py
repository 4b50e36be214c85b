"""What eager does on each call, from fresh copies of the model."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import devices
from ..contract import Mismatch, Progress, Scenario, Stage
from ..models.copies import Copies, Copy
from ..models.subject import NotAvailableError
from ..models.trials import Origin, Trial
from .compare import mismatches
from .observe import Observation, Observer
from .snapshot import Snapshot
from .state import fingerprints, model_state

Run = dict[Trial, Observation]


class EagerError(Exception):
    """The model raised on its own example. The cause is what it raised."""


@dataclass
class Reference:
    # The calls that eager accepts, in order.
    run: Run = field(default_factory=dict)
    rejected: dict[Trial, BaseException] = field(default_factory=dict)
    # Generated calls that gave NaN or infinity where the example gave none.
    out_of_domain: list[Trial] = field(default_factory=list)
    # How two fresh runs with equal seeds differ, if they do.
    unrepeatable: Mismatch | None = None


class Eager:
    def __init__(self, copies: Copies, progress: Progress) -> None:
        self._copies = copies
        self._progress = progress
        self.train = copies.request.scenario is Scenario.TRAIN
        self.input_gradients = self.train
        self.written: set[str] = set()

    def record(self) -> Reference:
        screened = self._screen()
        example = next(iter(screened))
        reference = Reference()
        for trial, seen in screened.items():
            if seen.error:
                reference.rejected[trial] = seen.error
            elif trial.origin is Origin.GENERATED and _finite(screened[example].values) > _finite(seen.values):
                reference.out_of_domain.append(trial)
            else:
                reference.run[trial] = seen
        repeat = self.run(reference.run)
        if len(reference.run) < len(screened) and _difference(reference.run, repeat):
            # A call that was left out had changed the model's state.
            reference.run, repeat = repeat, self.run(reference.run)
        reference.unrepeatable = _difference(reference.run, repeat)
        if not reference.unrepeatable:
            # Only the later run knew which parameters to record.
            reference.run = repeat
        return reference

    def _screen(self) -> Run:
        made = self._fresh()
        state = model_state(made)
        before = fingerprints(state())
        self._progress(Stage.EAGER)
        run = self._run_on(made, made.plan.calls)
        example = next(iter(run.values()))
        if example.error and self.input_gradients and not devices.device_is_full(example.error):
            # A model that writes to its input, or reads it with numpy, cannot have it require a gradient.
            self.input_gradients = False
            del made, state, run, example
            return self._screen()
        if example.error:
            raise EagerError from example.error
        if self.train and not any(isinstance(item, torch.Tensor) and item.any() for item in example.gradients.values()):
            raise NotAvailableError("no output has a gradient, so there is nothing to train")
        self.written = {name for name, mark in fingerprints(state()).items() if before.get(name, mark) != mark}
        return run

    def _fresh(self) -> Copy:
        self._progress(Stage.LOAD)
        return self._copies.fresh()

    def run(self, trials: Collection[Trial]) -> Run:
        made = self._fresh()
        self._progress(Stage.EAGER)
        return self._run_on(made, trials)

    def variant(
        self,
        trials: Collection[Trial],
        setting: Callable[[Copy], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
        shifted: Collection[str] = (),
        shift: int = 0,
    ) -> Run:
        """A run under other conditions. It announces no stage, so the caller's `if_killed` stands."""
        made = self._copies.fresh()
        with setting(made):
            return self._run_on(made, trials, shifted, shift)

    def _run_on(self, made: Copy, trials: Collection[Trial], shifted: Collection[str] = (), shift: int = 0) -> Run:
        observer = Observer(made.model, model_state(made), self.written, self.train, self.input_gradients)
        # By seed, which is a trial's place in the plan: the other fields may differ if the inputs do not repeat.
        calls = {trial.seed: call for trial, call in made.plan.calls.items()}
        run = {}
        for trial in trials:
            if trial.seed in calls:
                run[trial] = seen = observer.observe(calls[trial.seed], trial.seed, shifted, shift)
                if seen.error:
                    release_frames(seen.error)
        return run


def release_frames(error: BaseException) -> None:
    """A kept error would keep a whole copy of the model alive through its frames' variables."""
    traceback.clear_frames(error.__traceback__)


def _finite(values: Snapshot) -> bool:
    floats = (item for item in values.values() if isinstance(item, torch.Tensor) and item.is_floating_point())
    return all(bool((item if item.element_size() > 1 else item.float()).isfinite().all()) for item in floats)


def _difference(first: Run, second: Run) -> Mismatch | None:
    for trial, seen in first.items():
        again = second.get(trial)
        if again is None or again.error:
            return Mismatch("output", "type", "an answer", "an error")
        if found := next(mismatches(seen.values, again.values), None):
            return found
    return None
