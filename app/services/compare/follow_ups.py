"""The jobs that complete a comparison of two columns."""

from pydantic import ConfigDict, Field

from canitrace.app.errors import named_in_a_request
from canitrace.app.services.compare.side_by_side import FollowUp, Scope, SideBySide
from canitrace.app.services.environments import pairs
from canitrace.app.services.jobs import chosen_cells, job_rows, limits
from canitrace.app.services.tokens import Actor
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.app.store.tables.tokens import Role
from canitrace.probe.contract import backends


class FollowUpRequest(Scope):
    model_config = ConfigDict(extra="forbid")

    run: FollowUp = Field(
        description="`missing`: cells that lack a comparable result. `confirm`: regressions, each in a new process. "
        "`blame`: cells that differ, on the two mixed pairs of torch and transformers."
    )


def start(
    database: Database, settings: Settings, actor: Actor, scope: Scope, what: FollowUp, timeout: float | None = None
) -> int | None:
    """A job, or None if there is nothing to run. Blaming may use the network.

    Cells of a backend that this canitrace lacks are left out, and refused if there are no others.
    """
    actor.require(Role.SUBMITTER, "run cells")
    with named_in_a_request(), database.read() as session:
        both = SideBySide(session, scope)
        cells = both.cells_for(what)
    runnable = [cell for cell in cells if backends.runnable(cell.backend)]
    if not runnable:
        limits.check_backends(cell.backend for cell in cells)
        return None
    names, options = f"{both.before.name} and {both.after.name}", job_rows.PLAIN
    if what is FollowUp.BLAME:
        title = f"The mixed pairs of {names}"
        tracks = [pairs.track_for(database, settings, *pair) for pair in both.mixed_pairs]
    elif what is FollowUp.CONFIRM:
        title, tracks, options = f"Confirming regressions between {names}", [both.after], job_rows.CONFIRMING
    else:
        title, tracks = f"Comparing {names}", [both.before, both.after]
    chosen = [(cell._replace(environment_id=track.environment_id), track.id) for track in tracks for cell in runnable]
    with database.write() as session:
        return chosen_cells.submit(session, settings, actor, title, chosen, timeout, options)
