"""The calls that eager and the captured program both get, in order."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..contract import Occasion, Scenario
from .edge_inputs import Edge, edges_of
from .made_up_inputs import is_transformers_model, padded_call, with_new_values
from .seeds import seed_all
from .signatures import describe, outline
from .sizes import Symbolic, declared_sizes, sizes_that_differ
from .subject import Call, NotAvailableError, Subject

PADDED_BATCH = "padded batch"
DISTANT_VALUES = "distant values"
_INPUT_SEED = 1
# Two more shapes tell a program that is compiled for each size from one that met a single guard.
_SIZES_WANTED = 2
_MOST_LOSSES = 4


class Origin(enum.Enum):
    EXAMPLE = enum.auto()
    GIVEN = enum.auto()
    GENERATED = enum.auto()


class Promise(enum.Enum):
    """Why a traced or exported program has to accept a call."""

    NONE = enum.auto()
    SAME_SHAPES = enum.auto()
    SYMBOLIC_SIZES = enum.auto()


@dataclass(frozen=True)
class Trial:
    name: str
    origin: Origin = Origin.GENERATED
    occasion: Occasion = Occasion.OTHER_INPUTS
    # Its place in the model's `other_inputs()`, counted from 1, or 0.
    number: int = 0
    seed: int = 0
    promise: Promise = Promise.NONE
    # The values of the symbolic sizes, where the call is within them.
    sizes: tuple[int, ...] | None = None
    # The path of the one output that the loss is taken from, once eager has shown which there are.
    loss: str = ""
    edge: Edge | None = None


@dataclass
class Plan:
    # What the backend captures on. No trial shares its tensors, unless the script's own inputs do.
    example: Call
    # One more of the example, for the program once it has been saved and loaded.
    spare: Call
    calls: dict[Trial, Call]
    symbolic: Symbolic | None
    adaptations: list[str]
    # Under `generate`: the plan that the prompts were made from, and its trial for each of them, by seed.
    usual: Plan | None = None
    sources: dict[int, Trial] = field(default_factory=dict)


def plan_trials(subject: Subject, scenario: Scenario, *, is_script: bool) -> Plan:
    """Makes every call now, so that what a model or a backend does later cannot change its inputs."""

    def example() -> Call:
        seed_all(_INPUT_SEED)
        return subject.inputs()

    dynamic = scenario is Scenario.DYNAMIC
    captured_on, spare = example(), example()
    calls = [
        (Trial("example", Origin.EXAMPLE, Occasion.EXAMPLE), example()),
        (Trial("second call", Origin.EXAMPLE, Occasion.SECOND_CALL), example()),
    ]
    if subject.weightless:
        return Plan(captured_on, spare, {}, None, [])
    seed_all(_INPUT_SEED + 1)
    origin = Origin.GIVEN if is_script else Origin.GENERATED
    for number, call in enumerate(subject.other_inputs(), 1):
        calls.append((Trial(f"other input {number} ({describe(call)})", origin, number=number), call))
    if is_script and is_transformers_model(subject.model):
        for more_rows, more_tokens in [(0, 0), (1, 3), (2, 7)][
            : {Scenario.DYNAMIC: 3, Scenario.EDGE: 1}.get(scenario, 2)
        ]:
            if padded := padded_call(subject.model, captured_on, more_rows, more_tokens):
                calls.append((Trial(f"{PADDED_BATCH} ({describe(padded)})"), padded))
    for name, far in (("new values", False), (DISTANT_VALUES, True)):
        if refilled := with_new_values(subject.model, captured_on, far=far):
            calls.append((Trial(name, occasion=Occasion.OTHER_VALUES), refilled))
    if scenario is Scenario.TRAIN:
        calls += [(Trial("one output", occasion=Occasion.ONE_OUTPUT), example()) for _ in range(_MOST_LOSSES)]
    if scenario is Scenario.EDGE:
        calls += _edges(subject, captured_on)

    symbolic, adaptations, first = None, [], captured_on
    if dynamic:
        symbolic = _symbolic(subject, first, [call for _, call in calls])
        if min(symbolic.values(first)) < 2:
            captured_on = symbolic.resized(first, 1)
            adaptations.append(f"captured at {describe(captured_on)}, because torch fixes a size of 0 or 1")
        calls += _more_sizes(symbolic, first, [call for _, call in calls])
        covered = [symbolic.values(call) for _, call in calls if symbolic.covers(first, call)]
        covered.append(symbolic.values(captured_on))
        symbolic.largest = {size.name: max(values) for size, values in zip(symbolic.sizes, zip(*covered))}

    trials = {}
    for index, (trial, call) in enumerate(calls):
        sizes = symbolic.values(call) if symbolic and symbolic.covers(first, call) else None
        promise = Promise.SYMBOLIC_SIZES if sizes else Promise.NONE
        if outline(call) == outline(captured_on):
            promise = Promise.SAME_SHAPES
        trials[replace(trial, seed=100 + index, promise=promise, sizes=sizes)] = call
    return Plan(captured_on, spare, trials, symbolic, adaptations)


def with_losses(trials: Sequence[Trial], outputs: Sequence[str]) -> list[Trial]:
    """Gives each trial that waits for one an output of its own: the first few, and the last. The rest are dropped."""
    paths = iter(dict.fromkeys([*outputs[: _MOST_LOSSES - 1], outputs[-1]]) if len(outputs) > 1 else ())
    found = []
    for trial in trials:
        if trial.occasion is not Occasion.ONE_OUTPUT:
            found.append(trial)
        elif path := next(paths, None):
            found.append(replace(trial, name=f"a loss from {path} alone", loss=path))
    return found


def _edges(subject: Subject, example: Call) -> list[tuple[Trial, Call]]:
    found: dict[str, tuple[Trial, Call]] = {}
    for edge in edges_of(subject.model, example):
        # A dtype or a subclass may lack an operator.
        with contextlib.suppress(RuntimeError, TypeError):
            call = edge.applied_to(example)
            name = edge.kind + (edge.where or f" ({describe(call)})" * edge.is_one_of_several)
            found.setdefault(name, (Trial(name, occasion=Occasion.EDGE, edge=edge), call))
    if not found:
        raise NotAvailableError("the example has no plain tensor to make edge inputs from")
    return list(found.values())


def _symbolic(subject: Subject, example: Call, calls: list[Call]) -> Symbolic:
    if subject.dynamic_shapes is None:
        sizes = sizes_that_differ(example, calls)
    else:
        sizes = declared_sizes(subject.model, example, subject.dynamic_shapes)
    if not sizes:
        raise NotAvailableError("no size is dynamic: give `dynamic_shapes`, or `other_inputs()` of other sizes")
    return Symbolic(sizes, subject.dynamic_shapes)


def _more_sizes(symbolic: Symbolic, example: Call, calls: list[Call]) -> list[tuple[Trial, Call]]:
    seen = {symbolic.values(call) for call in calls if symbolic.covers(example, call)}
    added = []
    for steps in (1, 2, 3):
        call = symbolic.resized(example, steps)
        if len(seen) <= _SIZES_WANTED and symbolic.values(call) not in seen:
            seen.add(symbolic.values(call))
            added.append((Trial(f"other sizes ({describe(call)})"), call))
    return added
