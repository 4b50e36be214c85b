"""Adds the cells of `suite:transformers` to a job, once a worker has listed its environment's architectures."""

import dataclasses
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from canitrace.app.services import models, queue, suites, tokens
from canitrace.app.services.jobs import job_rows
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.drafting import architecture_name
from canitrace.app.services.queue import Claim
from canitrace.app.store.tables.jobs import Batch, Lane
from canitrace.probe.contract import ModelKind, ModelSource


def add_architectures(session: Session, claim: Claim, architectures: Sequence[str]) -> None:
    lane = session.get_one(Lane, claim.lane.id)
    drafts = [
        Draft(architecture_name(name), ModelSource(ModelKind.ARCHITECTURE, architecture=name))
        for name in set(architectures)
    ]
    revision_ids = models.store(session, drafts, tokens.submitter_of(session, lane.job)).values()
    # A cancel either comes first, and this ends here, or waits and then sees the new batches.
    queue.hold_job(session, lane.job_id)
    queue.note_progress(session, claim)
    present = set(session.scalars(select(Batch.revision_id).where(Batch.lane_id == lane.id)))
    ways = job_rows.ways_of_an_architecture(lane.job)
    job_rows.add_batches(session, lane, {each: ways for each in revision_ids if each not in present})
    lane.screened = False
    queue.finish(session, claim)


def stand_in_for_list(session: Session, claim: Claim) -> Claim:
    """Gives a list that could not be made a row and cells of its own, so that the job shows the error."""
    name = f"suite:{suites.EVERY_ARCHITECTURE}"
    draft = Draft(name, ModelSource(ModelKind.ARCHITECTURE))
    revision_id = models.store(session, [draft], tokens.submitter_of(session, claim.lane.job))[name]
    queue.note_progress(session, claim)
    session.get_one(Batch, claim.batch_id).revision_id = revision_id
    job_rows.add_cells(session, claim.lane, [(claim.batch_id, job_rows.ways_of_an_architecture(claim.lane.job))])
    return dataclasses.replace(claim, revision_id=revision_id)
