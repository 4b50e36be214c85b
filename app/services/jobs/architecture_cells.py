"""Adds the cells of `suite:transformers` to a job, once a worker has listed its environment's architectures."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from canitrace.app.services import models, queue, suites, tokens
from canitrace.app.services.jobs import job_rows
from canitrace.app.services.jobs.job_rows import LaneKey, Needs, Way
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.drafting import architecture_draft, installable
from canitrace.app.services.queue import Claim
from canitrace.app.settings import Settings
from canitrace.app.store.tables.jobs import Batch, Lane, Priority
from canitrace.probe.contract import ModelKind, ModelSource


def add_architectures(session: Session, settings: Settings, claim: Claim, architectures: Sequence[str]) -> None:
    """Those that need other packages get lanes of their own."""
    lane = session.get_one(Lane, claim.lane.id)
    actor = tokens.submitter_of(session, lane.job)
    drafts = [
        dataclasses.replace(draft, requirements=installable(draft.requirements, settings, actor))
        for draft in map(architecture_draft, sorted(set(architectures)))
    ]
    revision_ids = models.store(session, drafts, actor)
    # A cancel either comes first, and this ends here, or waits and then sees the new batches.
    queue.hold_job(session, lane.job_id)
    queue.note_progress(session, claim)
    in_column = select(Batch.revision_id).join(Lane).where(Lane.job_id == lane.job_id, Lane.track_id == lane.track_id)
    present = set(session.scalars(in_column))
    by_needs: defaultdict[Needs, dict[int | None, list[Way]]] = defaultdict(dict)
    ways = job_rows.ways_of_an_architecture(lane.job)
    for draft in drafts:
        if revision_ids[draft.name] not in present:
            by_needs[job_rows.needs_of(draft, lane.job)][revision_ids[draft.name]] = ways
    job_rows.add_batches(session, lane, by_needs.pop(Needs(), {}))
    for needs, work in by_needs.items():
        key = LaneKey(lane.track_id, lane.environment_id, lane.device, needs)
        job_rows.add_lane(session, lane.job, key, work, Priority(lane.priority))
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
