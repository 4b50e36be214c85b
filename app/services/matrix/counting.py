"""Totals and row filters, which look at the whole matrix and so stay inside the indexes of `latest`."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.services.matrix.scope import Scope, among
from app.services.matrix.shapes import CountedColumn, Group, Row
from app.store.tables.results import Latest
from probe.contract import Verdict


def count(session: Session, scope: Scope, rows: Sequence[Row]) -> tuple[list[CountedColumn], list[Group]]:
    columns = {(each.id, each.environment_id): CountedColumn(**vars(each)) for each in scope.columns}
    groups = [Group(kind, size, {}) for kind, size in Counter(row.kind for row in rows).items()]
    if not groups:
        return list(columns.values()), []
    per_group = [
        func.count().filter(among(Latest.revision_id, (row.revision_id for row in rows if row.kind is group.kind)))
        for group in groups
    ]
    # In the order of the index, so that nothing is sorted.
    place = (Latest.track_id, Latest.environment_id, Latest.backend, Latest.verdict)
    counting = select(*place, *per_group).where(Latest.scenario == scope.scenario, Latest.device == scope.device)
    if scope.backend:
        counting = counting.where(Latest.backend == scope.backend)
    for track_id, environment_id, backend, verdict, *counts in session.execute(counting.group_by(*place)):
        column = columns.get((track_id, environment_id))
        if column is None or not any(counts):
            continue
        column.totals.setdefault(backend, {})[verdict] = sum(counts)
        for group, number in zip(groups, counts, strict=True):
            if number:
                totals = group.totals.setdefault(column.name, {})
                totals[verdict] = totals.get(verdict, 0) + number
    return list(columns.values()), groups


def with_verdict(session: Session, scope: Scope, verdict: Verdict) -> set[int]:
    """The ids of revisions, as for every filter of rows."""
    return set(
        session.scalars(select(Latest.revision_id).where(*scope.conditions, Latest.verdict == verdict).distinct())
    )


def differing(session: Session, scope: Scope) -> set[int]:
    lines = select(Latest.revision_id).where(*scope.conditions).group_by(Latest.revision_id, Latest.backend)
    uneven = lines.having(func.min(Latest.verdict) != func.max(Latest.verdict)).subquery()
    return set(session.scalars(select(uneven.c.revision_id).distinct()))
