"""How the speed of each cell that is right on both sides has changed. It never changes the answer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqlalchemy.orm import Session

from canitrace.app.rules.changes import WORKING
from canitrace.app.rules.reviews import CellKey
from canitrace.app.rules.speed import Pace, Speed, pace, why_never_timed
from canitrace.app.services.compare.side_by_side import SideBySide
from canitrace.app.services.results import speeds


@dataclass(frozen=True)
class PaceOf:
    cell: CellKey
    before: Speed | None
    after: Speed | None
    pace: Pace
    ratio: float | None
    summary: str


def of_cells(session: Session, both: SideBySide) -> Iterator[PaceOf]:
    measured = speeds.newest(session, both.revisions)
    for row in both.rows:
        cell, sides = row.cell, [each for each in (row.before, row.after) if each and each.side.verdict in WORKING]
        if len(sides) < 2 or why_never_timed(cell.backend):
            continue
        before, after = (measured.get((cell.revision_id, it.setup_id, cell.backend, cell.scenario)) for it in sides)
        if before and after:
            yield PaceOf(cell, before, after, *pace(before, after))
        else:
            where = "the second side" if before else "the first side" if after else "either side"
            yield PaceOf(cell, before, after, Pace.NOT_MEASURED, None, f"It was not measured on {where}.")


def unmeasured(paces: Iterable[PaceOf]) -> list[CellKey]:
    return [each.cell for each in paces if each.pace is Pace.NOT_MEASURED]
