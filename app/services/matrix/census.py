"""The one pass over the whole matrix, and what follows from it: totals, regressions and the filters of rows."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Text, cast, func, select
from sqlalchemy.orm import Session

from canitrace.app.rules.changes import Side, is_regression
from canitrace.app.services.matrix.scope import Scope, among
from canitrace.app.services.matrix.shapes import Column, CountedColumn, Group, MatrixCell, MatrixFilters, Row
from canitrace.app.store.tables.results import Latest, Setup
from canitrace.probe.contract import NO_ANSWER, Fault, ModelKind, Verdict


class Cohort(NamedTuple):
    """Revisions with the same verdict in one backend and column. A revision is in at most one cohort there."""

    backend: str
    # The column's, from the left.
    position: int
    verdict: Verdict
    # The version of the probe that judged them.
    probe: str
    revision_ids: tuple[int, ...]
    fault: Fault | None
    has_caveats: bool


def take(session: Session, scope: Scope) -> list[Cohort]:
    """By backend, and then from left to right. Revisions that are no longer current are in it too."""
    # In the order of ix_latest_by_column, so that the database reads only that and sorts nothing.
    column = (Latest.track_id, Latest.backend, Latest.environment_id, Latest.setup_id)
    place = (*column, Latest.verdict, Latest.fault, Latest.has_caveats)
    # Joined into one text, ids reach Python many times faster than as a row each.
    grouping = select(*place, func.aggregate_strings(cast(Latest.revision_id, Text), ",")).group_by(*place)
    tracks = among(Latest.track_id, (column.id for column in scope.columns))
    found = session.connection().execute(grouping.where(tracks, *scope.conditions)).all()
    setups = select(Setup.id, Setup.probe).where(among(Setup.id, {group.setup_id for group in found}))
    probes = dict(session.execute(setups).all())
    positions = {(column.id, column.environment_id): position for position, column in enumerate(scope.columns)}
    cohorts = [
        Cohort(backend, position, verdict, probes[setup_id], tuple(json.loads(f"[{ids}]")), fault, has_caveats)
        for track_id, backend, environment_id, setup_id, verdict, fault, has_caveats, ids in found
        if (position := positions.get((track_id, environment_id))) is not None
    ]
    return sorted(cohorts, key=lambda cohort: (cohort.backend, cohort.position))


def totals(
    cohorts: Sequence[Cohort], columns: Sequence[Column], rows: Sequence[Row]
) -> tuple[list[CountedColumn], list[Group]]:
    of_kind: defaultdict[ModelKind, set[int]] = defaultdict(set)
    for row in rows:
        of_kind[row.kind].add(row.revision_id)
    counted = [CountedColumn(**vars(column)) for column in columns]
    groups = [Group(kind, len(revision_ids), {}) for kind, revision_ids in of_kind.items()]
    for cohort in cohorts:
        column = counted[cohort.position]
        for group in groups:
            if number := len(of_kind[group.kind].intersection(cohort.revision_ids)):
                for counts in (column.totals.setdefault(cohort.backend, {}), group.totals.setdefault(column.name, {})):
                    counts[cohort.verdict] = counts.get(cohort.verdict, 0) + number
    return counted, groups


# A verdict, and the version of the probe that gave it.
_Answer = tuple[Verdict, str]


def mark_regressions(cells: Sequence[MatrixCell], probes: Mapping[int, str]) -> None:
    """Takes a row's cells by backend and then from left to right, and by its result's id each real answer's probe."""
    for before, after in pairwise(cell for cell in cells if cell.result_id in probes):
        after.regressed = before.backend == after.backend and _is_worse(
            (before.verdict, probes[before.result_id]), (after.verdict, probes[after.result_id])
        )


def revisions(cohorts: Sequence[Cohort]) -> set[int]:
    """The ids of those that have such a cell."""
    found: set[int] = set()
    for _, of_backend in groupby((each for each in cohorts if each.fault not in NO_ANSWER), attrgetter("backend")):
        # On the way from left to right, each revision is kept under the last answer that it gave.
        last: defaultdict[_Answer, set[int]] = defaultdict(set)
        for cohort in of_backend:
            after = (cohort.verdict, cohort.probe)
            changed = set(cohort.revision_ids) - last[after]
            for before, revision_ids in last.items():
                if _is_worse(before, after):
                    found |= revision_ids & changed
                revision_ids.difference_update(changed)
            last[after] |= changed
    return found


@lru_cache(maxsize=4096)
def _is_worse(before: _Answer, after: _Answer) -> bool:
    return is_regression(*(Side(verdict, probe=probe) for verdict, probe in (before, after)))


def filter_rows(filters: MatrixFilters, cohorts: Sequence[Cohort], rows: list[Row]) -> list[Row]:
    for revision_ids in _let_through(filters, cohorts):
        rows = [row for row in rows if row.revision_id in revision_ids]
    return rows


def _let_through(filters: MatrixFilters, cohorts: Sequence[Cohort]) -> Iterator[set[int]]:
    if filters.verdict:
        yield {each for cohort in cohorts if cohort.verdict is filters.verdict for each in cohort.revision_ids}
    if filters.caveats:
        yield {each for cohort in cohorts if cohort.has_caveats for each in cohort.revision_ids}
    if filters.differ:
        yield _differing(cohorts)
    if filters.regressions:
        yield revisions(cohorts)


def _differing(cohorts: Sequence[Cohort]) -> set[int]:
    found: set[int] = set()
    for _, of_backend in groupby(cohorts, attrgetter("backend")):
        in_some_column: defaultdict[Verdict, set[int]] = defaultdict(set)
        for cohort in of_backend:
            in_some_column[cohort.verdict].update(cohort.revision_ids)
        found.update(*(one & other for one, other in combinations(in_some_column.values(), 2)))
    return found
