"""Cells that are worse than in the nearest column to their left that has an answer."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression, Text, cast, func, select
from sqlalchemy.orm import Session

from app.rules.changes import Side, is_regression
from app.services.matrix.scope import Scope, among
from app.services.matrix.shapes import Row
from app.store.tables.results import Latest, Result, Setup
from probe.contract import Verdict

_ANSWERS = frozenset(verdict for verdict in Verdict if Side(verdict).is_answer)
_STEPS_DOWN = frozenset((a, b) for a in Verdict for b in Verdict if is_regression(Side(a), Side(b)))


def mark(session: Session, rows: Sequence[Row]) -> None:
    """Each row's cells must be in order: by backend, and then from left to right."""
    suspects = {}
    for row in rows:
        for _, cells in groupby(row.cells, attrgetter("backend")):
            line = list(cells)
            for before, after in _steps_down([cell.verdict for cell in line]):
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
        steps = _steps_down([verdicts[index] for index in order])
        return [(order[before], order[after]) for before, after in steps]

    # A line of cells comes as three lists in one order. Few of them differ, so little is left to do here.
    lists = (_spaced(Latest.track_id), _spaced(Latest.verdict), _spaced(Latest.result_id))
    lines = select(Latest.revision_id, *lists).where(*scope.conditions).group_by(Latest.revision_id, Latest.backend)
    uneven = lines.having(func.min(Latest.verdict) != func.max(Latest.verdict))
    suspects = {}
    for revision_id, track_ids, words, result_ids in session.connection().execute(uneven).all():
        for before, after in steps_in(track_ids, words):
            ids = result_ids.split()
            suspects[int(ids[before]), int(ids[after])] = revision_id
    # One is enough for a row, so the rest are looked up only where that one turns out to be none.
    one_each = {revision_id: pair for pair, revision_id in suspects.items()}
    found = {suspects[pair] for pair in _confirmed(session, one_each.values())}
    rest = (pair for pair, revision_id in suspects.items() if revision_id not in found)
    return found | {suspects[pair] for pair in _confirmed(session, rest)}


def _spaced(column: SQLColumnExpression[Any]) -> ColumnElement[str]:
    return func.aggregate_strings(cast(column, Text), " ")


def _steps_down(verdicts: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of each two neighbours that, by their verdicts alone, make a regression."""
    answers = [index for index, verdict in enumerate(verdicts) if verdict in _ANSWERS]
    return [(a, b) for a, b in pairwise(answers) if (verdicts[a], verdicts[b]) in _STEPS_DOWN]


def _confirmed(session: Session, pairs: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Of these pairs of result ids, those that are regressions once all is known of them."""
    pairs = list(pairs)
    if not pairs:
        return
    facts = select(Result.id, Result.verdict, Setup.probe, Result.reusable).join_from(Result, Setup)
    found = session.connection().execute(facts.where(among(Result.id, {each for pair in pairs for each in pair})))
    sides = {result_id: tuple(side) for result_id, *side in found.all()}
    yield from ((a, b) for a, b in pairs if a in sides and b in sides and _is_regression(sides[a], sides[b]))


@lru_cache
def _is_regression(*sides: tuple[Any, ...]) -> bool:
    return is_regression(*(Side(verdict, probe=probe, reusable=reusable) for verdict, probe, reusable in sides))
