"""Compares one event of the real run with the twin's, by the ordinary judge's rules."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from ..contract import Caveat, Mismatch
from ..judge.caveats import of_equal_outputs
from ..judge.compare import explain, mismatches, show
from ..judge.memory import EARLIER, newly_shared
from ..judge.snapshot import Snapshot
from ..judge.verdict import lost_gradients
from .events import Capture, Event, Kind
from .variables import KEYS, Mark


@dataclass
class Others:
    """The same event in twins that differ in one way."""

    repeated: list[Event] = field(default_factory=list)
    reseeded: list[Event] = field(default_factory=list)
    rounded: list[Event] = field(default_factory=list)


@dataclass
class Differences:
    # The first that nothing explains.
    mismatch: Mismatch | None = None
    # The first path at which two twins differ, and the first that depends on draws.
    unrepeatable: str = ""
    random: str = ""
    caveats: list[Caveat] = field(default_factory=list)


def values_of(event: Event) -> Snapshot:
    return {**event.seen.output, **{path: item for part in event.changed.values() for path, item in part.items()}}


def began_alike(twin: Event, real: Event, capture: Capture) -> bool:
    """A traced program's own tensors may differ, as they do when saving it has spoilt them."""
    for path, mark in twin.before.items():
        if twin.kind is Kind.BACKWARD:
            counts = isinstance(mark, Mark) and mark.requires_grad
        else:
            counts = path.startswith(("args", "kwargs")) or (capture.just_in_time and isinstance(mark, Mark))
        other = real.before.get(path, mark)
        if counts and not (mark.is_near(other) if isinstance(mark, Mark) else _is_near(mark, other)):
            return False
    return True


def _is_near(first: object, second: object) -> bool:
    return isinstance(first, str) or not any(mismatches({"": first}, {"": second}))


def compare(twin: Event, real: Event, capture: Capture, others: Others, never_written: Collection[str]) -> Differences:
    found = Differences()
    expected, witnesses = values_of(twin), [values_of(event) for event in others.rounded]
    unsteady, drawn = (_differing(expected, events) for events in (others.repeated, others.reseeded))
    for mismatch, is_promised in _mismatches(twin, real, capture, witnesses):
        path = mismatch.path
        is_tensor = path in twin.seen.output or isinstance(expected.get(path), torch.Tensor)
        if path in unsteady and mismatch.kind != "memory":
            # A clock or a temporary name decides nothing.
            found.unrepeatable = found.unrepeatable or path * (is_tensor and twin.kind is not Kind.END)
        elif path in drawn and mismatch.kind in ("values", "shape"):
            found.random = found.random or path
        elif mismatch.kind == "memory" and path in never_written:
            found.caveats.append(Caveat("shared_memory", f"{explain(mismatch)}. This script never writes to it."))
        elif not is_promised:
            found.caveats.append(Caveat("side_effects", explain(mismatch)))
        else:
            found.mismatch = mismatch
            break
    if twin.dropped:
        text = f"eager changes {twin.dropped} as it runs, and the captured program does not"
        found.caveats += [Caveat("side_effects", text)] * (twin.count > 1)
    if not (found.mismatch or found.random or found.unrepeatable):
        found.caveats += of_equal_outputs(twin.seen, real.seen)
    return found


def _differing(expected: Snapshot, events: Sequence[Event]) -> set[str]:
    paths: set[str] = set()
    for values in map(values_of, events):
        paths |= {found.path for found in mismatches(expected, values)} | (expected.keys() ^ values.keys())
        paths |= {path for path, item in expected.items() if type(item) is float and values.get(path) != item}
    return paths


def _mismatches(
    twin: Event, real: Event, capture: Capture, witnesses: Sequence[Snapshot]
) -> Iterator[tuple[Mismatch, bool]]:
    """The most telling first, each with whether a program of this kind promises otherwise."""
    if twin.kind is Kind.END:
        yield from zip(_left_behind(twin, real, witnesses), itertools.repeat(True))
        return
    yield from zip(mismatches(twin.seen.output, real.seen.output, witnesses), itertools.repeat(True))
    if capture.just_in_time:
        # For the others, it counts once a backward pass shows it.
        yield from zip(lost_gradients(twin.seen, real.seen), itertools.repeat(True))
    for path in {**twin.changed, **real.changed}:
        for mismatch in _of_variable(path, twin, real, capture, witnesses):
            yield mismatch, _is_promised(path, twin, capture)
    known = {*twin.before, *twin.changed, *twin.seen.output}
    shared = {
        path: tuple(name for name in names if name in known or name.startswith(EARLIER))
        for path, names in real.seen.shared.items()
    }
    if twin.kind is Kind.USE:
        yield from zip(newly_shared(twin.seen.shared, shared), itertools.repeat(True))


def _of_variable(
    path: str, twin: Event, real: Event, capture: Capture, witnesses: Sequence[Snapshot]
) -> Iterator[Mismatch]:
    began = [event.before.get(path, ()) for event in (twin, real)]
    if path not in twin.changed and (path not in twin.before or (capture.looks_inside and type(began[0]) is not Mark)):
        # Only the real run has it: a tool's own mark, or what the script's own compiler notes down.
        return
    if not any(isinstance(mark, Mark) for mark in began) and not _is_near(*began):
        return
    if path.startswith(KEYS) and began[0] != began[1]:
        return
    sides = [
        event.changed.get(path) or twin.was.get(path) or ({} if isinstance(mark, (Mark, tuple)) else {path: mark})
        for event, mark in zip((twin, real), began)
    ]
    if all(sides):
        # Text may spell out a number, with its rounding.
        is_text = isinstance(sides[0].get(path), str) and not path.startswith(KEYS)
        spells_a_number = is_text and any(map(str.isdigit, sides[0][path]))
        yield from () if spells_a_number else mismatches(sides[0], sides[1], witnesses)
    elif path in real.before or path in real.changed or not path.endswith(".grad"):
        texts = [
            show(next(iter(side.values()))) if side else "unset" if mark == () else "as it was"
            for side, mark in zip(sides, began)
        ]
        yield Mismatch(path, "structure", texts[0], texts[1])


def _is_promised(path: str, twin: Event, capture: Capture) -> bool:
    before, after = twin.before.get(path), twin.changed.get(path, {}).get(path)
    is_written_to = isinstance(before, Mark) and (after is None or tuple(getattr(after, "shape", ())) == before.shape)
    if path.endswith(".grad") or (is_written_to and path.startswith(("args", "kwargs"))):
        return True
    if capture.just_in_time:
        return not capture.may_be_asked_about
    return twin.kind is Kind.USE and isinstance(before, Mark) and path.startswith("model.")


def _left_behind(twin: Event, real: Event, witnesses: Sequence[Snapshot]) -> Iterator[Mismatch]:
    """Tensors first, and then counts."""
    expected, got = values_of(twin), values_of(real)
    for kind in (torch.Tensor, int):
        both = [path for path, item in expected.items() if all(_is_a(it, kind) for it in (item, got.get(path)))]
        yield from mismatches({path: expected[path] for path in both}, got, witnesses)


def _is_a(item: object, kind: type) -> bool:
    return isinstance(item, kind) and not isinstance(item, bool)
