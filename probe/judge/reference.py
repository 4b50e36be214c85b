"""What eager does on each call, from fresh copies of the model."""

from __future__ import annotations

import contextlib
import functools
import resource
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ..contract import Caveat, Device, Failure, Fault, Mismatch, Outcome, Progress, Scenario, Stage, Verdict
from ..models.copies import Copies, Copy
from ..models.subject import NotAvailableError
from ..models.trials import Origin, Trial, with_losses
from ..shortages import GPU_FULL, shortage_behind
from .compare import mismatches
from .edge_calls import rehearse
from .effects import python_state
from .observe import Observation, Observer
from .snapshot import Snapshot, is_blank, take
from .state import State, fingerprints, model_state
from .true_eager import TURNED_OFF, Uncompiled, captured_parts
from .zero_weights import hidden_branches

Run = dict[Trial, Observation]

# How many times the example's time a generated call may take.
_PATIENCE = 30
_LARGEST_CPU_REHEARSAL = 1 << 30
_DIED = "nothing was compared, as eager did not survive an input that canitrace made up"


class EagerError(Exception):
    """The model raised on its own example. The cause is what it raised."""


@dataclass
class Reference:
    # The calls that eager accepts, in order.
    run: Run = field(default_factory=dict)
    rejected: dict[Trial, Failure] = field(default_factory=dict)
    # Generated calls that gave NaN or infinity where the example gave none.
    out_of_domain: list[Trial] = field(default_factory=list)
    # Edge calls on which two fresh runs differ.
    unsteady: list[Trial] = field(default_factory=list)
    # How two fresh runs with equal seeds differ, if they do.
    unrepeatable: Mismatch | None = None
    # Whether its arguments show the work of a model that returns nothing.
    writes_to_arguments: bool = False
    # The blind spots of the model itself.
    caveats: list[Caveat] = field(default_factory=list)

    @property
    def writes_to_state(self) -> bool:
        first, *later = self.run.values()
        return any(any(mismatches(first.state, seen.state)) for seen in later)

    @property
    def has_state(self) -> bool:
        """Whether a call after the first leaves anything for the next."""
        return self.writes_to_state or any(seen.effects and seen.effects.paths for seen in list(self.run.values())[1:])


class Eager:
    def __init__(self, copies: Copies, progress: Progress) -> None:
        self._copies = copies
        self._progress = progress
        self.train = copies.request.scenario is Scenario.TRAIN
        self.input_gradients = self.train
        self.written: set[str] = set()
        self._first_state: Snapshot = {}
        self._uncompiled = copies.as_eager = Uncompiled()

    def observer(self, function: Callable[..., Any], state: State, made: Copy | None = None) -> Observer:
        """Makes calls as they were made on eager. With `made`, it also records side effects and shared memory."""
        python = None
        if made:
            # TorchScript works on a copy of the attributes.
            is_scripted = type(function).__name__ == "RecursiveScriptModule"
            python = functools.partial(python_state, function if is_scripted else made.model, made.modules)
        return Observer(function, state, self.written, self.train, self.input_gradients, self._first_state, python)

    def record(self) -> Reference:
        screened, reference = None, Reference()
        if self.input_gradients:
            # A model that writes to its input, or reads it with numpy, cannot have it require a gradient.
            with contextlib.suppress(EagerError):
                screened = self._screen(reference)
        if screened is None:
            self.input_gradients = False
            screened = self._screen(reference)
        example = next(iter(screened))
        for trial, seen in screened.items():
            if seen.failure:
                reference.rejected[trial] = seen.failure
            elif _is_out_of_domain(trial, seen, screened[example]):
                reference.out_of_domain.append(trial)
            else:
                reference.run[trial] = seen
        repeat = self.run(reference.run)
        # No earlier call can be why the first differs.
        if _difference({example: screened[example]}, repeat):
            self._copies.distrust_reruns()
        if len(reference.run) < len(screened) and _difference(reference.run, repeat):
            # A call that was left out had changed the model's state.
            reference.run, repeat = repeat, self.run(reference.run)
        differing = [trial for trial, seen in reference.run.items() if _difference({trial: seen}, repeat)]
        if differing and all(trial.edge for trial in differing):
            reference.unsteady = differing
            steady = [trial for trial in reference.run if trial not in differing]
            reference.run, repeat = self.run(steady), self.run(steady)
        reference.unrepeatable = _difference(reference.run, repeat) if differing else None
        if reference.unrepeatable:
            self._copies.distrust_reruns()
        else:
            # Only the later run knew which parameters to record.
            reference.run = repeat
        self._copies.adaptations += [TURNED_OFF] * self._uncompiled.was_needed
        return reference

    def _screen(self, reference: Reference) -> Run:
        """Tries every call, to learn which of them eager accepts and which parameters it writes to."""
        unsafe = self._rejected_on_the_cpu()
        made = self._fresh()
        state = model_state(made)
        before = fingerprints(state())
        self._progress(Stage.EAGER)
        trials, on_the_cpu = [t for t in made.plan.calls if t not in unsafe], self._copies.request.device is Device.CPU
        run = {**self._try_each(made, trials, forks=on_the_cpu), **unsafe}
        example = next(iter(run.values()))
        if self.train and not any(isinstance(item, torch.Tensor) and item.any() for item in example.gradients.values()):
            raise NotAvailableError("no output has a gradient, so there is nothing to train")
        self.written = {name for name, mark in fingerprints(state()).items() if before.get(name, mark) != mark}
        spare = made.plan.spare
        if all(map(is_blank, example.output.values())):
            unused = {**take(spare.args, "args"), **take(spare.kwargs, "kwargs")}
            reference.writes_to_arguments = any(mismatches(unused, example.arguments))

        def once_more() -> None:
            with self._uncompiled:
                made.function(*spare.args, **spare.kwargs)

        reference.caveats = [*hidden_branches(state(), once_more), *captured_parts(made)]
        return run

    def _rejected_on_the_cpu(self) -> Run:
        """On a GPU a bad index is a device-side assert, after which the process can run nothing more."""
        if self._copies.request.device is Device.CPU:
            return {}
        self._progress(Stage.LOAD)
        made = self._copies.fresh(move=False)
        if self._copies.model_bytes > _LARGEST_CPU_REHEARSAL and self._copies.request.scenario is not Scenario.EDGE:
            return {}
        self._progress(Stage.EAGER)
        try:
            run = self._try_each(made, list(made.plan.calls), forks=True)
        except EagerError:
            return {}
        return {trial: seen for trial, seen in run.items() if seen.failure}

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
        observer = self.observer(made.function, model_state(made), made)
        # By seed, which is a trial's place in the plan: the other fields may differ if the inputs do not repeat.
        calls = {trial.seed: call for trial, call in made.plan.calls.items()}
        run: Run = {}
        with self._uncompiled:
            for trial in [trial for trial in trials if trial.seed in calls]:
                run[trial] = observer.observe(calls[trial.seed], trial.seed, shifted, shift, loss=trial.loss)
                run[trial].settle(Stage.EAGER)
        return run

    def _try_each(self, made: Copy, trials: list[Trial], *, forks: bool) -> Run:
        """The first is the example. A call that we made up gets little time, and is never the model's fault."""
        observer = self.observer(made.function, model_state(made))
        calls = {trial.seed: call for trial, call in made.plan.calls.items()}
        run: Run = {}

        def attempt(trial: Trial, seconds: float = 0) -> Observation:
            try:
                seen = observer.observe(calls[trial.seed], trial.seed, seconds=seconds, loss=trial.loss)
            except Exception as error:
                # A call that we made up may ask for more than the card has.
                if not (seconds and shortage_behind(error) is GPU_FULL):
                    raise
                seen = Observation(error=error)
            if seen.error and not run:
                raise EagerError from seen.error
            seen.settle(Stage.EAGER)
            run[trial] = seen
            return seen

        with self._uncompiled:
            started = time.process_time()
            example = attempt(trials[0])
            patience = 1 + _PATIENCE * (time.process_time() - started)
            self._first_state = self._first_state or example.state
            later = with_losses(trials[1:], list(example.differentiable))
            for trial in [trial for trial in later if trial.origin is not Origin.GENERATED]:
                attempt(trial)
            self._progress(Stage.EAGER, Outcome(Verdict.UNVERIFIED, _DIED, fault=Fault.MODEL))
            edges = {trial: calls[trial.seed] for trial in later if trial.edge and forks}
            refused = rehearse(made.model, made.plan.spare, edges, patience, self._room() // 2) if edges else {}
            taken = set()
            for trial in [trial for trial in later if trial.origin is Origin.GENERATED]:
                kind = trial.edge.kind if trial.edge and trial.edge.is_one_of_several else trial.seed
                if kind not in taken and trial in refused:
                    run[trial] = Observation(failure=refused[trial])
                elif kind not in taken and not attempt(trial, patience).failure:
                    taken.add(kind)
        return run

    def _room(self) -> int:
        return max(self._copies.request.memory_limit_bytes - resident_bytes(), 0)


def resident_bytes() -> int:
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    except OSError:
        # macOS, which gives the peak, in bytes.
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _is_out_of_domain(trial: Trial, seen: Observation, example: Observation) -> bool:
    return trial.origin is Origin.GENERATED and not trial.edge and _finite(example.values) > _finite(seen.values)


def _finite(values: Snapshot) -> bool:
    floats = (item for item in values.values() if isinstance(item, torch.Tensor) and item.is_floating_point())
    return all(bool((item if item.element_size() > 1 else item.float()).isfinite().all()) for item in floats)


def _difference(first: Run, second: Run) -> Mismatch | None:
    for trial, seen in first.items():
        again = second.get(trial)
        if again is None or again.failure:
            return Mismatch("output", "type", "an answer", "an error")
        if found := next(mismatches(seen.values, again.values), None):
            return found
    return None
