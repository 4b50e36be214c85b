"""Removing a model: what would go with it, who may do it, and what its jobs keep."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, delete, exists, func, select, union, update
from sqlalchemy.orm import Session

from canitrace.app.errors import ForbiddenError
from canitrace.app.rules.chunks import in_parts
from canitrace.app.rules.text import counted
from canitrace.app.services import models, queue
from canitrace.app.services.jobs import job_cells
from canitrace.app.services.models.requests import label_of
from canitrace.app.services.retention import large_files
from canitrace.app.services.tokens import Actor
from canitrace.app.services.uploads import kept
from canitrace.app.store import graphs
from canitrace.app.store.tables.jobs import Batch, Cell, Job, Lane
from canitrace.app.store.tables.models import Blob, Model, Revision, Suite, SuiteMember
from canitrace.app.store.tables.results import Result
from canitrace.app.store.tables.sweeps import Bisect, Seen, Sweep
from canitrace.app.store.tables.tokens import Role

_MOST_NAMED = 5


@dataclass(frozen=True)
class Removal:
    """What goes with a model, and what is left without it."""

    revisions: int
    results: int
    bisects: int
    cells_to_run: int
    # The next two say, for each name, whether it is someone else's.
    sweeps: dict[str, bool]
    suites: dict[str, bool]
    jobs_of_others: int

    @property
    def touches_others(self) -> bool:
        return bool(self.jobs_of_others) or any([*self.sweeps.values(), *self.suites.values()])

    @property
    def in_words(self) -> str:
        going = [counted(self.revisions, "revision"), counted(self.results, "result")]
        going += [counted(self.bisects, "bisect")] if self.bisects else []
        going += [f"{counted(self.cells_to_run, 'cell')} still to be run"] if self.cells_to_run else []
        sentences = [f"With it go {_listed(going)}."]
        if users := _users(self.jobs_of_others, self.sweeps, self.suites):
            sentences.append(f"It is used by {users}.")
        return " ".join([*sentences, "Finished jobs keep their verdicts."])


def survey(session: Session, actor: Actor, model: Model) -> Removal:
    its_own = _revisions_of(model)

    def count(column: Any, *conditions: ColumnElement[bool]) -> int:
        return session.scalars(select(func.count(column)).where(*conditions)).one()

    ran = select(Lane.job_id).join(Batch).where(Batch.revision_id.in_(its_own))
    job_ids = union(ran, select(Bisect.job_id).where(Bisect.revision_id.in_(its_own)))
    waiting = select(Batch.id).where(Batch.revision_id.in_(its_own), queue.UNFINISHED)
    holding = select(Suite.name, ~models.is_own(actor, Suite.owner_id)).join(SuiteMember)
    suites = dict(session.execute(holding.where(SuiteMember.model_id == model.id).order_by(Suite.name)).all())
    has_run_it = exists().where(Seen.sweep_id == Sweep.id, Seen.model_id == model.id)
    sweeps = select(Sweep.name, ~models.is_own(actor, Sweep.owner_id), has_run_it, Sweep.job).order_by(Sweep.name)
    return Removal(
        revisions=count(Revision.id, Revision.model_id == model.id),
        results=count(Result.id, Result.revision_id.in_(its_own)),
        bisects=count(Bisect.id, Bisect.revision_id.in_(its_own)),
        cells_to_run=count(Cell.id, Cell.batch_id.in_(waiting), queue.PENDING),
        sweeps={
            name: bool(of_another)
            for name, of_another, has_run, job in session.execute(sweeps)
            if has_run or _is_named_in(job, model.name, suites)
        },
        suites=suites,
        jobs_of_others=count(Job.id, Job.id.in_(job_ids), ~models.is_own(actor, Job.submitter_id)),
    )


def why_refused(session: Session, actor: Actor, model: Model, removal: Removal) -> str | None:
    if actor.is_admin:
        return None
    if model.shared:
        reason = "it belongs to nobody"
    elif not (actor.may(Role.SUBMITTER) and models.owns(session, actor, model.id)):
        reason = "it is someone else's"
    elif removal.touches_others:
        theirs = (
            [name for name, of_another in each.items() if of_another] for each in (removal.sweeps, removal.suites)
        )
        reason = f"it is used by {_users(removal.jobs_of_others, *theirs)}"
    else:
        return None
    return f"It takes the admin role to remove {model.name}, as {reason}."


def remove(session: Session, actor: Actor, id_or_name: int | str) -> None:
    """Takes its revisions and results with it, and the files and graphs that nothing else uses."""
    model = models.find(session, id_or_name, lock=True)
    if refusal := why_refused(session, actor, model, survey(session, actor, model)):
        raise ForbiddenError(refusal)
    its_batches = Batch.revision_id.in_(_revisions_of(model))
    waiting = select(Lane.job_id).join(Batch).where(its_batches, queue.UNFINISHED)
    job_ids = queue.lock_jobs(session, Job.id.in_(waiting))
    # From here on no worker can give one of its cells a result.
    queue.cancel_batches(session, its_batches)
    queue.close_finished_lanes(session, Lane.job_id.in_(job_ids))
    why = f"The model {model.name} was removed."
    session.connection().execute(update(Job).where(Job.id.in_(job_ids)).values(problem=why))
    job_cells.keep_as_past(session, its_batches, why)
    its_blobs = _blobs_held(session, Revision.model_id == model.id)
    its_uploads = large_files.named_by(session, Revision.model_id == model.id)
    its_files = kept.held_by(session, Result.revision_id.in_(_revisions_of(model)))
    owner = models.owner_name(session, model.owner_id) or ""
    session.execute(delete(Model).where(Model.id == model.id))
    _remove_blobs(session, its_blobs)
    kept.let_go_unheld(session, its_files)
    large_files.remove_unnamed(session, its_uploads, owner)
    graphs.remove_unused(session)


def _revisions_of(model: Model) -> Select[int]:
    return select(Revision.id).where(Revision.model_id == model.id)


def _is_named_in(job: dict[str, Any], name: str, suites: Collection[str]) -> bool:
    named = {*job.get("stored_models", []), *map(label_of, job.get("models", []))}
    return not named.isdisjoint([name, *(f"suite:{suite}" for suite in suites)])


def _users(jobs_of_others: int, sweeps: Collection[str], suites: Collection[str]) -> str:
    named = [*(f"the sweep {name}" for name in sweeps), *(f"the suite {name}" for name in suites)]
    more = [f"{len(named) - _MOST_NAMED:,} more"] if named[_MOST_NAMED:] else []
    jobs = [f"{counted(jobs_of_others, 'job')} of others"] if jobs_of_others else []
    return _listed([*jobs, *named[:_MOST_NAMED], *more])


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _remove_blobs(session: Session, digests: set[str]) -> None:
    """Locked first: a submission that needs one either ends before the count, or waits and stores it again."""
    for some in in_parts(sorted(digests)):
        session.execute(select(Blob.digest).where(Blob.digest.in_(some)).order_by(Blob.digest).with_for_update())
    for some in in_parts(digests - _blobs_held(session)):
        session.execute(delete(Blob).where(Blob.digest.in_(some)))


def _blobs_held(session: Session, *conditions: ColumnElement[bool]) -> set[str]:
    held: set[str] = set()
    for files, requirements in session.execute(select(Revision.files, Revision.requirements).where(*conditions)):
        held.update(files.values())
        held.update(text.removeprefix("wheel:").partition("/")[0] for text in requirements if text.startswith("wheel:"))
    return held
