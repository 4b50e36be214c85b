"""The answer to "Can I upgrade?", from stored results."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from canitrace.app.rules.all_clear import NOT_RUN, AllClear, Gap, Judgement, judge
from canitrace.app.rules.changes import WORKING, ChangeKind, Side
from canitrace.app.rules.chunks import in_parts
from canitrace.app.rules.reviews import Observation
from canitrace.app.rules.text import counted
from canitrace.app.rules.torch_or_transformers import Blame
from canitrace.app.services.compare.side_by_side import FollowUp, Row, Scope, SideBySide
from canitrace.app.services.filters import MOST_ON_A_PAGE, Offset
from canitrace.app.services.results import observations
from canitrace.app.services.results.observations import MOST_GAPS, Brief, CellName
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.models import Model, Revision
from canitrace.app.store.tables.results import Setup
from canitrace.probe.contract.backends import runnable

# A model's name and id, by revision.
_Names = dict[int, tuple[str, int]]


class ComparedColumn(BaseModel):
    name: str
    torch: str | None
    transformers: str | None


class PackageChange(BaseModel):
    name: str
    before: str | None
    after: str | None


class ComparedCell(CellName):
    kind: ChangeKind | None = Field(description="Null when nothing has changed.")
    reason: str | None
    before: Brief | None
    after: Brief | None
    confirmed: bool = Field(description="Whether the later side has been run again in a brand-new process.")
    blame: Blame | None = Field(description="Known once the two mixed pairs have been run.")


class Comparison(BaseModel):
    before: ComparedColumn
    after: ComparedColumn
    all_clear: AllClear
    answer: str = Field(description="The same in a sentence.")
    blocking: int = Field(description="Regressions, and cells that worked and are no longer available.")
    not_known: list[Gap] = Field(description=f"The first {MOST_GAPS} things that were not checked.")
    not_known_count: int
    compared: int = Field(description="The cells that can be compared: those that ran on both sides.")
    same: int
    counts: dict[ChangeKind, int]
    packages: list[PackageChange] = Field(description="Those that differ.")
    both_changed: bool = Field(description="Whether torch and transformers both differ.")
    to_run: dict[FollowUp, int] = Field(description="How many cells each follow-up would look into.")
    total: int = Field(description="The length of `cells`, over all pages.")
    cells: list[ComparedCell]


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
    both = SideBySide(session, scope)
    rows, tally = both.rows, Counter(row.kind for row in both.rows)
    named = select(Revision.id, Model.name, Model.id).join(Model)
    names = {revision_id: (name, model_id) for revision_id, name, model_id in session.execute(named)}
    rows.sort(key=lambda row: (EVERYTHING.index(row.kind), names[row.cell.revision_id], row.cell))
    shown = [row for row in rows if row.kind in kinds]
    page = shown[offset : None if limit is None else offset + limit]
    readings = [(row.cell.revision_id, index, both.reading_of(row)) for index, row in enumerate(rows)]
    judged = judge([*readings, *((None, -1 - index, NOT_RUN) for index in range(len(both.without_rows)))])
    open_rows = [(rows[index], why) for index, why in judged.gaps.items() if index >= 0]
    compared = len(rows) - tally[ChangeKind.NOT_COMPARABLE]
    return Comparison(
        before=_column(both.before),
        after=_column(both.after),
        all_clear=judged.answer,
        answer=_answer(judged, len(rows) + len(both.without_rows), compared, tally[ChangeKind.REGRESSED]),
        blocking=len(judged.against),
        not_known=[*both.without_rows, *_gaps(session, both, open_rows[:MOST_GAPS], names)][:MOST_GAPS],
        not_known_count=len(judged.gaps),
        compared=compared,
        same=tally[None],
        counts={kind: tally[kind] for kind in ChangeKind if tally[kind]},
        packages=_package_changes(session, rows),
        both_changed=bool(both.mixed_pairs),
        to_run={each: sum(bool(runnable(cell.backend)) for cell in both.cells_for(each)) for each in FollowUp},
        total=len(shown),
        cells=[cell for some in in_parts(page) for cell in _cells(session, both, some, names)],
    )


def _answer(judged: Judgement[int], asked: int, compared: int, regressed: int) -> str:
    unchecked = (
        f"{len(judged.gaps):,} of {counted(asked, 'cell')} {'was' if len(judged.gaps) == 1 else 'were'} not checked"
    )
    if judged.answer is AllClear.YES:
        return f"Yes: nothing gets worse in the {counted(compared, 'cell')} compared."
    if judged.answer is AllClear.NOT_KNOWN:
        return f"Not known: {unchecked}." if asked else "Not known: no cell has run on both sides."
    lost = len(judged.against) - regressed
    harms = [f"{regressed:,} regressed"] * bool(regressed) + [f"{lost:,} worked and can no longer be run"] * bool(lost)
    rest = f" Also, {unchecked}." if judged.gaps else ""
    return f"Not as it is: of {counted(compared, 'cell')} compared, {', and '.join(harms)}.{rest}"


def _column(track: Track) -> ComparedColumn:
    return ComparedColumn(name=track.name, torch=track.environment.torch, transformers=track.environment.transformers)


def _cell_name(row: Row, names: _Names) -> dict[str, Any]:
    (model, model_id), cell = names[row.cell.revision_id], row.cell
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
            yield Gap(**_cell_name(row, names), environment=" and ".join(missing[::-1]), why=NOT_RUN.why)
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
            **_cell_name(row, names),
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
