"""The second side: runs eager on the first side's tensors and calls, and rules on what differs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ..contract import CellRequest, Drift, Mismatch, Outcome, Stage, Verdict
from ..failures import headline
from ..files import given
from ..judge.compare import mismatches
from ..judge.eager_reruns import Witnesses, inquiries
from ..judge.numbers import identical
from ..judge.reference import Eager, Run
from ..judge.snapshot import Container, Opaque, Snapshot
from ..models.copies import RunOnceInstead
from ..models.seeds import other_draws
from ..models.trials import Trial
from ..record import Record
from ..shortages import raise_if_shortage
from .carrying import Cargo, Carrying, MisfitError
from .places import places, within
from .recording import ANSWERS, CARGO, Answers, drawn_paths, load
from .submodules import first_culprit, is_whole

_MOST_NAMED = 3
_STATE = ("buffer ", "parameter ")


def compare(request: CellRequest, stages: Record) -> Outcome:
    cargo, answers = (load(path) for name in (CARGO, ANSWERS) if (path := given(request, name)))
    try:
        drift = _Comparison(request, stages, cargo, answers).run()
    except MisfitError as error:
        drift = Drift(unknown=[f"The weights do not fit the model here: {error}."])
    return Outcome(Verdict.PASS, "compared", drift=drift)


class _Comparison:
    def __init__(self, request: CellRequest, stages: Record, cargo: Cargo, answers: Answers) -> None:
        self._stages, self._cargo, self._answers = stages, cargo, answers
        self._copies = Carrying(request)
        self._copies.settings = cargo.settings
        self._eager = Eager(self._copies, stages)
        self._eager.input_gradients, self._eager.written = answers.input_gradients, answers.written
        self._unknown = list(answers.unknown)
        # The paths that nothing can be said of.
        self._excused: set[str] = set()
        self._run: Run = {}
        self._witnesses = Witnesses()
        self._in_fp64: Run = {}
        self._saved = {within(root, name) for root, state in cargo.saved.items() for name in state}

    def run(self) -> Drift:
        answers = self._answers
        if not answers.values:
            return Drift(unknown=self._unknown)
        self._excuse(answers.drawn, "depends on random numbers")
        if self._cargo.others:
            self._find_what_is_computed()
        self._copies.cargo = self._cargo
        self._call()
        if self._first_difference():
            self._excuse_what_is_not_repeated()
        self._measure_rounding()
        found = self._first_difference()
        if added := _named(self._copies.added):
            self._copies.notes.append(f"The call here also has {added}, which it was given.")
            if found:
                self._unknown.append(f"{found[1].path} differs, but so does the call: here it also has {added}.")
                found = None
        computed = [f"{_named(self._copies.computed)}, which no checkpoint holds, is computed with other values."]
        notes = [*self._copies.notes, *answers.notes, *computed * bool(found and self._copies.computed)]
        drift = Drift(len(self._run), unknown=list(dict.fromkeys(self._unknown)), notes=list(dict.fromkeys(notes)))
        if found:
            trial, drift.mismatch = found
            drift.call = trial.name
            self._find_the_submodule(trial, drift)
        return drift

    def _find_what_is_computed(self) -> None:
        """Of the tensors that differ and are in no checkpoint: those that other random numbers leave as they are."""
        copies = self._copies
        self._stages(Stage.LOAD)
        differing = copies.differing(self._cargo, copies.with_saved(self._cargo))
        own = {path: item.detach().cpu().clone() for path, item in differing.items() if not item.requires_grad}
        del differing
        if not own:
            return
        again = None
        with self._building_with_other_draws():
            again = places(copies.with_saved(self._cargo))
        if again is None or copies.request.run_once:
            self._unknown.append(f"{_named(own)} has other values here, and may be either a weight or computed.")
        else:
            now = {path: again[path].detach().cpu() for path in own if isinstance(again.get(path), torch.Tensor)}
            copies.computed = {path for path, item in now.items() if identical(item, own[path])}

    @contextlib.contextmanager
    def _building_with_other_draws(self) -> Iterator[None]:
        """For one copy. An error ends the block quietly, as a script may count on its own seed."""
        self._copies.building = other_draws()
        try:
            yield
        except (Exception, SystemExit, RunOnceInstead) as error:
            raise_if_shortage(error)
        finally:
            self._copies.building = contextlib.nullcontext()

    def _call(self) -> None:
        run = self._eager.run(self._answers.values)
        self._stages(Stage.JUDGE)
        for trial, before in self._answers.values.items():
            if trial not in run:
                self._unknown.append("A call holds an object that is made otherwise here, so it cannot be repeated.")
            elif failure := run[trial].failure:
                self._unknown.append(f"Eager raises on the first side's {trial.name}: {headline(failure)}")
            else:
                self._run[trial], now = run[trial], run[trial].values
                lost = {path for path in self._compared(before) if path not in now}
                self._excuse({path for path in lost if path.startswith(("output", "grad "))}, "has no counterpart here")

    def _excuse_what_is_not_repeated(self) -> None:
        """A copy that was built from other random numbers shows whatever has not been carried."""
        self._stages(Stage.EAGER)
        again = None
        with self._building_with_other_draws():
            again = self._eager.variant(self._run)
        for trial, seen in (again or self._eager.variant(self._run)).items():
            usual = self._run[trial].values
            other = set(usual) if seen.failure else {found.path for found in mismatches(usual, seen.values)}
            self._excuse(other, "depends on something random that cannot be carried over")
        self._excuse(drawn_paths(self._eager, self._run), "depends on random numbers")

    def _measure_rounding(self) -> None:
        for number, (_, inquire) in enumerate(inquiries(self._eager, self._copies, self._run, (), self._witnesses)):
            found = self._first_difference()
            if found is None or found[1].kind != "values":
                return
            self._stages(Stage.EAGER)
            inquire()
            if number == 0 and len(self._witnesses.runs) > 1:
                self._in_fp64 = self._witnesses.runs.pop()

    def _excuse(self, paths: set[str], why: str) -> None:
        if paths := paths - self._excused:
            self._unknown.append(f"{_named(paths)} {why}.")
            self._excused |= paths

    def _compared(self, before: Snapshot) -> Snapshot:
        """An output that is new takes nothing away. State that no checkpoint holds counts only through later calls."""
        return {
            path: item
            for path, item in before.items()
            if not (item is None or isinstance(item, (Container, Opaque)) or path in self._excused)
            and not (path.startswith(_STATE) and path.partition(" ")[2] not in self._saved)
        }

    def _first_difference(self) -> tuple[Trial, Mismatch] | None:
        self._stages(Stage.JUDGE)
        for trial, seen in self._run.items():
            before, after = self._compared(self._answers.values[trial]), seen.values
            wide = [self._in_fp64[trial].values] if trial in self._in_fp64 else []
            for found in mismatches(before, after):
                if _is_beyond_rounding(found.path, before, after, self._witnesses.of(trial), wide):
                    return trial, found
        return None

    def _find_the_submodule(self, trial: Trial, drift: Drift) -> None:
        if drift.mismatch and drift.mismatch.path.startswith("grad "):
            drift.notes.append("The forward pass gives the same numbers, so the backward pass is what differs.")
            return
        self._stages(Stage.EAGER)
        trials, passages = list(self._run), self._answers.passages.get(trial, {})
        if culprit := first_culprit(self._eager, trials[: trials.index(trial) + 1], passages):
            drift.submodule, drift.class_name, drift.at_submodule = culprit.path, culprit.class_name, culprit.mismatch
            drift.feeds = culprit.feeds
        elif is_whole(passages):
            drift.notes.append("Given equal inputs, no single submodule's output differs by more than the tolerance.")
        else:
            drift.notes.append("The submodule was not found, as its activations are too large to note them all.")


def _is_beyond_rounding(
    path: str, before: Snapshot, after: Snapshot, disturbed: Sequence[Snapshot], wide: Sequence[Snapshot]
) -> bool:
    """Each side is judged by the other's own error. By its own, a kernel that has gone wrong would excuse itself."""
    was, now = {path: before[path]}, {path: after[path]}
    moved = [{path: _moved(each[path], after[path], before[path])} for each in disturbed if path in each]
    return any(mismatches(now, was, [*disturbed, *wide])) or any(mismatches(was, now, [*moved, *wide]))


def _moved(witness: Any, origin: Any, target: Any) -> Any:
    """As far from `target` as it is from `origin`."""
    if all(type(each) is float for each in (witness, origin, target)):
        return target + (witness - origin)
    if not all(isinstance(each, torch.Tensor) for each in (witness, origin, target)):
        return target
    if len({(each.shape, each.dtype) for each in (witness, origin, target)}) > 1:
        return target
    if target.is_floating_point() or target.is_complex():
        wide = torch.complex128 if target.is_complex() else torch.float64
        return target.to(wide) + (witness.to(wide) - origin.to(wide))
    return target.where(witness == origin, witness)


def _named(paths: Any) -> str:
    names = sorted(paths)
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
