"""Where a captured program and eager part ways, from a trace of each.

The two need not run the same operators, so values are matched, and not steps. From each wrong output the search goes
back through values that the other side never has. The earliest step that it reaches is where that side leaves.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ...contract.insights import Divergence, Operator, Showing
from ...judge.compare import mismatches
from ...judge.numbers import differ, identical
from ...locations import locate
from .traces import Step, Trace, Value

_SAMPLE = 64


class _Pool:
    def __init__(self, values: Iterable[Value]) -> None:
        self._alike: defaultdict[Any, list[Any]] = defaultdict(list)
        self._known: dict[Value, bool] = {}
        for value in values:
            self._alike[value.tensor.shape, value.tensor.dtype].append(value.tensor)

    def has(self, value: Value) -> bool:
        if value not in self._known:
            tensor = value.tensor
            others = self._alike[tensor.shape, tensor.dtype]
            self._known[value] = any(identical(tensor, it) for it in others) or any(
                _may_match(tensor, it) and differ(it, tensor) is None for it in others
            )
        return self._known[value]


def _may_match(one: Any, other: Any) -> bool:
    """A quick look, which spares most pairs the judge's rule."""
    if not one.is_floating_point():
        return False
    first, second = (it.reshape(-1)[:_SAMPLE].double().nan_to_num(0.0, 0.0, 0.0) for it in (one, other))
    return bool((first - second).abs().sum() <= 0.1 * first.abs().sum() + 1e-3)


def first_difference(eager: Trace, program: Trace) -> Divergence | None:
    in_eager, in_program = _Pool([*eager.values, *eager.ends]), _Pool([*program.values, *program.ends])
    wrong, right = _lacked(program, eager), _lacked(eager, program)
    ours, theirs = _astray(program, wrong, in_eager), _astray(eager, right, in_program)
    if not ours:
        # A wrong output that no step made may be a constant, or the work of a kernel that the trace cannot see.
        writes = [
            it.maker for it in right if it.maker is not None and eager.steps[it.maker].operator.name.endswith("_")
        ]
        left_out = list(theirs or writes) if all(map(in_eager.has, wrong)) else []
        return Divergence(Showing.LEFT_OUT, _operator(eager, min(left_out))) if left_out else None
    # A tracer computes sizes as tensors, where eager has Python's numbers.
    is_of_sizes = theirs and theirs[min(theirs)].tensor.dim()
    place = min([it for it in ours if ours[it].tensor.dim() or not is_of_sizes] or ours)
    alike = _counterpart(eager, theirs, program, place, ours[place])
    # A constant of the program's may equal a value that eager only has later.
    so_far = (
        _Pool(it for it in eager.values if (it.maker or 0) < (alike.maker or 0) or it.maker is None)
        if alike
        else in_eager
    )
    reads_another = not all((so_far if it.maker is None else in_eager).has(it) for it in program.steps[place].reads)
    found = Divergence(Showing.OTHER_VALUE if reads_another else Showing.OTHER_STEP, _operator(program, place))
    # What is a constant in the program, eager makes anew, so eager's first is then an earlier step.
    expected = theirs[min(theirs)] if theirs and not (reads_another and alike) else alike
    if expected and expected.maker is not None:
        found.in_eager = _operator(eager, expected.maker)
        is_comparable = expected.tensor.shape == ours[place].tensor.shape or found.in_eager.name == found.operator.name
        found.mismatch = (
            None
            if not is_comparable
            else next(mismatches({"its output": expected.tensor}, {"its output": ours[place].tensor}), None)
        )
    return found


def end_alike(eager: Trace, program: Trace) -> bool:
    return bool(program.ends) and not _lacked(program, eager) and not _lacked(eager, program)


def _lacked(trace: Trace, other: Trace) -> list[Value]:
    """Its outputs and arguments that are not the other's. A session is given and gives other ones than eager."""
    pools = [_Pool([value]) for value in other.ends]
    pools = pools if len(pools) == len(trace.ends) else [_Pool(other.ends)] * len(trace.ends)
    return [_with_maker(trace, value) for value, pool in zip(trace.ends, pools) if not pool.has(value)]


def _counterpart(eager: Trace, theirs: dict[int, Value], program: Trace, place: int, value: Value) -> Value | None:
    """What eager made with the same operator: on its way to the right output, or else at the same line."""

    def kind(step: Step) -> tuple[str, Any]:
        return step.operator.name.rstrip("_"), step.frame

    name, frame = own = kind(program.steps[place])
    alike = [theirs[it] for it in sorted(theirs) if kind(eager.steps[it])[0] == name]
    if not alike and frame:
        number = [kind(step) for step in program.steps[:place]].count(own)
        there = [it for it, step in enumerate(eager.steps) if kind(step) == own][number : number + 1]
        alike = [it for it in eager.values if it.maker in there]
    return next((it for it in alike if it.tensor.shape == value.tensor.shape), None)


def _astray(trace: Trace, ends: list[Value], other: _Pool) -> dict[int, Value]:
    """By place, the steps that lead to these outputs through values that the other side lacks."""
    pieces = trace.steps[-1].piece if trace.steps else 0
    # An output may equal some earlier value of the other side's by chance, so what it was made from counts too.
    sources = [read for value in ends if value.maker is not None for read in trace.steps[value.maker].reads]
    pending = [(value, pieces + 1) for value in ends] + [(value, pieces) for value in sources]
    read = {value for step in trace.steps for value in step.reads}
    unread = [value for value in trace.values if value.maker is not None and value not in read]
    found: dict[int, Value] = {}
    while pending:
        value, piece = pending.pop()
        if value.maker in found or other.has(value):
            continue
        if value.maker is not None:
            found[value.maker], step = value, trace.steps[value.maker]
            pending += [(each, step.piece) for each in step.reads]
        elif pieces > 1:
            # An earlier graph may have handed it on through Python, where nothing is recorded.
            earlier = [each for each in unread if trace.steps[each.maker or 0].piece < piece]
            pending, unread = pending + [(each, piece) for each in earlier], unread[len(earlier) :]
    return found


def _with_maker(trace: Trace, value: Value) -> Value:
    """An output may have left as an array."""
    if value.maker is not None:
        return value
    made = (it for it in reversed(trace.values) if it.maker is not None)
    return next((it for it in made if identical(it.tensor, value.tensor)), value)


def _operator(trace: Trace, place: int) -> Operator:
    step = trace.steps[place]
    return dataclasses.replace(step.operator, location=locate([step.frame]) if step.frame else None)
