"""The job that a sweep asks for, before its columns are looked up."""

from collections.abc import Callable
from functools import partial

from canitrace.app.errors import BadInputError, CanitraceError, DatabaseUnavailableError, TooLargeError
from canitrace.app.rules.all_clear import Gap, in_lines
from canitrace.app.rules.text import one_line
from canitrace.app.services import models, suites
from canitrace.app.services.jobs import limits, submission
from canitrace.app.services.jobs.submission import Plan
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.drafting import check_names
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.sweeps import sweep_environments
from canitrace.app.services.sweeps.requests import SweepJob
from canitrace.app.services.tokens import Actor
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database
from canitrace.probe.contract.backends import runnable

_MOST_NAMED = 10
_NO_BACKEND = "It is left out. This canitrace has no such backend."


def whole(database: Database, settings: Settings, actor: Actor, job: SweepJob) -> Plan:
    # They are kept in the sweep's own row, which the web process reads whole, several times over.
    most = settings.max_request_mb / 2
    if actor.token_id is not None and len(job.model_dump_json()) > most * 1e6:
        raise TooLargeError(
            f"A sweep's own files may come to {most:g} MB, which is half of CANITRACE_MAX_REQUEST_MB. "
            "Submit the model once, and name it in `stored_models`."
        )
    stored = [draft for name in job.stored_models for draft in _stored(database, settings, actor, name)]
    plan = _plan(database, settings, actor, job, stored)
    check_names(database, settings, plan.selection.drafts, sweep_environments.as_specs(job.environments))
    for why in _refusals(database, actor, plan.selection.drafts).values():
        raise BadInputError(why)
    return plan


def of_what_can_run(database: Database, settings: Settings, actor: Actor, job: SweepJob) -> tuple[Plan, list[Gap]]:
    """One model or backend that is gone, or cannot be looked up tonight, does not stop the others."""
    backends = [name for name in job.backends or () if runnable(name)]
    if not backends:
        limits.check_backends(job.backends or ())
    every = [each for each in job.models if each.suite == suites.EVERY_ARCHITECTURE]
    sources: list[tuple[str, Callable[[], list[Draft]]]] = [
        *((each.label, partial(_named, database, settings, actor, each)) for each in job.models if each not in every),
        *((name, partial(_stored, database, settings, actor, name)) for name in job.stored_models),
    ]
    drafts: list[Draft] = []
    why_not: dict[str, str] = {}
    for label, source in sources:
        try:
            drafts += source()
        except DatabaseUnavailableError:
            raise
        except CanitraceError as error:
            why_not[label] = str(error)
    why_not |= (refused := _refusals(database, actor, drafts))
    drafts = [draft for draft in drafts if draft.name not in refused]
    left_out = [Gap(model=name, why=one_line(f"It is left out. {why}", 1000)) for name, why in why_not.items()]
    if not drafts and not every:
        raise BadInputError(" ".join(in_lines(left_out, _MOST_NAMED)))
    left_out += [Gap(backend=name, why=_NO_BACKEND) for name in dict.fromkeys(job.backends or ()) if not runnable(name)]
    rest = job.model_copy(update={"models": every, "backends": backends})
    return _plan(database, settings, actor, rest, drafts), left_out


def _plan(database: Database, settings: Settings, actor: Actor, job: SweepJob, also: list[Draft]) -> Plan:
    sweep_environments.check_rights(settings, actor, job.environments)
    return submission.plan_without_tracks(
        database, settings, actor, job, sweep_environments.count(job.environments), also
    )


def _refusals(database: Database, actor: Actor, drafts: list[Draft]) -> dict[str, str]:
    with database.read() as session:
        return {draft.name: why for draft in drafts if (why := models.why_refused(session, actor, draft))}


def _named(database: Database, settings: Settings, actor: Actor, request: ModelRequest) -> list[Draft]:
    return submission.select_models(database, settings, actor, [request]).drafts


def _stored(database: Database, settings: Settings, actor: Actor, name: str) -> list[Draft]:
    with database.read() as session:
        draft = models.outline_of(models.current_revision(session, models.find(session, name)))
    return submission.select_models(database, settings, actor, [], [draft]).drafts
