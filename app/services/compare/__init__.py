"""The answer to "Can I upgrade?", from stored results."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal

from pydantic import Field
from sqlalchemy.orm import Session

from canitrace.app.rules.all_clear import NOT_RUN, AllClear, Gap, Judgement, Reading, judge
from canitrace.app.rules.changes import WORKING, ChangeKind, Side
from canitrace.app.rules.chunks import in_parts
from canitrace.app.rules.drift import EAGER, Numbers, reading
from canitrace.app.rules.reviews import CellKey, Observation
from canitrace.app.rules.speed import Pace
from canitrace.app.rules.text import counted
from canitrace.app.services.compare.numbers import NumbersOf
from canitrace.app.services.compare.paces import PaceOf, of_cells, unmeasured
from canitrace.app.services.compare.shapes import (
    ComparedCell,
    ComparedColumn,
    ComparedNumbers,
    ComparedSpeed,
    PackageChange,
)
from canitrace.app.services.compare.shapes import Comparison as Comparison
from canitrace.app.services.compare.side_by_side import FollowUp, Row, Scope, SideBySide
from canitrace.app.services.filters import MOST_ON_A_PAGE, Offset
from canitrace.app.services.results import observations
from canitrace.app.services.results.observations import MOST_GAPS
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.results import Setup
from canitrace.probe.contract.backends import runnable

# A model's name and id, by revision.
_Names = dict[int, tuple[str, int]]
# A "cell", a "drift" or a "gap" with no row, and its place among those.
_Asked = tuple[str, int]


_FILES_LOAD = " The saved files load, and give the right values."
DIFFERENCES = tuple(kind for kind in ChangeKind if kind is not ChangeKind.NOT_COMPARABLE)
EVERYTHING = (*ChangeKind, None)


class ComparisonQuery(Scope):
    show: ChangeKind | Literal["differences", "all"] = "differences"
    limit: int = Field(default=100, ge=1, le=MOST_ON_A_PAGE)
    offset: Offset = 0

    @property
    def kinds(self) -> Collection[ChangeKind | None]:
        if isinstance(self.show, ChangeKind):
            return [self.show]
        return DIFFERENCES if self.show == "differences" else EVERYTHING


def compare(
    session: Session, scope: Scope, kinds: Collection[ChangeKind | None], limit: int | None, offset: int = 0
) -> Comparison:
    """The most pressing first. Among `kinds`, None stands for cells that are the same on both sides."""
    return of_sides(session, SideBySide(session, scope), kinds, limit, offset)


def of_sides(
    session: Session, both: SideBySide, kinds: Collection[ChangeKind | None], limit: int | None, offset: int = 0
) -> Comparison:
    rows, tally, names = both.rows, Counter(row.kind for row in both.rows), both.names
    rows.sort(key=lambda row: (EVERYTHING.index(row.kind), names[row.cell.revision_id], row.cell))
    shown = [row for row in rows if row.kind in kinds]
    numbers = NumbersOf(session, both)
    drifts = sorted(_numbers(numbers, names), key=lambda each: (list(Numbers).index(each.state), each.model, each.how))
    paces = sorted(of_cells(session, both), key=lambda each: (list(Pace).index(each.pace), -(each.ratio or 0)))
    readings: list[tuple[int | None, _Asked, Reading]] = [
        *((None, ("gap", index), NOT_RUN) for index in range(len(both.without_rows))),
        *((row.cell.revision_id, ("cell", index), both.reading_of(row)) for index, row in enumerate(rows)),
        *((None, ("drift", at), read) for at, it in enumerate(drifts) if (read := reading(it.state, it.summary))),
    ]
    judged = judge(readings)
    open_rows = [(rows[index], why) for (what, index), why in judged.gaps.items() if what == "cell"]
    open_drifts = [drifts[index] for what, index in judged.gaps if what == "drift"]
    gaps = [*both.without_rows, *_gaps(session, both, open_rows[:MOST_GAPS], names), *map(_gap_of, open_drifts)]
    compared, states = len(rows) - tally[ChangeKind.NOT_COMPARABLE], Counter(each.state for each in drifts)
    return Comparison(
        before=_column(both.before),
        after=_column(both.after),
        all_clear=judged.answer,
        answer=_answer(judged, both, compared, tally[ChangeKind.REGRESSED], states),
        blocking=len(judged.against),
        not_known=gaps[:MOST_GAPS],
        not_known_count=len(judged.gaps),
        compared=compared,
        same=tally[None],
        counts={kind: tally[kind] for kind in ChangeKind if tally[kind]},
        packages=_package_changes(session, rows),
        both_changed=bool(both.mixed_pairs),
        to_run=_to_run(both, numbers, paces),
        total=len(shown),
        cells=cells_of(session, both, shown[offset : None if limit is None else offset + limit]),
        drift=drifts[:limit],
        drift_counts=states,
        speed=[_speed(each, names) for each in [each for each in paces if each.before or each.after][:limit]],
        speed_counts=Counter(each.pace for each in paces),
    )


def cells_of(session: Session, both: SideBySide, rows: list[Row]) -> list[ComparedCell]:
    return [cell for some in in_parts(rows) for cell in _cells(session, both, some, both.names)]


def _to_run(both: SideBySide, numbers: NumbersOf, paces: list[PaceOf]) -> dict[FollowUp, int]:
    cells = {each: both.cells_for(each) for each in FollowUp} | {FollowUp.MEASURE: unmeasured(paces)}
    counts = {each: sum(bool(runnable(cell.backend)) for cell in some) for each, some in cells.items()}
    return counts | {FollowUp.DRIFT: len(numbers.open), FollowUp.BLAME: counts[FollowUp.BLAME] + len(numbers.to_blame)}


def _answer(
    judged: Judgement[_Asked], both: SideBySide, compared: int, regressed: int, states: Counter[Numbers]
) -> str:
    asked = len(both.rows) + len(both.without_rows)
    against, gaps = (sum(what != "drift" for what, _ in each) for each in (judged.against, judged.gaps))
    cells, runs = counted(compared, "cell"), counted(states.total() - states[Numbers.NONE], "run")
    if judged.answer is AllClear.YES:
        numbers = "stay the same" if states[Numbers.SAME] else "were not compared"
        saved = [row.cell.revision_id in both.saved for row in both.rows]
        of_eager = f" Eager's numbers {numbers}." * (not all(saved))
        return f"Yes: nothing gets worse in the {cells} compared.{of_eager}" + _FILES_LOAD * any(saved)
    lost, unknown = against - regressed, states[Numbers.NOT_KNOWN] + states[Numbers.NOT_RUN]
    worse = [f"{regressed:,} regressed"] * bool(regressed) + [f"{lost:,} worked and can no longer be run"] * bool(lost)
    harms = [f"of {cells} compared, {', and '.join(worse)}"] * bool(worse)
    harms += [f"eager's numbers drift in {states[Numbers.DRIFTED]:,} of {runs}"] * bool(states[Numbers.DRIFTED])
    unchecked = [f"{gaps:,} of {counted(asked, 'cell')} {'was' if gaps == 1 else 'were'} not checked"] * bool(gaps)
    unchecked += [f"eager's numbers were not compared in {unknown:,} of {runs}"] * bool(unknown)
    if not harms:
        return f"Not known: {', and '.join(unchecked) or 'no cell has run on both sides'}."
    return f"Not as it is: {'; '.join(harms)}." + f" Also, {', and '.join(unchecked)}." * bool(unchecked)


def _numbers(numbers: NumbersOf, names: _Names) -> Iterator[ComparedNumbers]:
    for each in numbers.standings:
        revision_id, scenario, device = each.subject
        name = _cell_name(CellKey(revision_id, 0, EAGER, scenario, device), names)
        found = ComparedNumbers(**name, state=each.state, summary=each.summary, blame=numbers.blame_for(each))
        if finding := each.finding:
            drift = finding.drift
            found.mismatch, found.submodule, found.origin = drift.mismatch, drift.submodule, finding.origin
            # Beside a drift, the summary does not say what was left unknown.
            found.notes = [*drift.notes, *drift.unknown * bool(drift.mismatch)]
        yield found


def _gap_of(numbers: ComparedNumbers) -> Gap:
    return Gap(**numbers.model_dump(include={"model", "backend", "scenario", "device"}), why=numbers.summary)


def _speed(found: PaceOf, names: _Names) -> ComparedSpeed:
    sides = {"before": found.before, "after": found.after}
    return ComparedSpeed(
        **_cell_name(found.cell, names), pace=found.pace, ratio=found.ratio, summary=found.summary, **sides
    )


def _column(track: Track) -> ComparedColumn:
    return ComparedColumn(name=track.name, torch=track.environment.torch, transformers=track.environment.transformers)


def _cell_name(cell: CellKey, names: _Names) -> dict[str, Any]:
    model, model_id = names[cell.revision_id]
    return {
        "model": model,
        "model_id": model_id,
        "backend": cell.backend,
        "scenario": cell.scenario,
        "device": cell.device,
    }


def _gaps(session: Session, both: SideBySide, rows: list[tuple[Row, str]], names: _Names) -> Iterator[Gap]:
    """Each names the side that says least, with that side's own words."""
    results = observations.load(
        session, (side.result_id for row, _ in rows for side in (row.before, row.after) if side)
    )
    for row, why in rows:
        sides = [(both.after.name, row.after), (both.before.name, row.before)]
        if missing := [column for column, side in sides if side is None]:
            yield Gap(**_cell_name(row.cell, names), environment=" and ".join(missing[::-1]), why=NOT_RUN.why)
            continue
        column, least = min(((name, side) for name, side in sides if side), key=lambda each: _says(each[1].side))
        yield observations.gap(results[least.result_id], column, why)


def _says(side: Side) -> tuple[bool, bool, bool]:
    return side.is_answer, side.verdict in WORKING, side.tight_limit is None


def _cells(session: Session, both: SideBySide, rows: list[Row], names: _Names) -> Iterable[ComparedCell]:
    results = observations.load(session, (side.result_id for row in rows for side in (row.before, row.after) if side))
    for row in rows:
        before, after = (results[side.result_id] if side else None for side in (row.before, row.after))
        yield ComparedCell(
            **_cell_name(row.cell, names),
            kind=row.kind,
            reason=row.difference.reason if row.difference else None,
            before=observations.brief(before, both.before.name) if before else None,
            after=observations.brief(after, both.after.name) if after else None,
            confirmed=row.confirmed,
            blame=both.blame_for(row),
        )


def _package_changes(session: Session, rows: list[Row]) -> list[PackageChange]:
    old, new = _packages(session, (row.before for row in rows)), _packages(session, (row.after for row in rows))
    leading = {"torch": 0, "transformers": 1, "python": 2}
    names = sorted(old | new, key=lambda name: (leading.get(name, 3), name)) if old and new else []
    return [PackageChange(name=n, before=old.get(n), after=new.get(n)) for n in names if old.get(n) != new.get(n)]


def _packages(session: Session, column: Iterable[Observation | None]) -> dict[str, str]:
    """What most of its cells ran with, as some models bring packages of their own."""
    commonest = Counter(each.setup_id for each in column if each and each.side.is_answer).most_common(1)
    setup = session.get_one(Setup, commonest[0][0]) if commonest else None
    return {"python": setup.python, **setup.packages} if setup else {}
