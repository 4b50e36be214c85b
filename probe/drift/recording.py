"""The first side: leaves the model's tensors and calls, and what eager made of them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..contract import LENDER, CellRequest, Outcome, Stage, Verdict
from ..files import leave, new_path
from ..judge.compare import mismatches
from ..judge.observe import Observation
from ..judge.reference import Eager, EagerError, Reference, Run
from ..judge.snapshot import Snapshot, is_blank
from ..models.copies import Copy
from ..models.seeds import seed_all
from ..models.trials import Trial
from ..record import Record
from .carrying import Carrying, first_calls, gather, portable
from .places import places
from .submodules import Passages, note_passages

CARGO, ANSWERS = "cargo.pt", "answers.pt"
_RESEEDED_RUNS = 6


@dataclass
class Answers:
    values: dict[Trial, Snapshot]
    # The paths that depend on random numbers.
    drawn: set[str]
    unknown: list[str]
    notes: list[str]
    passages: dict[Trial, Passages]
    input_gradients: bool
    written: set[str]


def load(path: Path) -> Any:
    """Mapped, so that weights are in memory once. The file is the model's own work, and is opened under its rules."""
    return torch.load(str(path), map_location="cpu", mmap=True, weights_only=False)


def record(request: CellRequest, stages: Record) -> Outcome:
    copies = Carrying(request)
    eager = Eager(copies, stages)
    cargo, answers = new_path(CARGO), new_path(ANSWERS)
    unknown = _save_cargo(copies, stages, cargo)
    # This side's runs start from the file too, as a script may draw from a generator that no seed reaches.
    copies.cargo = load(cargo)
    reference = eager.record()
    stages(Stage.EAGER)
    passages = note_passages(eager, list(reference.run))
    drawn = drawn_paths(eager, reference.run)
    stages(Stage.JUDGE)
    values = {trial: portable(seen.values) for trial, seen in reference.run.items()}
    unknown += _why_blind(reference)
    values = {} if reference.unrepeatable else values
    notes = [f"{caveat.text}." for caveat in reference.caveats]
    torch.save(Answers(values, drawn, unknown, notes, passages, eager.input_gradients, eager.written), answers)
    return Outcome(Verdict.PASS, "recorded", files=[leave(request, cargo), leave(request, answers)])


def _save_cargo(copies: Carrying, stages: Record, path: Path) -> list[str]:
    """Gives what of the script is left out."""
    stages(Stage.LOAD)
    made = copies.fresh()
    born = _parameters(made)
    stages(Stage.EAGER)
    first, second = first_calls(made, copies)
    if first.error:
        raise EagerError from first.error
    is_lazy = bool(_parameters(made) - born or first.drew - second.drew)
    if not is_lazy:
        del made, first, second
        stages(Stage.LOAD)
        made = copies.fresh()
    stages(Stage.JUDGE)
    torch.save(gather(made, copies, is_lazy), path)
    lenders = [vars(each) for each in made.modules if str(vars(each).get("__file__")).endswith(LENDER)]
    return [f"Only a script's first model is compared, not that of {how}." for it in lenders for how in it["unlent"]]


def _parameters(made: Copy) -> set[str]:
    return {path for path, item in places(made).items() if type(item) is torch.nn.Parameter}


def _why_blind(reference: Reference) -> list[str]:
    if reference.unrepeatable:
        return [f"Two eager runs with equal seeds differ in {reference.unrepeatable.path}."]
    outputs = [item for seen in reference.run.values() for item in seen.output.values()]
    if all(map(is_blank, outputs)) and not (reference.writes_to_arguments or reference.writes_to_state):
        return ["Eager's outputs are empty or all NaN, so there is nothing to compare."]
    return []


def drawn_paths(eager: Eager, run: Run) -> set[str]:
    """Many models draw a number in eval mode and make no use of it, so only another seed tells."""
    found: set[str] = set()
    for number in range(1, _RESEEDED_RUNS + 1):
        drew: list[bool] = []
        again = eager.variant(run, functools.partial(_reseeded, itertools.count(1000 * number), drew))
        for trial, seen in again.items():
            found.update(_differing(run[trial], seen))
        # A coin may fall the same way again.
        if not any([*drew, *(seen.drew for seen in run.values())]):
            break
    return found


def _differing(usual: Observation, seen: Observation) -> set[str]:
    if seen.failure:
        return set(usual.values)
    return {found.path for found in mismatches(usual.values, seen.values)} | (usual.values.keys() - seen.values.keys())


@contextlib.contextmanager
def _reseeded(seeds: Iterator[int], drew: list[bool], made: Copy) -> Iterator[None]:
    """`drew` tells of the generators that an observation does not watch: Python's, and the model's own."""
    model, generators = made.function, [item for item in places(made).values() if isinstance(item, torch.Generator)]

    def states() -> list[object]:
        return [random.getstate(), *(each.get_state().tolist() for each in generators)]

    def call(*args: Any, **kwargs: Any) -> Any:
        seed_all(next(seeds))
        for generator in generators:
            generator.manual_seed(next(seeds))
        before = states()
        try:
            return model(*args, **kwargs)
        finally:
            drew.append(states() != before)

    made.caller = call
    yield
