"""What a run of a sweep has found, and what must be run again before that can be said."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from app.rules.changes import ChangeKind, Difference, Side, compare, is_regression
from probe.contract import Backend, Device, Scenario, Verdict

NOT_REPEATED = Difference(ChangeKind.FLAKY, "It looked like a regression, but not when run again in a new process.")
_UNSTEADY = Difference(ChangeKind.FLAKY, "The same model gave another answer with the same packages.")


class Place(NamedTuple):
    model_id: int
    track_id: int
    backend: Backend
    scenario: Scenario
    device: Device


class CellKey(NamedTuple):
    revision_id: int
    environment_id: int
    backend: Backend
    scenario: Scenario
    device: Device


@dataclass(frozen=True)
class Observation:
    result_id: int
    cell: CellKey
    setup_id: int
    seconds: float
    side: Side


@dataclass(frozen=True)
class Evidence:
    # Oldest torch first.
    track_ids: Sequence[int]
    timeout_seconds: float
    now: Mapping[Place, Observation]
    seen: Mapping[Place, Observation]
    unconfirmed: Collection[Place] = ()
    # Cells that have been asked for again, with None where nothing came of it.
    rechecked: Mapping[CellKey, Observation | None] = field(default_factory=dict)
    confirmed: Mapping[CellKey, Observation | None] = field(default_factory=dict)
    # Environments in which nothing can be run any more.
    gone: Collection[int] = ()


@dataclass(frozen=True)
class Finding:
    difference: Difference
    before_track_id: int
    after_track_id: int
    before: Observation
    after: Observation
    rerun: Observation | None = None


@dataclass
class Review:
    """Its findings are final only when it has nothing to recheck or confirm. Those two give each cell's track."""

    to_recheck: dict[CellKey, int] = field(default_factory=dict)
    to_confirm: dict[CellKey, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    to_remember: dict[Place, Observation] = field(default_factory=dict)
    unconfirmed: set[Place] = field(default_factory=set)
    # How many look like regressions, but gave no answer when run again.
    unsettled: int = 0


def review(evidence: Evidence) -> Review:
    return _Reviewer(evidence).review()


class _Reviewer:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._first = {place: _repeated(each, evidence.rechecked) for place, each in evidence.now.items()}
        self._final = {place: _repeated(each, evidence.confirmed) for place, each in self._first.items()}
        self._in_this_run = {each.cell: each for each in self._final.values()}
        self._review = Review(to_remember={p: each for p, each in self._final.items() if self._tells_more(p, each)})
        self._reported: set[tuple[CellKey, CellKey]] = set()

    def review(self) -> Review:
        for place in self._final:
            if (before := self._earlier_side(place)) and not self._judge(place.track_id, before, place):
                # What was seen before stands, so the next run looks into it again.
                self._review.to_remember.pop(place, None)
        for left, right in self._new_neighbours():
            if not self._judge(left.track_id, self._final[left], right):
                self._review.unconfirmed.add(right)
        return self._review

    def _tells_more(self, place: Place, now: Observation) -> bool:
        """A night without an answer must not hide the change between the nights around it."""
        seen = self._evidence.seen.get(place)
        unchecked = now.side.verdict is Verdict.UNVERIFIED and seen and _is_followed(seen, now)
        return now.side.is_answer and not (unchecked and seen and _incomparable(seen, now))

    def _earlier_side(self, place: Place) -> Observation | None:
        evidence, now = self._evidence, self._first[place]
        seen = evidence.seen.get(place)
        if seen is None or seen.side.revision_id != now.side.revision_id or not now.side.is_answer:
            return None
        had_longer = now.side.verdict is Verdict.TIMEOUT and seen.seconds > evidence.timeout_seconds
        if seen.side.probe == now.side.probe and not had_longer:
            return seen
        if seen.cell == now.cell or seen.cell.environment_id in evidence.gone:
            return None
        if seen.cell not in self._in_this_run and seen.cell not in evidence.rechecked:
            self._review.to_recheck[seen.cell] = place.track_id
        return self._in_this_run.get(seen.cell) or evidence.rechecked.get(seen.cell)

    def _new_neighbours(self) -> Iterator[tuple[Place, Place]]:
        """Once both columns are followed, whatever comes between them shows as a change along one."""
        seen, following = self._evidence.seen, dict(pairwise(self._evidence.track_ids))
        for left in self._final:
            right = left._replace(track_id=following.get(left.track_id, 0))
            if right not in self._final or self._final[left].cell == self._final[right].cell:
                continue
            sides = [(seen.get(place), self._first[place]) for place in (left, right)]
            followed = all(was and _is_followed(was, now) for was, now in sides)
            as_before = all(was and _shows_the_same(was, now) for was, now in sides)
            if right in self._evidence.unconfirmed or not (followed or as_before):
                yield left, right

    def _judge(self, before_track_id: int, before: Observation, place: Place) -> bool:
        """False if it looks like a regression, and that is not settled."""
        first, final, rerun = self._first[place], self._final[place], None
        difference = compare(before.side, final.side)
        regressions = [is_regression(before.side, each.side) for each in (first, final)]
        if before.setup_id == final.setup_id and (before.side.reusable or final.side.reusable):
            # Neither is reusable beside an editable install, whose code changes under the same setup.
            difference = difference if difference is None or _incomparable(before, final) else _UNSTEADY
        elif any(regressions) and (final is first or _incomparable(before, final)):
            if first.cell not in self._evidence.confirmed:
                self._review.to_confirm[first.cell] = place.track_id
            self._review.unsettled += 1
            return False
        elif any(regressions) and not all(regressions):
            difference, final, rerun = NOT_REPEATED, first, final
        pair = before.cell, final.cell
        if difference and difference.kind is not ChangeKind.NOT_COMPARABLE and pair not in self._reported:
            self._reported.add(pair)
            self._review.findings.append(Finding(difference, before_track_id, place.track_id, before, final, rerun))
        return True


def _repeated(observation: Observation, repeats: Mapping[CellKey, Observation | None]) -> Observation:
    again = repeats.get(observation.cell)
    return again if again and again.side.is_answer else observation


def _is_followed(was: Observation, now: Observation) -> bool:
    return (was.side.revision_id, was.side.probe) == (now.side.revision_id, now.side.probe)


def _shows_the_same(was: Observation, now: Observation) -> bool:
    return (was.side.verdict, was.side.cause, was.side.breaks) == (now.side.verdict, now.side.cause, now.side.breaks)


def _incomparable(before: Observation, after: Observation) -> bool:
    difference = compare(before.side, after.side)
    return difference is not None and difference.kind is ChangeKind.NOT_COMPARABLE
