"""How many cells a job has, and how they came out. A large job that has ended is counted once."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from app.store.database import Database, upsert
from app.store.tables.jobs import Cell, Job
from app.store.tables.results import JobTally, Result
from probe.contract import Verdict

# Fewer than this are counted in about a millisecond.
WORTH_KEEPING = 1_000


@dataclass(frozen=True)
class Tally:
    total: int
    reused: int
    verdicts: dict[Verdict, int]


def of_jobs(session: Session, job_ids: Collection[int], finished: Collection[int]) -> dict[int, Tally]:
    tallies = {
        kept.job_id: Tally(kept.total, kept.reused, {Verdict(word): count for word, count in kept.verdicts.items()})
        for kept in _kept(session, finished)
    }
    counts: dict[int, list[tuple[Verdict | None, bool, int]]] = {each: [] for each in job_ids if each not in tallies}
    if counts:
        # A subquery, so that no planner reads the whole table of results to join it.
        verdict = select(Result.verdict).where(Result.id == Cell.result_id).scalar_subquery()
        cells = select(Cell.job_id, verdict.label("verdict"), Cell.reused).where(Cell.job_id.in_(counts)).subquery()
        for job_id, word, reused, count in session.execute(select(cells, func.count()).group_by(*cells.c)):
            counts[job_id].append((word, reused, count))
    return tallies | {job_id: _added_up(rows) for job_id, rows in counts.items()}


def keep(database: Database, tallies: Mapping[int, Tally]) -> None:
    """Takes those of jobs that have ended, by id."""
    large = {job_id for job_id, tally in tallies.items() if tally.total >= WORTH_KEEPING}
    with database.read() as session:
        new = large - {kept.job_id for kept in _kept(session, large)}
    for job_id in new:
        with database.write() as session:
            count, last = session.execute(select(func.count(), func.max(Cell.id)).where(Cell.job_id == job_id)).one()
            job = select(Job.id).where(Job.id == job_id).with_for_update(key_share=True, read=True)
            if count == tallies[job_id].total and session.scalar(job):
                values = {**vars(tallies[job_id]), "last_cell_id": last}
                row = upsert(session, JobTally).values(job_id=job_id, **values)
                session.execute(row.on_conflict_do_update(index_elements=[JobTally.job_id], set_=values))


def _added_up(rows: Sequence[tuple[Verdict | None, bool, int]]) -> Tally:
    return Tally(
        total=sum(count for *_, count in rows),
        reused=sum(count for _, reused, count in rows if reused),
        verdicts={v: total for v in Verdict if (total := sum(count for each, _, count in rows if each is v))},
    )


def _kept(session: Session, job_ids: Collection[int]) -> list[JobTally]:
    """Those that still hold."""
    stored = session.scalars(select(JobTally).where(JobTally.job_id.in_(job_ids))).all() if job_ids else []
    if not stored:
        return []
    later = or_(*((Cell.job_id == kept.job_id) & (Cell.id > kept.last_cell_id) for kept in stored))
    grown = set(session.scalars(select(Cell.job_id).where(later)))
    return [kept for kept in stored if kept.job_id not in grown]
