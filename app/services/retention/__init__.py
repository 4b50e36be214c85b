"""Prunes what is old and says nothing new, in transactions short enough to hold nobody up."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import Session

from canitrace.app.rules.chunks import in_parts
from canitrace.app.services.jobs import job_cells, tallies
from canitrace.app.services.results.observations import OBSERVED, observation
from canitrace.app.services.retention import large_files
from canitrace.app.services.uploads import kept
from canitrace.app.store import graphs, locks
from canitrace.app.store.database import Database
from canitrace.app.store.tables.base import Base, now
from canitrace.app.store.tables.jobs import Batch, Cell, Job, Lane, PastCell
from canitrace.app.store.tables.results import Result, ResultArtifact, ResultFile, ResultGraph, Setup, StoredGraph
from canitrace.app.store.tables.sweeps import Change, Delivery, Run


@dataclass(frozen=True)
class Pruned:
    results: int
    graphs: int
    jobs: int
    files: int = 0


def prune(database: Database, days: float) -> Pruned:
    cutoff = now() - timedelta(days=days)
    jobs = _prune_sweep_jobs(database, cutoff)
    results = _prune_results(database, cutoff)
    files = kept.prune(database, cutoff) + large_files.prune(database, cutoff)
    with database.write() as session:
        quiet = ~exists().where(Change.run_id == Run.id) & ~exists().where(Delivery.run_id == Run.id)
        session.execute(delete(Run).where(_is_old_run(cutoff), Run.job_id.is_(None), quiet))
        stored = _graph_count(session)
        graphs.remove_unused(session)
        return Pruned(results, max(stored - _graph_count(session), 0), jobs, files)


def _prune_results(database: Database, cutoff: datetime) -> int:
    with database.read() as session:
        revision_ids = session.scalars(select(Result.revision_id).where(Result.created_at < cutoff).distinct()).all()
    count = 0
    for revision_id in revision_ids:
        with database.read() as session:
            repeated = list(_repeated(session, revision_id, cutoff))
        for some in in_parts(repeated):
            with database.write() as session:
                if locks.hold_models(session, [revision_id]):
                    count += _delete_unused(session, some, cutoff)
    return count


def _delete_unused(session: Session, result_ids: list[int], cutoff: datetime) -> int:
    # Locked before they are looked at, so that nothing comes to point at one in between.
    locked = session.scalars(select(Result.id).where(Result.id.in_(result_ids)).with_for_update(skip_locked=True)).all()
    going = session.scalars(select(Result.id).where(Result.id.in_(locked), *_unused(cutoff))).all()
    job_cells.keep_as_past(session, Cell.result_id.in_(going), "Its result was pruned, as a later one says the same.")
    return session.connection().execute(delete(Result).where(Result.id.in_(going))).rowcount


def _repeated(session: Session, revision_id: int, cutoff: datetime) -> Iterator[int]:
    """Old results that say the same as those before and after them. A cell's latest has none after it."""
    cell = (Result.environment_id, Result.backend, Result.scenario, Setup.device, Setup.gpu)
    history = select(*cell, Result.created_at < cutoff, *OBSERVED).join_from(Result, Setup)
    rows = session.execute(history.where(Result.revision_id == revision_id).order_by(*cell, Result.id)).all()
    for _, of_cell in groupby(rows, key=lambda row: row[:5]):
        runs = [(row[5], observation(row[0], row[6:])) for row in of_cell]
        said = [(each.side.verdict, each.side.cause, each.side.breaks, each.side.caveats or None) for _, each in runs]
        for index, (is_old, each) in enumerate(runs[:-1]):
            if is_old and said[max(index - 1, 0)] == said[index] == said[index + 1]:
                yield each.result_id


def _unused(cutoff: datetime) -> list[ColumnElement[bool]]:
    """Whatever points at a result keeps it: the matrix, a change, a bisect, a diagnosis, or a new or busy job."""
    its_parts = [table.__table__ for table in (Cell, ResultGraph, ResultFile, ResultArtifact)]
    pointers = [
        key.parent
        for table in Base.metadata.tables.values()
        for key in table.foreign_keys
        if key.column.table is Result.__table__ and table not in its_parts
    ]
    is_new = (Job.created_at >= cutoff) | Job.id.in_(select(Lane.job_id).where(Lane.open))
    in_new_job = exists().where(Cell.result_id == Result.id, Cell.job_id == Job.id, is_new)
    return [~in_new_job, *(~exists().where(pointer == Result.id) for pointer in pointers)]


def _prune_sweep_jobs(database: Database, cutoff: datetime) -> int:
    """An old job of a sweep keeps its counts and the cells that it ran itself. One that ran none goes."""
    columns = (Run.job_id, Run.recheck_job_id, Run.confirm_job_id, Run.diagnosis_job_id)
    with database.read() as session:
        old = [
            job_id for row in session.execute(select(*columns).where(_is_old_run(cutoff))) for job_id in row if job_id
        ]
    count = 0
    for job_id in old:
        with database.read() as session:
            if session.scalar(select(exists().where(Lane.job_id == job_id, Lane.open))):
                continue
            reusing = select(Cell.batch_id).where(Cell.job_id == job_id, Cell.reused).distinct()
            batch_ids = session.scalars(reusing).all()
        if batch_ids:
            with database.write() as session:
                tallies.make_final(session, job_id)
        for some in in_parts(batch_ids):
            with database.write() as session:
                session.connection().execute(delete(Cell).where(Cell.batch_id.in_(some), Cell.reused))
                emptied = delete(Batch).where(Batch.id.in_(some), ~exists().where(Cell.batch_id == Batch.id))
                session.connection().execute(emptied)
        with database.write() as session:
            idle = ~exists().where(Cell.job_id == job_id) & ~exists().where(PastCell.job_id == job_id, ~PastCell.reused)
            count += session.connection().execute(delete(Job).where(Job.id == job_id, idle)).rowcount
    return count


def _is_old_run(cutoff: datetime) -> ColumnElement[bool]:
    latest = select(func.max(Run.id)).group_by(Run.sweep_id).correlate(None)
    return (Run.finished_at < cutoff) & Run.id.not_in(latest)


def _graph_count(session: Session) -> int:
    return session.scalars(select(func.count(StoredGraph.id))).one()
