"""What a token may ask for, and how much."""

from collections.abc import Iterable, Sequence

from packaging.utils import canonicalize_name
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, NotSignedInError, QuotaError, TooLargeError
from canitrace.app.rules.specs import parse_spec
from canitrace.app.services import queue, tokens
from canitrace.app.services.jobs import job_rows
from canitrace.app.services.tokens import Actor
from canitrace.app.settings import Settings
from canitrace.app.store.tables.jobs import Batch, Cell, Job, Lane
from canitrace.app.store.tables.tokens import Role
from canitrace.probe.contract.backends import runnable

# What `suite:transformers` counts as against the limits, until a worker has listed it.
ASSUMED_ARCHITECTURES = 500


class NoSuchBackendError(BadInputError):
    pass


def check_environments(settings: Settings, actor: Actor, specs: Sequence[str]) -> None:
    actor.require(Role.SUBMITTER, "submit a job")
    for spec in map(parse_spec, specs):
        if spec.interpreter:
            actor.require(Role.ADMIN, "use a Python by its path")
        check_packages(settings, actor, spec.packages)


def check_packages(settings: Settings, actor: Actor, names: Sequence[str]) -> None:
    allowed = {canonicalize_name(name) for name in settings.allowed_packages}
    for name in names:
        if name not in allowed:
            actor.require(Role.ADMIN, f"install {name}, which is not in CANITRACE_ALLOWED_PACKAGES")


def check_size(settings: Settings, cell_count: int) -> None:
    if cell_count > settings.max_cells_per_job:
        raise TooLargeError(
            f"This job has {cell_count:,} cells; the limit is {settings.max_cells_per_job:,} "
            "(CANITRACE_MAX_CELLS_PER_JOB)."
        )


def check_backends(names: Iterable[str]) -> None:
    """Requests are checked as they arrive. This is for the names in what is stored."""
    if lacked := sorted(name for name in set(names) if not runnable(name)):
        raise NoSuchBackendError(f"This canitrace has no backend {lacked[0]!r}, so its cells cannot be run.")


def admit(session: Session, settings: Settings, actor: Actor, backends: Iterable[str], new_cells: int) -> None:
    """Call it first in the transaction that queues the cells: the token's other submissions wait for that to end."""
    check_backends(backends)
    if actor.token_id is None:
        return
    if not tokens.hold(session, actor.token_id):
        raise NotSignedInError("This token has been revoked.")
    # Counting reads every queued batch, so it is left for when the limit may be near. The allowance for an
    # unlisted suite also covers running batches.
    lanes = select(Job, queue.most_queued() + ASSUMED_ARCHITECTURES).join_from(Lane, Job).where(Lane.open)
    bounds = session.execute(lanes.where(Job.submitter_id == actor.token_id))
    at_most = sum(batches * len(job.backends) * len(job.scenarios) for job, batches in bounds)
    if at_most + new_cells <= settings.max_queued_cells:
        return
    unfinished = select(Job).join_from(Batch, Lane).join(Job)
    unfinished = unfinished.where(Lane.open, queue.UNFINISHED, Job.submitter_id == actor.token_id)
    queued = session.scalar(unfinished.join(Cell, Cell.batch_id == Batch.id).with_only_columns(func.count())) or 0
    unlisted = session.scalars(unfinished.where(Batch.revision_id.is_(None)))
    queued += ASSUMED_ARCHITECTURES * sum(len(job_rows.ways_of_an_architecture(job)) for job in unlisted)
    if queued + new_cells > settings.max_queued_cells:
        raise QuotaError(
            f"This token has {queued:,} cells queued, and {new_cells:,} more would pass the limit of "
            f"{settings.max_queued_cells:,} (CANITRACE_MAX_QUEUED_CELLS). Wait, or cancel a job."
        )
