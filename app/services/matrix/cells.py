"""Fills rows with their cells."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, case, null, select
from sqlalchemy.orm import Session

from canitrace.app.services.matrix import census
from canitrace.app.services.matrix.scope import Scope, among, in_columns
from canitrace.app.services.matrix.shapes import MatrixCell, QueuedCell, Row
from canitrace.app.services.queue import PENDING, UNFINISHED
from canitrace.app.store.tables.causes import CauseNote
from canitrace.app.store.tables.diagnoses import Diagnosis
from canitrace.app.store.tables.jobs import Batch, Cell, Lane
from canitrace.app.store.tables.results import Latest, Result, Setup
from canitrace.probe.contract import NO_ANSWER, Caveat, backends


def fill(session: Session, scope: Scope, rows: Sequence[Row], summaries: bool) -> None:
    """A row's cells come by backend, and then from left to right."""
    by_revision = {row.revision_id: row for row in rows}
    names = {column.id: column.name for column in scope.columns}
    positions = {column.name: position for position, column in enumerate(scope.columns)}
    noted = set(session.scalars(select(CauseNote.cause)))
    found = session.connection().execute(_latest(scope, summaries).where(among(Latest.revision_id, by_revision)))
    answers = {}
    for revision_id, track_id, backend, verdict, result_id, cause, summary, passes_with, *rest in found.all():
        probe, fault, caveats = rest
        cell = MatrixCell(names[track_id], backend, verdict, result_id, cause, summary, passes_with, cause in noted)
        if caveats:
            cell.caveats = tuple(Caveat(**each) for each in caveats)
        by_revision[revision_id].cells.append(cell)
        if fault not in NO_ANSWER:
            answers[result_id] = probe
    for row in rows:
        row.cells.sort(key=lambda cell: (backends.position(cell.backend), positions[cell.environment]))
        census.mark_regressions(row.cells, answers)


def add_queued(session: Session, scope: Scope, rows: Sequence[Row]) -> None:
    lanes = {lane.id: (lane, name) for lane, name in open_lanes(session, scope)}
    if not lanes:
        return
    by_revision = {row.revision_id: row for row in rows}
    pending = select(Batch.revision_id, Batch.lane_id, Cell.backend).join_from(Batch, Cell)
    pending = pending.where(among(Batch.lane_id, lanes), among(Batch.revision_id, by_revision), UNFINISHED, PENDING)
    if scope.backend:
        pending = pending.where(Cell.backend == scope.backend)
    for revision_id, lane_id, backend in session.connection().execute(pending.where(Cell.scenario == scope.scenario)):
        lane, name = lanes[lane_id]
        by_revision[revision_id or 0].queued.append(QueuedCell(name, backend, lane.job_id))


def open_lanes(session: Session, scope: Scope) -> list[tuple[Lane, str]]:
    """Those that will bring results into the scope, each with its column's name."""
    names = {(column.id, column.environment_id): column.name for column in scope.columns}
    return [
        (lane, name)
        for lane in session.scalars(select(Lane).where(Lane.open, Lane.device == scope.device))
        if (name := names.get((lane.track_id, lane.environment_id))) and scope.scenario in lane.job.scenarios
    ]


def _latest(scope: Scope, summaries: bool) -> Select[*tuple[Any, ...]]:
    fields: tuple[Any, ...] = (
        Latest.revision_id,
        Latest.track_id,
        Latest.backend,
        Latest.verdict,
        Latest.result_id,
        Latest.cause,
    )
    told = (Result.summary if summaries else null(), Diagnosis.passes_with)
    # Only the few that have any cost a look-up.
    its_caveats = select(Result.caveats).where(Result.id == Latest.result_id).correlate(Latest).scalar_subquery()
    latest = select(*fields, *told, Setup.probe, Latest.fault, case((Latest.has_caveats, its_caveats)))
    latest = latest.join_from(Latest, Setup).outerjoin(Diagnosis, Diagnosis.result_id == Latest.result_id)
    if summaries:
        latest = latest.join(Result, Result.id == Latest.result_id)
    return latest.where(*scope.conditions, in_columns(scope.columns))
