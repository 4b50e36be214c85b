"""The rules: from what the twin and the real run each did, to a ruling on each event and on how the script ended."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch

from ..contract import (
    Caveat,
    Failure,
    Fault,
    Mismatch,
    Occasion,
    Outcome,
    Symptom,
    SymptomKind,
    Verdict,
)
from ..failures import headline
from ..judge.compare import explain, mismatches
from ..judge.snapshot import is_blank
from .differences import Others, began_alike, compare, values_of
from .events import Capture, Ending, Event, Journal, Kind
from .runs import Role

LEFT = -1
# Of eager's answers, no two may be alike, before a program that repeats itself is taken to draw nothing.
_ENOUGH_DRAWS = 8
# Caveats after which the script must still be left with eager's values.
_EXPLAIN_NOTHING = {"signed_zero", "shared_memory"}
_ASTRAY = "the two runs came to it with other values, so it cannot be compared"


@dataclass
class Ruling:
    # Without its values. LEFT stands for what the script is left with.
    index: int
    event: Event
    verdict: Verdict | None = None
    text: str = ""
    failure: Failure | None = None
    mismatch: Mismatch | None = None
    symptom: Symptom | None = None
    fault: Fault | None = None
    caveats: list[Caveat] = field(default_factory=list)
    # Some values were compared, and agree.
    agrees: bool = False
    # The path of an output that depends on draws.
    random: str = ""
    # Eager drew random numbers, or had before.
    drew: bool = False


class Evidence:
    def __init__(self, first: Journal, real: Journal, counts_decide: bool) -> None:
        self.first, self.twin, self.real = first, first, real
        self.captures = real.ending.captures
        self.others: list[tuple[Role, Journal]] = []
        self.rulings: dict[int, Ruling] = {}
        self._counts_decide = counts_decide
        self.rule_again()

    def follow(self, guided: Journal) -> None:
        self.twin = guided
        self.rule_again()

    def add(self, role: Role, journal: Journal) -> None:
        self.others.append((role, journal))
        for ruling in self.doubts():
            self.rulings[ruling.index] = self._on_event(ruling.index)

    def doubts(self) -> list[Ruling]:
        return [ruling for ruling in self.rulings.values() if ruling.mismatch or ruling.text == _ASTRAY]

    def rule_again(self) -> None:
        self.rulings = {}
        for index in range(len(self.real)):
            real = self.real.read(index)
            if real is None or not real.is_like(self.twin.read(index)):
                break
            self.rulings[index] = self._on_event(index)
        if self.are_in_step and self.real.kept("left") and self.twin.kept("left"):
            self.rulings[LEFT] = self._on_event(LEFT)

    @property
    def are_in_step(self) -> bool:
        return len(self.rulings.keys() - {LEFT}) == len(self.real) == len(self.twin)

    def _read(self, journal: Journal, index: int) -> Event | None:
        event: Event | None = journal.kept("left") if index == LEFT else journal.read(index)
        return event

    def _others(self, index: int, like: Event) -> Others:
        found = Others()
        lists = {Role.LATE: found.repeated, Role.RESEEDED: found.reseeded}
        for role, journal in self.others:
            event = self._read(journal, index)
            if event and like.is_like(event) and not event.failure:
                lists.get(role, found.rounded).append(event)
            elif role is Role.LATE:
                # It took another way through the script, so none of the values repeat.
                found.repeated.append(Event(like.kind))
        return found

    def _on_event(self, index: int) -> Ruling:
        twin, real = self._read(self.twin, index), self._read(self.real, index)
        assert twin is not None and real is not None
        light = replace(real, before={}, seen=type(real.seen)(), changed={}, generators={}, recipe=twin.recipe)
        ruling = Ruling(index, light, drew=bool(twin.seen.drew))
        capture = self.captures[real.capture] if real.capture is not None else Capture(-1, "", None)
        if unjudged := real.unjudged or twin.unjudged:
            return replace(ruling, verdict=Verdict.UNVERIFIED, text=unjudged, fault=Fault.MODEL)
        if real.failure or twin.failure:
            return _on_errors(ruling, twin, real, capture)
        if real.kind in (Kind.CAPTURE, Kind.STEP):
            return ruling
        never_written = [path for event, path in self.real.ending.never_written if event == index]
        found = compare(twin, real, capture, self._others(index, twin), never_written)
        ruling.caveats = found.caveats
        if found.unrepeatable:
            text = f"two eager runs with equal seeds differ in {found.unrepeatable}"
            return replace(ruling, verdict=Verdict.UNVERIFIED, text=text, fault=Fault.MODEL)
        if found.mismatch and index == LEFT:
            return self._on_what_is_left(ruling, found.mismatch, twin)
        if found.mismatch and capture.customised:
            return replace(ruling, verdict=Verdict.UNVERIFIED, text=capture.customised, fault=Fault.MODEL)
        if found.mismatch and not began_alike(twin, real, capture):
            return replace(ruling, verdict=Verdict.UNVERIFIED, text=_ASTRAY, fault=Fault.MODEL)
        if found.mismatch:
            return _on_mismatch(ruling, found.mismatch)
        if found.random and index != LEFT:
            text = f"{found.random} depends on random numbers, which this backend draws in its own way"
            return replace(ruling, verdict=Verdict.UNVERIFIED, text=text, random=found.random)
        return replace(ruling, agrees=not all(map(is_blank, values_of(twin).values())))

    def _on_what_is_left(self, ruling: Ruling, mismatch: Mismatch, twin: Event) -> Ruling:
        """It is a finding only where no call has shown or excused a difference, so that the calls cannot be why."""
        earlier = [other for index, other in self.rulings.items() if index != LEFT]
        kinds = {caveat.kind for other in earlier for caveat in other.caveats}
        events = filter(None, (self.twin.read(other.index) for other in earlier))
        is_count = not isinstance(values_of(twin).get(mismatch.path), torch.Tensor)
        promised = all(capture.just_in_time and not capture.looks_inside for capture in self.captures)
        if any(other.verdict and not other.random for other in earlier):
            return ruling
        excused = any(event.astray or event.dropped or event.failure for event in events) or kinds - _EXPLAIN_NOTHING
        found = _on_mismatch(ruling, mismatch)
        if excused or (is_count and not (promised and self._counts_decide)):
            # More twins may yet explain it.
            return replace(ruling, mismatch=mismatch, caveats=[Caveat("left_behind", found.text)] * (not is_count))
        return found

    def needs_more_draws(self) -> bool:
        return any(count < _ENOUGH_DRAWS for _, count in self._repeating_programs())

    def on_frozen_draws(self) -> Iterator[Ruling]:
        """A constant is not a sample."""
        for ruling, count in self._repeating_programs():
            if count >= _ENOUGH_DRAWS:
                text = f"{ruling.random} is the same on every call, where eager draws new random numbers"
                symptom = Symptom(SymptomKind.CONSTANT, ruling.random)
                yield replace(ruling, verdict=Verdict.FRAGILE, text=text, symptom=symptom)

    def _repeating_programs(self) -> Iterator[tuple[Ruling, int]]:
        """The second use of each that gives one answer where eager never does, and how many of eager's show that."""
        drawn = [ruling for ruling in self.rulings.values() if ruling.random and ruling.event.kind is Kind.USE]
        for number in dict.fromkeys(ruling.event.capture for ruling in drawn):
            first, *later = [ruling for ruling in drawn if ruling.event.capture == number]
            path, twins = first.random, [self.twin, *(it for role, it in self.others if role is Role.RESEEDED)]

            def answers(journals: list[Journal], rulings: list[Ruling], path: str = path) -> list[dict[str, object]]:
                events = (journal.read(ruling.index) for journal in journals for ruling in rulings)
                return [{path: event.seen.output[path]} for event in events if event and path in event.seen.output]

            programs, eagers = answers([self.real], [first, *later[:3]]), answers(twins, [first, *later[:3]])
            is_constant = len(programs) > 1 and not any(any(mismatches(programs[0], other)) for other in programs)
            if is_constant and all(any(mismatches(*pair)) for pair in itertools.combinations(eagers, 2)):
                yield later[0], len(eagers)

    def on_the_ending(self) -> Iterator[Ruling]:
        first, twin, real = self.first.ending, self.twin.ending, self.real.ending
        end = Ruling(LEFT, Event(Kind.END, location=real.failure.location if real.failure else None))
        if real.failure and real.raised_by is None and not first.excuse:
            line = headline(real.failure)
            if real.excuse and real.excuse.fault is Fault.MACHINE:
                yield _excused(end, real.excuse)
            elif ends_alike(first, real) and real.in_machinery:
                yield _on_failure(end, real.failure, f"raises {line}")
            elif ends_alike(twin, real) and not ends_alike(first, real):
                text = f"the script stops with {line}, as it does when eager gives it the program's values"
                is_explained = any(ruling.verdict for ruling in self.rulings.values())
                yield replace(end, caveats=[Caveat("own_check", text)] * (not is_explained))
            elif not ends_alike(first, real):
                yield _on_failure(end, real.failure, f"the script raises, which it does not in eager: {line}")
        is_caught_in_eager = real.raised_by != first.raised_by
        last = self.rulings.get(real.raised_by) if real.raised_by is not None and is_caught_in_eager else None
        if real.failure and last and not last.verdict:
            # Eager raises there too, but an error that the script is ready for.
            text = f"{headline(real.failure)}; eager raises another kind of error, which the script catches"
            yield _on_failure(last, real.failure, text)
        compared = len(self.rulings.keys() - {LEFT})
        rests = (journal.read(compared) for journal in (self.real, self.twin, self.first))
        if rest := next((event for event in rests if event), None):
            text = "the two runs take other ways through the script, so nothing from here on is compared"
            yield Ruling(compared, Event(Kind.END, location=rest.location), Verdict.UNVERIFIED, text, fault=Fault.MODEL)
        if where := self.real.unwatched or self.first.unwatched:
            text = f"programs are also captured or called {where}, and those calls are not compared"
            yield Ruling(LEFT, Event(Kind.END), Verdict.UNVERIFIED, text, fault=Fault.MODEL)


def ends_alike(first: Ending, second: Ending) -> bool:
    one, other = first.failure, second.failure
    if one is None or other is None:
        return one is other
    return (one.type, one.location) == (other.type, other.location)


def _occasion(event: Event) -> Occasion:
    return Occasion.EXAMPLE if event.count <= 1 and event.kind is not Kind.END else Occasion.OTHER_INPUTS


def _excused(ruling: Ruling, excuse: Outcome) -> Ruling:
    return replace(ruling, verdict=excuse.verdict, text=excuse.summary, failure=excuse.error, fault=excuse.fault)


def _on_failure(ruling: Ruling, failure: Failure, text: str) -> Ruling:
    symptom = Symptom(SymptomKind.RAISES, headline(failure), _occasion(ruling.event))
    return replace(ruling, verdict=Verdict.FAIL, text=text, failure=failure, symptom=symptom)


def _on_mismatch(ruling: Ruling, mismatch: Mismatch) -> Ruling:
    occasion = _occasion(ruling.event)
    # Shared memory does its harm later, at the caller's next write.
    verdict = Verdict.WRONG if occasion is Occasion.EXAMPLE and mismatch.kind != "memory" else Verdict.FRAGILE
    symptom = Symptom(SymptomKind.DIFFERS, occasion=occasion, mismatch=mismatch)
    return replace(ruling, verdict=verdict, text=explain(mismatch), mismatch=mismatch, symptom=symptom)


def _on_errors(ruling: Ruling, twin: Event, real: Event, capture: Capture) -> Ruling:
    if excuse := real.excuse or twin.excuse:
        return _excused(ruling, excuse)
    is_call = real.kind in (Kind.USE, Kind.BACKWARD)
    if real.failure and not (twin.failure and is_call):
        if capture.customised:
            return replace(ruling, verdict=Verdict.UNVERIFIED, text=capture.customised, fault=Fault.MODEL)
        return _on_failure(ruling, real.failure, headline(real.failure))
    assert twin.failure is not None
    text = f"eager raises {headline(twin.failure)}"
    if real.on_example or not is_call:
        return replace(ruling, verdict=Verdict.UNVERIFIED, text=text, fault=Fault.MODEL)
    caveats = [Caveat("missing_error", f"{text}; the captured program answers")] * (not real.failure)
    return replace(ruling, text=text + ", and so does the program" * bool(real.failure), caveats=caveats)
