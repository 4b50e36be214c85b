"""What a bisect has stored: its candidates, and the steps so far with their results."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from canitrace.app.errors import NotFoundError
from canitrace.app.rules.bisect import Candidate, Trial
from canitrace.app.services.results import references
from canitrace.app.store import locks
from canitrace.app.store.tables.jobs import Batch, Cell, Job, Lane
from canitrace.app.store.tables.results import Result
from canitrace.app.store.tables.sweeps import Bisect, BisectStep
from canitrace.probe.contract import Verdict


def find(session: Session, bisect_id: int, lock: bool = False) -> Bisect:
    if lock:
        # Its model first, as a removal takes that first too.
        locks.hold_models(session, session.scalars(select(Bisect.revision_id).where(Bisect.id == bisect_id)).all())
    bisect = session.get(Bisect, bisect_id, with_for_update={"key_share": True} if lock else None)
    if bisect is None:
        raise NotFoundError(f"There is no bisect {bisect_id}.")
    return bisect


def candidates_of(bisect: Bisect) -> list[Candidate]:
    return [Candidate(**fields) for fields in bisect.plan["releases"]]


def steps_of(session: Session, bisect: Bisect) -> list[tuple[BisectStep, Result | None]]:
    """With the results that have arrived, whether or not a step has been told of its own yet."""
    arriving = select(Lane.environment_id, Cell.result_id).join_from(Cell, Batch).join(Lane)
    # The last counts, as a step may be run again.
    arrived = dict(session.execute(arriving.where(Cell.job_id == bisect.job_id).order_by(Cell.id)).all())
    steps = session.scalars(select(BisectStep).where(BisectStep.bisect_id == bisect.id)).all()
    result_ids = [step.result_id or arrived.get(step.environment_id or 0) for step in steps]
    return [(step, session.get(Result, each) if each else None) for step, each in zip(steps, result_ids, strict=True)]


def verdicts_of(steps: Sequence[tuple[BisectStep, Result | None]]) -> dict[Trial, Verdict]:
    ended = ((step, result) for step, result in steps if result or step.problem)
    return {Trial(step.release, step.other): _verdict(result) if result else Verdict.ERROR for step, result in ended}


def not_run_cold(session: Session, steps: Sequence[tuple[BisectStep, Result | None]]) -> set[Trial]:
    """Those whose result is not known to come from a brand-new process."""
    trials = {result.id: Trial(step.release, step.other) for step, result in steps if result}
    cold = select(Cell.result_id).join(Job).where(Job.cold, ~Cell.reused, Cell.result_id.in_(trials))
    return {trials[result_id] for result_id in trials.keys() - set(session.scalars(cold))}


def _verdict(result: Result) -> Verdict:
    """The other steps of a saved program's bisect are held to its reference, which so counts as right."""
    reference = references.of(result)
    return Verdict.PASS if reference and reference.result_id is None else result.verdict
