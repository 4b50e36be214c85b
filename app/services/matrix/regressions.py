"""Cells that are worse than in the nearest column to their left that has an answer."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby, pairwise
from operator import attrgetter

from sqlalchemy import Text, cast, func, select
from sqlalchemy.orm import Session

from app.rules.changes import Side, is_regression
from app.services.matrix.scope import Scope, among
from app.services.matrix.shapes import Row
from app.store.tables.results import Latest, Result, Setup
from probe.contract import Verdict


def mark(session: Session, rows: Sequence[Row]) -> None:
    """Each row's cells must be in order: by backend, and then from left to right."""
    suspects = {}
    for row in rows:
        for _, cells in groupby(row.cells, attrgetter("backend")):
            line = list(cells)
            for before, after in _steps_down(tuple(cell.verdict for cell in line)):
                suspects[line[before].result_id, line[after].result_id] = line[after]
    for pair in _confirmed(session, suspects):
        suspects[pair].regressed = True


def revisions(session: Session, scope: Scope) -> set[int]:
    """Those that have such a cell."""
    positions = {str(column.id): position for position, column in enumerate(scope.columns)}

    @cache
    def steps_in(track_ids: str, words: str) -> list[tuple[int, int]]:
        places, verdicts = [positions[each] for each in track_ids.split()], words.split()
        order = sorted(range(len(places)), key=places.__getitem__)
        steps = _steps_down(tuple(Verdict(verdicts[index]) for index in order))
        return [(order[before], order[after]) for before, after in steps]

    # A line of cells comes as three lists in one order. Few of them differ, so little is left to do here.
    lists = (
        func.aggregate_strings(cast(each, Text), " ") for each in (Latest.track_id, Latest.verdict, Latest.result_id)
    )
    lines = select(Latest.revision_id, *lists).where(*scope.conditions).group_by(Latest.revision_id, Latest.backend)
    uneven = lines.having(func.min(Latest.verdict) != func.max(Latest.verdict))
    suspects = {}
    for revision_id, track_ids, words, result_ids in session.connection().execute(uneven).all():
        for before, after in steps_in(track_ids, words):
            ids = result_ids.split()
            suspects[int(ids[before]), int(ids[after])] = revision_id
    return {suspects[pair] for pair in _confirmed(session, suspects)}


@lru_cache(maxsize=10_000)
def _steps_down(verdicts: tuple[Verdict, ...]) -> list[tuple[int, int]]:
    """The positions of each two neighbours that, by their verdicts alone, make a regression."""
    answers = [index for index, verdict in enumerate(verdicts) if Side(verdict).is_answer]
    return [(a, b) for a, b in pairwise(answers) if is_regression(Side(verdicts[a]), Side(verdicts[b]))]


def _confirmed(session: Session, pairs: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Of these pairs of result ids, those that are regressions once all is known of them."""
    pairs = list(pairs)
    if not pairs:
        return
    facts = select(Result.id, Result.verdict, Setup.probe, Result.reusable).join_from(Result, Setup)
    found = session.connection().execute(facts.where(among(Result.id, {each for pair in pairs for each in pair})))
    sides = {id_: Side(verdict, probe=probe, reusable=reusable) for id_, verdict, probe, reusable in found.all()}
    yield from (pair for pair in pairs if is_regression(sides.get(pair[0]), sides.get(pair[1])))
