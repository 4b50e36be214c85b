"""Is all well? The one rule behind exit codes, pages, notices, JUnit and badges.

Each cell that was asked about gets a reading, and `judge` adds the readings up. Taking a result away only ever turns a
reading into a gap, so it never turns the answer into yes.

A backend is `named` unless it came with the default ones. Those ask only for what the machine has the tools for.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Generic, TypeVar

from pydantic import BaseModel, Field

from canitrace.app.rules.changes import (
    OTHER_REFERENCES,
    WORKING,
    ChangeKind,
    Side,
    as_compared,
    compare,
    have_other_references,
)
from canitrace.app.rules.labels import way_of
from canitrace.app.rules.text import counted
from canitrace.probe.contract import FINDINGS, Device, Fault, Scenario, Verdict

_Cell = TypeVar("_Cell", bound=Hashable)


class AllClear(StrEnum):
    YES = "yes"
    NO = "no"
    NOT_KNOWN = "not_known"


class Weight(Enum):
    FOR = auto()
    AGAINST = auto()
    # The evidence that was asked for is missing.
    GAP = auto()
    # There is none to be had, as of a backend that the release lacks. The model's other cells must speak for it.
    MOOT = auto()


@dataclass(frozen=True)
class Reading:
    weight: Weight
    why: str = ""


@dataclass(frozen=True)
class Judgement(Generic[_Cell]):
    answer: AllClear
    against: list[_Cell]
    # With the reason for each.
    gaps: dict[_Cell, str]


class Gap(BaseModel):
    """Something that was asked about, and not checked. What it leaves null, it covers the whole of."""

    model: str | None = None
    environment: str | None = None
    backend: str | None = None
    scenario: Scenario | None = None
    device: Device | None = None
    why: str
    result_id: int | None = Field(default=None, description="The result that says nothing, if there is one.")


FINE, NOT_RUN = Reading(Weight.FOR), Reading(Weight.GAP, "It was not run.")
NEW_FINDING = Reading(Weight.GAP, "It has a finding, and no earlier result to hold it to.")
_WORSE = Reading(Weight.AGAINST)
_NO_ANSWER = Reading(Weight.GAP, "It could not be run.")
# The machine may lack one backend's tools, or what all need: a driver, or transformers. Only the column shows which.
_LACKED = Reading(Weight.MOOT, _NO_ANSWER.why)
_MOOT = {
    Verdict.UNAVAILABLE: Reading(Weight.MOOT, "It is not available."),
    Verdict.UNVERIFIED: Reading(Weight.MOOT, "It could not be compared with eager."),
    Verdict.BROKEN: Reading(Weight.MOOT, "The model itself does not run."),
}
_UNLOADED = {Verdict.UNAVAILABLE: "It cannot be loaded there.", Verdict.UNVERIFIED: "Its values were not compared."}
_MOST_WAYS_NAMED = 6


def judge(
    readings: Iterable[tuple[Hashable, _Cell, Reading]], column_of: Callable[[_Cell], Hashable] = lambda _: None
) -> Judgement[_Cell]:
    """Takes each cell with its model. Yes needs no gap, and evidence for every model."""
    cells = list(readings)
    spoken_in = {(model, column_of(cell)) for model, cell, reading in cells if reading.weight is not Weight.MOOT}
    spoken_for = {model for model, _ in spoken_in}
    against = [cell for _, cell, reading in cells if reading.weight is Weight.AGAINST]
    gaps = {
        cell: each.why
        for model, cell, each in cells
        if each.weight is Weight.GAP
        or model not in spoken_for
        or (each is _LACKED and (model, column_of(cell)) not in spoken_in)
    }
    answer = AllClear.NO if against else AllClear.NOT_KNOWN if gaps or not cells else AllClear.YES
    return Judgement(answer, against, gaps)


def is_right(now: Side | None, scenario: Scenario, named: bool = True) -> Reading:
    """For a cell on its own, where any finding counts against."""
    if now is None:
        return NOT_RUN
    if not now.is_answer:
        return _NO_ANSWER if named or now.verdict is not Verdict.UNAVAILABLE else _LACKED
    if now.verdict in FINDINGS:
        return _WORSE
    is_lacked = now.verdict is Verdict.UNAVAILABLE and now.fault is Fault.BACKEND
    if now.loads and (is_lacked or (now.verdict is Verdict.UNVERIFIED and not now.is_reference)):
        # A saved program has one cell in each environment, so no other can speak for it there.
        return Reading(Weight.GAP, _UNLOADED[now.verdict])
    return FINE if _keeps_its_promise(now, scenario) else _MOOT[now.verdict]


def has_held(known: Side | None, now: Side, scenario: Scenario, named: bool = True) -> Reading:
    """For a baseline or a sweep, which pass a finding that they know of. One that they have never met does not pass."""
    if known and known.is_answer and not (known.verdict is Verdict.UNAVAILABLE and now.verdict in FINDINGS):
        return is_no_worse(known, now, scenario, named)
    reading = is_right(now, scenario, named)
    return NEW_FINDING if reading is _WORSE else reading


def is_no_worse(before: Side | None, after: Side | None, scenario: Scenario, named: bool = True) -> Reading:
    """For two sides of a cell, where only a step for the worse counts against."""
    if before is None or after is None:
        return Reading(Weight.GAP, "It was not run on both sides." if before or after else NOT_RUN.why)
    if not named and before.verdict is after.verdict is Verdict.UNAVAILABLE:
        return _MOOT[Verdict.UNAVAILABLE] if after.is_answer else _LACKED
    if not (before.is_answer and after.is_answer):
        return _NO_ANSWER
    if have_other_references(before, after):
        return Reading(Weight.GAP, OTHER_REFERENCES.reason)
    before, after = as_compared(before, after)
    difference = compare(before, after)
    if difference is None:
        if before.tight_limit is not None and not _keeps_its_promise(after, scenario):
            return Reading(Weight.GAP, "Its time limit ended it.")
        return FINE if _keeps_its_promise(after, scenario) else _MOOT.get(after.verdict, FINE)
    if difference.kind is ChangeKind.REGRESSED:
        return _WORSE
    cut_short = (each.tight_limit is not None and not _keeps_its_promise(each, scenario) for each in (before, after))
    if any(cut_short) and not _keeps_its_promise(after, scenario):
        return Reading(Weight.GAP, "Its time limit ended it on one side.")
    if difference.kind is ChangeKind.REMOVED:
        return _WORSE if before.verdict in (*WORKING, Verdict.UNVERIFIED) else _MOOT[Verdict.UNAVAILABLE]
    if before.probe == after.probe:
        if _keeps_its_promise(after, scenario):
            return FINE
        if Verdict.UNAVAILABLE is before.verdict or Verdict.BROKEN is before.verdict is after.verdict:
            return _MOOT[before.verdict]
    # A side that shows nothing of the program may hide a step for the worse.
    hides = difference.kind is ChangeKind.NOT_COMPARABLE or before.verdict in _MOOT or after.verdict in _MOOT
    return Reading(Weight.GAP, difference.reason) if hides else FINE


def survives(before: Side | None, after: Side | None, scenario: Scenario, named: bool = True) -> Reading:
    """For an upgrade. A saved program that works on neither side mostly lacks its inputs or a package of its own."""
    reading = is_no_worse(before, after, scenario, named)
    if reading is FINE and before and after and after.loads and as_compared(before, after)[1].verdict not in WORKING:
        return Reading(
            Weight.GAP, "The saved file works on neither side, so nothing shows what the upgrade does to it."
        )
    return reading


def in_lines(gaps: Sequence[Gap], most: int, total: int | None = None) -> list[str]:
    """A line for each model and reason. `total` counts the gaps of which these are the first."""
    shown = alike(gaps)[:most]
    lines = [f"{where}: {why}" if where else why for where, why, _ in shown]
    more = (total or len(gaps)) - sum(count for *_, count in shown)
    return [*lines, f"and {counted(more, 'more cell')}"] if more else lines


def alike(gaps: Sequence[Gap]) -> list[tuple[str, str, int]]:
    """For each model and reason: where, why, and how many gaps that stands for."""
    found: defaultdict[tuple[str | None, str], list[Gap]] = defaultdict(list)
    for gap in gaps:
        found[gap.model, gap.why].append(gap)
    return [(_where(some), why, len(some)) for (_, why), some in found.items()]


def _keeps_its_promise(side: Side, scenario: Scenario) -> bool:
    """A model at full size has no weights to run, so a capture is all that is asked of it."""
    return side.verdict in WORKING or (side.verdict is Verdict.UNVERIFIED and scenario is Scenario.FULL_SIZE)


def _where(gaps: Sequence[Gap]) -> str:
    by_column: defaultdict[str | None, list[str]] = defaultdict(list)
    for gap in gaps:
        by_column[gap.environment] += [way_of(gap.backend, gap.scenario, gap.device)] if gap.backend else []
    places = []
    for column, ways in by_column.items():
        cells = counted(len(ways), "cell") if len(ways) > _MOST_WAYS_NAMED else ", ".join(ways)
        places.append(" on ".join(filter(None, [cells, column])))
    return ", ".join(filter(None, [gaps[0].model, "; ".join(filter(None, places))]))
