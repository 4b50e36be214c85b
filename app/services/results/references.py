"""What a saved program with no manifest is held to: its outputs in the oldest environment of its job that runs it."""

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from canitrace.app.services.queue import Claim
from canitrace.app.services.uploads import kept
from canitrace.app.store.tables.jobs import Batch, Cell, Lane
from canitrace.app.store.tables.results import Result, Setup
from canitrace.probe.contract import NO_ANSWER, Reference, Scenario
from canitrace.probe.contract.backends import LOAD
from canitrace.probe.contract.saved import REFERENCE

_REFERENCE: TypeAdapter[Reference | None] = TypeAdapter(Reference | None)


def of(result: Result) -> Reference | None:
    return _REFERENCE.validate_python(result.details.get("reference"))


def for_batch(session: Session, claim: Claim) -> Reference | None:
    """None if the batch's own outputs are to be it. The job's older lanes have had their turn."""
    lane = claim.lane
    loads = select(Result).where(Result.revision_id == claim.revision_id, Result.backend == LOAD)
    loads = loads.where(Result.scenario == Scenario.DEFAULT).join(Setup).where(Setup.device == lane.device)
    if lane.job.repeats:
        here = select(Cell.result_id).join(Batch).join(Lane).where(Batch.revision_id == claim.revision_id)
        here = here.where(Lane.environment_id == lane.environment_id)
        last = session.scalar(loads.where(Result.id.in_(here)).order_by(Result.id.desc()).limit(1))
        if last and (reference := of(last)) and reference.result_id:
            return reference
    in_the_job = loads.join(Cell, Cell.result_id == Result.id).join(Batch).join(Lane).where(Cell.job_id == lane.job_id)
    for result in session.scalars(in_the_job.order_by(Lane.turn, Lane.id)):
        if (own := of(result)) and own.result_id is None:
            return Reference(own.sha256, result.id, result.setup.torch)
    return None


def reusable(session: Session, claim: Claim, setup_id: int, reference: Reference | None) -> int | None:
    """The newest result on this setup that was held to the same. A reference must still have its outputs."""
    alike = select(Result, kept.is_kept(REFERENCE)).where(Result.revision_id == claim.revision_id)
    alike = alike.where(Result.setup_id == setup_id, Result.backend == LOAD, Result.scenario == Scenario.DEFAULT)
    row = session.execute(alike.where(Result.tight_limit.is_(None)).order_by(Result.id.desc()).limit(1)).first()
    if row is None or not row[0].reusable or row[0].fault in NO_ANSWER:
        return None
    result, has_outputs = row
    held_to = of(result)
    is_same = has_outputs and reference is None if held_to and held_to.result_id is None else held_to == reference
    return result.id if is_same else None
