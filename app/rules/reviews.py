"""What a run of a sweep has found, and what must be run again before that can be said."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import NamedTuple

from canitrace.app.rules.all_clear import Reading, Weight, has_held
from canitrace.app.rules.changes import (
    NOT_REPEATED,
    WORKING,
    ChangeKind,
    Difference,
    Side,
    compare,
    compare_rerun,
    is_regression,
    with_caveats,
)
from canitrace.app.rules.torch_or_transformers import Mover, mover
from canitrace.probe.contract import Device, Scenario, Verdict

_UNSTEADY = Difference(ChangeKind.FLAKY, "The same model gave another answer with the same packages.")
UNSETTLED = Reading(Weight.GAP, "It looks like a regression, and could not be run again. The next run tries again.")
_NOT_AGAIN = Reading(Weight.GAP, "It looks worse, and the earlier side cannot be judged again in the same way.")
_NO_TIME = Reading(Weight.GAP, "It had less time than it took when it was last checked.")
_MOVED_BY = {
    Mover.EDIT: "The edit of the model did it.",
    Mover.COLUMN: "The column did it, and not the edit of the model.",
    Mover.UNCLEAR: "The model was edited and its column moved; which of them did it is unclear.",
}


class Place(NamedTuple):
    model_id: int
    track_id: int
    backend: str
    scenario: Scenario
    device: Device


class CellKey(NamedTuple):
    revision_id: int
    environment_id: int
    backend: str
    scenario: Scenario
    device: Device


@dataclass(frozen=True)
class Observation:
    result_id: int
    cell: CellKey
    setup_id: int
    reusable: bool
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
    backends_named: bool = True


@dataclass(frozen=True)
class Finding:
    difference: Difference
    # The place itself, unless two columns side by side were compared.
    before_place: Place
    place: Place
    before: Observation
    after: Observation
    rerun: Observation | None = None
    moved_by: Mover | None = None

    @property
    def reason(self) -> str:
        return f"{self.difference.reason} {_MOVED_BY[self.moved_by]}" if self.moved_by else self.difference.reason


@dataclass
class Review:
    """Its findings are final only when it has nothing to recheck or confirm. Those two give each cell's track."""

    to_recheck: dict[CellKey, int] = field(default_factory=dict)
    to_confirm: dict[CellKey, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    to_remember: dict[Place, Observation] = field(default_factory=dict)
    unconfirmed: set[Place] = field(default_factory=set)
    readings: dict[Place, Reading] = field(default_factory=dict)
    # The result that each reading is about.
    final: Mapping[Place, Observation] = field(default_factory=dict)


def review(evidence: Evidence) -> Review:
    return _Reviewer(evidence).review()


def heirs(track_ids: Sequence[int], new: Collection[int], dropped: Collection[int]) -> dict[int, int]:
    """The dropped column that each new one takes the place of: the nearest, with none that stays between them."""
    found = {}
    for _, stretch in groupby(track_ids, key=lambda each: each in new or each in dropped):
        ids = list(stretch)
        gone = [index for index, each in enumerate(ids) if each in dropped]
        for index, each in enumerate(ids):
            if gone and each in new:
                found[each] = ids[min((abs(other - index), other) for other in gone)[1]]
    return found


class _Reviewer:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._first = {place: _repeated(each, evidence.rechecked) for place, each in evidence.now.items()}
        self._final = {place: _repeated(each, evidence.confirmed) for place, each in self._first.items()}
        self._in_this_run = {each.cell: each for each in self._final.values()}
        to_remember = {place: each for place, each in self._final.items() if self._tells_more(place, each)}
        self._review = Review(to_remember=to_remember, final=self._final)
        self._reported: set[tuple[Verdict, CellKey]] = set()

    def review(self) -> Review:
        readings = self._review.readings
        for place in self._final:
            readings[place] = self._along_its_column(place)
            if readings[place] in (UNSETTLED, _NO_TIME):
                # What was seen before stands, so the next run looks into it again.
                self._review.to_remember.pop(place, None)
        for left, right in self._new_neighbours():
            reading = self._judge(left, self._final[left], right)
            is_due = right not in self._evidence.seen or right in self._evidence.unconfirmed
            if reading is UNSETTLED or (is_due and not self._final[left].side.is_answer):
                self._review.unconfirmed.add(right)
            alarms = reading is UNSETTLED or reading.weight is Weight.AGAINST
            if right not in self._evidence.seen or (alarms and readings[right].weight is not Weight.AGAINST):
                readings[right] = reading
        return self._review

    def _tells_more(self, place: Place, now: Observation) -> bool:
        """A night without an answer must not hide the change between the nights around it."""
        seen = self._evidence.seen.get(place)
        unchecked = now.side.verdict is Verdict.UNVERIFIED and seen and not _was_edited(seen, now)
        hides = unchecked and seen and seen.side.probe == now.side.probe and _incomparable(seen, now)
        return now.side.is_answer and not hides

    def _along_its_column(self, place: Place) -> Reading:
        seen, now = self._evidence.seen.get(place), self._final[place]
        if seen is None or not now.side.is_answer:
            return has_held(seen.side if seen else None, now.side, place.scenario, self._evidence.backends_named)
        before = self._earlier_side(place, seen)
        has_lost_its_answer = now.side.verdict not in (*WORKING, seen.side.verdict) and self._had_longer(seen, now)
        if has_lost_its_answer and (before is None or before.side.verdict is now.side.verdict):
            return _NO_TIME
        if before:
            return self._judge(place, before, place)
        reading = has_held(replace(seen.side, probe=now.side.probe), now.side, place.scenario)
        return _NOT_AGAIN if reading.weight is Weight.AGAINST else reading

    def _earlier_side(self, place: Place, seen: Observation) -> Observation | None:
        """As this canitrace judges it, within this run's time limit."""
        now = self._first[place]
        if seen.side.probe == now.side.probe and not self._had_longer(seen, now):
            return seen
        return None if seen.cell == now.cell else self._as_run_now(seen.cell, place)

    def _had_longer(self, seen: Observation, now: Observation) -> bool:
        cut_short = now.side.verdict is Verdict.TIMEOUT or now.side.tight_limit is not None
        return cut_short and seen.side.seconds > self._evidence.timeout_seconds and seen.side.tight_limit is None

    def _as_run_now(self, cell: CellKey, place: Place) -> Observation | None:
        """Asks for it, unless this run has already."""
        evidence = self._evidence
        if cell.environment_id in evidence.gone:
            return None
        if cell not in self._in_this_run and cell not in evidence.rechecked:
            self._review.to_recheck[cell] = place.track_id
        found = self._in_this_run.get(cell) or evidence.rechecked.get(cell)
        return found if found and found.side.is_answer else None

    def _new_neighbours(self) -> Iterator[tuple[Place, Place]]:
        """Once both columns are followed, whatever comes between them shows as a change along one."""
        seen, following = self._evidence.seen, dict(pairwise(self._evidence.track_ids))
        for left in self._final:
            right = left._replace(track_id=following.get(left.track_id, 0))
            if right not in self._final or self._final[left].cell == self._final[right].cell:
                continue
            sides = [(seen.get(place), self._first[place]) for place in (left, right)]
            followed = all(was and was.side.probe == now.side.probe for was, now in sides)
            as_before = all(was and was.side.shows_the_same(now.side) for was, now in sides)
            if right in self._evidence.unconfirmed or not (followed or as_before):
                yield left, right

    def _judge(self, before_place: Place, before: Observation, place: Place) -> Reading:
        first, final, rerun = self._first[place], self._final[place], None
        difference = compare(before.side, final.side)
        reading = has_held(before.side, final.side, place.scenario, self._evidence.backends_named)
        regressed = any(is_regression(before.side, each.side) for each in (first, final))
        # Neither is reusable beside an editable install, whose code changes under the same setup.
        same_setup = before.setup_id == final.setup_id and (before.reusable or final.reusable)
        if same_setup and not _was_edited(before, final):
            difference = difference if difference is None or _incomparable(before, final) else _UNSTEADY
            reading = Reading(Weight.GAP, _UNSTEADY.reason) if reading.weight is Weight.AGAINST else reading
        elif regressed and (final is first or _incomparable(before, final)):
            if first.cell not in self._evidence.confirmed:
                self._review.to_confirm[first.cell] = place.track_id
            return UNSETTLED
        elif _is_flaky(before.side, first.side, final.side):
            difference, final, rerun = NOT_REPEATED, first, final
        only_caveats = difference is None
        if not same_setup or _was_edited(before, final):
            difference = with_caveats(difference, before.side, final.side)
        told = before.side.verdict, final.cell
        if difference and difference.kind is not ChangeKind.NOT_COMPARABLE and told not in self._reported:
            self._reported.add(told)
            by = None if only_caveats or difference.kind is ChangeKind.FLAKY else self._mover(before, final, place)
            self._review.findings.append(Finding(difference, before_place, place, before, final, rerun, by))
        return reading

    def _mover(self, before: Observation, after: Observation, place: Place) -> Mover | None:
        if not _was_edited(before, after):
            return None
        if before.cell.environment_id == after.cell.environment_id:
            return Mover.EDIT
        edit_only = self._as_run_now(after.cell._replace(environment_id=before.cell.environment_id), place)
        return mover(before.side, after.side, edit_only.side if edit_only else None)


def _repeated(observation: Observation, repeats: Mapping[CellKey, Observation | None]) -> Observation:
    again = repeats.get(observation.cell)
    return again if again and again.side.is_answer else observation


def _is_flaky(before: Side, first: Side, again: Side) -> bool:
    """Either run may be the odd one, as the cell may have been run again for a comparison with another column."""
    return NOT_REPEATED in (compare_rerun(before, first, again), compare_rerun(before, again, first))


def _was_edited(was: Observation, now: Observation) -> bool:
    return was.cell.revision_id != now.cell.revision_id


def _incomparable(before: Observation, after: Observation) -> bool:
    difference = compare(before.side, after.side)
    return difference is not None and difference.kind is ChangeKind.NOT_COMPARABLE
