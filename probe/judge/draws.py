"""A backend may draw random numbers in its own way, but it has to draw them: a constant is not a sample."""

from __future__ import annotations

import itertools
from collections.abc import Collection

from ..models.subject import Call
from ..models.tensors import clone_call
from ..models.trials import Origin
from .compare import mismatches
from .observe import Observation, Observer
from .reference import Eager, Run

# Enough that a program which does draw will not repeat itself by chance where eager never does.
_MORE_CALLS = 6


def constant_outputs(reference: Run, run: Run, observer: Observer, example: Call, redraws: Collection[str]) -> set[str]:
    """The outputs that change with the seed in eager, and never in the program."""
    trials = [trial for trial in run if trial.origin is Origin.EXAMPLE and not run[trial].failure]
    if len(trials) < 2 or not reference[trials[0]].drew & set(redraws):
        return set()
    first, second = trials
    paths = _differing(reference[first], reference[second])
    if not paths or _differing(run[first], run[second]):
        return set()
    for seed in range(_MORE_CALLS):
        again = observer.observe(clone_call(example), seed)
        if again.error or _differing(run[first], again):
            return set()
    return paths


def never_repeating(eager: Eager, reference: Run, paths: set[str], redraws: Collection[str]) -> list[str]:
    """Leaves out an output with few likely values, such as a coin toss, which may well come up the same each time."""
    example = next(iter(reference))
    runs = [eager.variant([example], shifted=redraws, shift=1000 * shift)[example] for shift in range(_MORE_CALLS)]
    return sorted(paths.intersection(*itertools.starmap(_differing, itertools.combinations(runs, 2))))


def _differing(first: Observation, second: Observation) -> set[str]:
    return {found.path for found in mismatches(first.output, second.output)}
