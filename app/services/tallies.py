"""How many cells a job has, and how they came out. A large job that has ended is counted once."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import func, select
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


def of_job(session: Session, job_id: int, finished: bool) -> Tally:
    kept = _kept(session, job_id) if finished else None
    if kept:
        return Tally(kept.total, kept.reused, {Verdict(word): count for word, count in kept.verdicts.items()})
    counting = select(Result.verdict, Cell.reused, func.count()).join_from(Cell, Result).where(Cell.job_id == job_id)
    counts = session.execute(counting.group_by(Result.verdict, Cell.reused)).all()
    return Tally(
        total=session.scalars(select(func.count()).where(Cell.job_id == job_id)).one(),
        reused=sum(count for _, reused, count in counts if reused),
        verdicts={v: total for v in Verdict if (total := sum(n for each, _, n in counts if each is v))},
    )


def keep(database: Database, tallies: Iterable[tuple[int, Tally]]) -> None:
    """Takes the ids and tallies of jobs that have ended."""
    with database.read() as session:
        new = [
            (job_id, tally) for job_id, tally in tallies if tally.total >= WORTH_KEEPING and not _kept(session, job_id)
        ]
    for job_id, tally in new:
        with database.write() as session:
            count, last = session.execute(select(func.count(), func.max(Cell.id)).where(Cell.job_id == job_id)).one()
            job = select(Job.id).where(Job.id == job_id).with_for_update(key_share=True, read=True)
            if count == tally.total and session.scalar(job):
                values = {**vars(tally), "last_cell_id": last}
                row = upsert(session, JobTally).values(job_id=job_id, **values)
                session.execute(row.on_conflict_do_update(index_elements=[JobTally.job_id], set_=values))


def _kept(session: Session, job_id: int) -> JobTally | None:
    kept = session.get(JobTally, job_id)
    if kept is None:
        return None
    later = select(func.count()).where(Cell.job_id == job_id, Cell.id > kept.last_cell_id)
    return None if session.scalar(later) else kept
