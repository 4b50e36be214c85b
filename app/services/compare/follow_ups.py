"""The jobs that complete a comparison of two columns."""

from collections.abc import Mapping

from pydantic import ConfigDict, Field
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from canitrace.app.errors import named_in_a_request
from canitrace.app.rules.reviews import CellKey
from canitrace.app.services.compare import paces
from canitrace.app.services.compare.numbers import NumbersOf
from canitrace.app.services.compare.side_by_side import FollowUp, Scope, SideBySide
from canitrace.app.services.environments import pairs
from canitrace.app.services.jobs import chosen_cells, drift_checks, job_rows, limits
from canitrace.app.services.jobs.drift_checks import Subject
from canitrace.app.services.tokens import Actor
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.app.store.tables.jobs import Batch, Cell, Job, Lane
from canitrace.app.store.tables.tokens import Role
from canitrace.probe.contract import backends


class FollowUpRequest(Scope):
    model_config = ConfigDict(extra="forbid")

    run: FollowUp = Field(
        description="`missing`: cells that lack a comparable result, and `drift`. `drift`: eager's numbers, where they "
        "have not been compared. `confirm`: regressions, each in a new process. `diagnose`: regressions. "
        "`measure`: cells that are right on both sides and lack a speed. "
        "`blame`: what differs, on the two mixed pairs of torch and transformers."
    )


_JOBS = {
    FollowUp.MISSING: ("Comparing", job_rows.PLAIN),
    FollowUp.DRIFT: ("Comparing eager's numbers on", job_rows.PLAIN),
    FollowUp.CONFIRM: ("Confirming regressions between", job_rows.CONFIRMING),
    FollowUp.DIAGNOSE: ("Diagnosing regressions between", job_rows.Options(diagnose=True)),
    FollowUp.MEASURE: ("Measuring", job_rows.Options(measure=True)),
    FollowUp.BLAME: ("The mixed pairs of", job_rows.PLAIN),
}


def start(
    database: Database, settings: Settings, actor: Actor, scope: Scope, what: FollowUp, timeout: float | None = None
) -> int | None:
    """A job, or None if there is nothing to run. Blaming may use the network.

    Cells of a backend that this canitrace lacks are left out, and refused if there are no others.
    """
    actor.require(Role.SUBMITTER, "run cells")
    with named_in_a_request(), database.read() as session:
        both = SideBySide(session, scope)
        cells = paces.unmeasured(paces.of_cells(session, both)) if what is FollowUp.MEASURE else both.cells_for(what)
        subjects = _subjects(NumbersOf(session, both), what)
    runnable = [cell for cell in cells if backends.runnable(cell.backend)]
    if not runnable:
        limits.check_backends(cell.backend for cell in cells)
        if not subjects:
            return None
    if what is FollowUp.BLAME:
        tracks = later = [pairs.track_for(database, settings, *pair) for pair in both.mixed_pairs]
    else:
        later = [both.after]
        tracks = later if what in (FollowUp.CONFIRM, FollowUp.DIAGNOSE) else [both.before, both.after]
    chosen = [(cell._replace(environment_id=track.environment_id), track.id) for track in tracks for cell in runnable]
    words, options = _JOBS[what]
    with database.write() as session:
        if subjects:
            count = len(chosen) + len(subjects) * len(later)
            limits.check_size(settings, count)
            limits.admit(session, settings, actor, (), count + drift_checks.queued_by(session, actor.token_id))
        title = f"{words} {both.before.name} and {both.after.name}"
        job = job_rows.find(session, chosen_cells.submit(session, settings, actor, title, chosen, timeout, options))
        for track in later if subjects else ():
            drift_checks.add(session, job, both.before, track, subjects)
        if what is FollowUp.DIAGNOSE:
            _keep_results(session, job, both.undiagnosed)
        return job.id


def _subjects(numbers: NumbersOf, what: FollowUp) -> list[Subject]:
    if what is FollowUp.MISSING:
        return numbers.open_once_the_cells_have_run
    return numbers.open if what is FollowUp.DRIFT else numbers.to_blame if what is FollowUp.BLAME else []


def _keep_results(session: Session, job: Job, results: Mapping[CellKey, int]) -> None:
    """What is diagnosed is the very result that the comparison shows, even one that could not be reused."""
    its_own = select(Cell.id, *chosen_cells.KEY_COLUMNS).join_from(Cell, Batch).join(Lane).where(Cell.job_id == job.id)
    for cell_id, revision_id, _, *way in session.execute(its_own).all():
        answered = update(Cell).values(result_id=results[CellKey(revision_id, 0, *way)], reused=True)
        session.connection().execute(answered.where(Cell.id == cell_id))
