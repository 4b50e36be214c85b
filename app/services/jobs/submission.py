"""From a request to a queued job. Everything is checked before any model or cell is stored."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, RemovedError, named_in_a_request
from canitrace.app.rules.requirements import requirement_name
from canitrace.app.services import environments, models, queue, suites, uploads
from canitrace.app.services.jobs import job_rows, limits
from canitrace.app.services.jobs.job_rows import LaneKey, Needs, Way
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.drafting import Room, check_names, draft_model
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.tokens import LOCAL_ADMIN, Actor
from canitrace.app.services.uploads import receiving
from canitrace.app.settings import Settings
from canitrace.app.store import locks
from canitrace.app.store.blobs import digest_of
from canitrace.app.store.database import Database
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.jobs import Batch, Job, Lane, PastCell, Priority
from canitrace.app.store.tables.tokens import Role
from canitrace.probe.contract import Device, Scenario
from canitrace.probe.contract.backends import DEFAULT_BACKENDS, default_backends, ordered


@dataclass(frozen=True)
class Selection:
    drafts: list[Draft]
    every_architecture: bool = False


@dataclass(frozen=True)
class Plan:
    selection: Selection
    tracks: list[Track]
    # With none, each model gets its own default ones.
    named_backends: list[str]
    scenarios: list[Scenario]
    device: Device
    timeout_seconds: float
    fresh: bool
    diagnose: bool = False
    measure: bool = False
    keep: bool = False
    repeats: bool = False

    def backends_of(self, draft: Draft) -> Sequence[str]:
        return self._backends_by_usual[default_backends(draft.source.as_written, draft.source.saved)]

    @cached_property
    def _backends_by_usual(self) -> dict[tuple[str, ...], Sequence[str]]:
        usual = [default_backends(draft.source.as_written, draft.source.saved) for draft in self.selection.drafts]
        return job_rows.backends_for(
            usual + [DEFAULT_BACKENDS] * self.selection.every_architecture, self.named_backends
        )

    @property
    def backends(self) -> list[str]:
        every = list(chain.from_iterable(self._backends_by_usual.values()))
        return list(dict.fromkeys([*self.named_backends, *every])) if self.named_backends else ordered(every)

    @property
    def assumed_cells_of_a_column(self) -> int:
        unlisted = limits.ASSUMED_ARCHITECTURES * self.selection.every_architecture
        return self._cells_of_a_column + unlisted * len(self.named_backends or DEFAULT_BACKENDS) * len(self.scenarios)

    @property
    def _cells_of_a_column(self) -> int:
        return sum(len(self.backends_of(draft)) for draft in self.selection.drafts) * len(self.scenarios)

    @property
    def cell_count(self) -> int:
        """Without those of `suite:transformers`, which a worker adds."""
        return self._cells_of_a_column * len(self.tracks)

    @property
    def digest(self) -> str:
        rows = [[draft.name, draft.digest] for draft in self.selection.drafts]
        columns = [[track.id, track.environment_id] for track in self.tracks]
        options = [self.named_backends, self.scenarios, self.device, self.timeout_seconds, self.fresh, self.diagnose]
        options += ["measure"] * self.measure + ["keep"] * self.keep + ["repeats"] * self.repeats
        return digest_of(json.dumps([rows, self.selection.every_architecture, columns, options]).encode())


def submit(database: Database, settings: Settings, actor: Actor, request: JobRequest) -> int:
    planned = plan(database, settings, actor, request)
    with database.write() as session:
        return enqueue(session, settings, actor, planned)


def save_suite(
    database: Database, settings: Settings, actor: Actor, name: str, requests: Sequence[ModelRequest]
) -> suites.SuiteView:
    with named_in_a_request():
        selection = select_models(database, settings, actor, requests)
    if selection.every_architecture:
        raise BadInputError(f"suite:{suites.EVERY_ARCHITECTURE} differs between environments, so no suite can hold it.")
    check_names(database, settings, selection.drafts, None)
    with database.write() as session:
        return suites.save(session, actor, name, selection.drafts)


def plan(database: Database, settings: Settings, actor: Actor, request: JobRequest) -> Plan:
    """May use the network, so it holds no transaction."""
    specs = list(dict.fromkeys(request.environments))
    limits.check_environments(settings, actor, specs)
    planned = plan_without_tracks(database, settings, actor, request, len(specs))
    check_names(database, settings, planned.selection.drafts, specs)
    with database.read() as session:
        for draft in planned.selection.drafts:
            if refusal := models.why_refused(session, actor, draft):
                raise BadInputError(refusal)
    tracks = [environments.resolve(database, settings, spec, listed=actor.is_admin) for spec in specs]
    return replace(planned, tracks=list({track.id: track for track in tracks}.values()))


def plan_without_tracks(
    database: Database, settings: Settings, actor: Actor, request: JobRequest, columns: int, also: Sequence[Draft] = ()
) -> Plan:
    """Stores nothing."""
    selection = select_models(database, settings, actor, request.models, also)
    backends = list(dict.fromkeys(request.backends or ()))
    scenarios = list(dict.fromkeys(request.scenarios or [Scenario.DEFAULT]))
    timeout = request.timeout or settings.timeout_seconds
    planned = Plan(selection, [], backends, scenarios, request.device, timeout, request.fresh, request.diagnose)
    planned = replace(planned, measure=request.measure, keep=request.keep)
    limits.check_size(settings, planned.assumed_cells_of_a_column * columns)
    return planned


def select_models(
    database: Database, settings: Settings, actor: Actor, requests: Sequence[ModelRequest], also: Sequence[Draft] = ()
) -> Selection:
    drafts: dict[str, Draft] = {}
    room = Room(settings, actor)
    sent = chain.from_iterable(_drafts_for(database, settings, actor, request, room) for request in requests)
    for draft in chain(sent, also):
        if any(text.startswith("wheel:") for text in draft.requirements):
            actor.require(Role.ADMIN, "install a wheel of your own")
        limits.check_packages(settings, actor, [requirement_name(text) for text in draft.requirements])
        if drafts.setdefault(draft.name, draft).digest != draft.digest:
            raise BadInputError(f"Two different models are named {draft.name!r}. Rename one.")
    every_architecture = any(request.suite == suites.EVERY_ARCHITECTURE for request in requests)
    if not drafts and not every_architecture:
        raise BadInputError("There are no models in that suite.")
    return Selection(list(drafts.values()), every_architecture)


def enqueue(session: Session, settings: Settings, actor: Actor, plan: Plan, priority: Priority | None = None) -> int:
    selection = plan.selection
    limits.admit(session, settings, actor, plan.backends, plan.assumed_cells_of_a_column * len(plan.tracks))
    revision_ids = models.store(session, selection.drafts, actor)
    if removed := locks.hold_tracks(session, [track.id for track in plan.tracks]):
        raise RemovedError(f"The environment {min(removed.values())} has just been removed.")
    options = job_rows.Options(
        fresh=plan.fresh, diagnose=plan.diagnose, measure=plan.measure, keep=plan.keep, repeats=plan.repeats
    )
    job = job_rows.new_job(session, actor, _title(selection), plan.timeout_seconds, options)
    job.request_digest, job.backends, job.scenarios = plan.digest, plan.backends, list(plan.scenarios)
    if priority is None:
        priority = Priority.LARGE if selection.every_architecture else job_rows.priority_for(plan.cell_count)
    by_needs: defaultdict[Needs, dict[int | None, list[Way]]] = defaultdict(dict)
    for draft in selection.drafts:
        ways = [(backend, scenario) for scenario in plan.scenarios for backend in plan.backends_of(draft)]
        by_needs[job_rows.needs_of(draft, job)][revision_ids[draft.name]] = ways
    if selection.every_architecture:
        by_needs[Needs()][None] = job_rows.ways_of_an_architecture(job)
    for track in plan.tracks:
        for needs, work in by_needs.items():
            job_rows.add_lane(session, job, LaneKey(track.id, track.environment_id, plan.device, needs), work, priority)
    return job.id


def resume(session: Session, plan: Plan) -> int | None:
    """An unfinished job that the command line made for this very plan. Its revisions become current again."""
    has_work = select(Lane.job_id).join(Batch).where(Lane.open, queue.UNFINISHED)
    same = select(Job.id).where(Job.request_digest == plan.digest, Job.submitter_id.is_(None), Job.id.in_(has_work))
    whole = ~exists().where(PastCell.job_id == Job.id)
    if job_id := session.scalar(same.where(whole).order_by(Job.id.desc()).limit(1)):
        models.store(session, plan.selection.drafts, LOCAL_ADMIN)
    return job_id


def _drafts_for(
    database: Database, settings: Settings, actor: Actor, request: ModelRequest, room: Room
) -> Iterator[Draft]:
    if request.suite is None:
        yield draft_model(_with_large_files(database, settings, actor, request), settings, actor, room)
        return
    with database.read() as session:
        members = suites.shipped_members(session, request.suite)
    if members is not None:
        shared = {"requirements": request.requirements, "archive": request.archive if request.requirements else None}
        for member in members:
            yield replace(draft_model(member.model_copy(update=shared), settings, actor, room), built_in=True)
    elif request.requirements:
        raise BadInputError(f"The suite {request.suite[:100]!r} takes no extra packages. Put them in the environment.")
    elif request.suite != suites.EVERY_ARCHITECTURE:
        with database.read() as session:
            drafts = suites.own_drafts(session, request.suite)
        yield from drafts


def _with_large_files(database: Database, settings: Settings, actor: Actor, request: ModelRequest) -> ModelRequest:
    if settings.clustered and (on_disk := request.on_disk):
        stored = {name: receiving.store_file(database, settings, actor, on_disk.files[name]) for name in on_disk.named}
        request = request.as_uploaded(stored)
    if request.large_files:
        with database.write() as session:
            uploads.use(session, actor, request.large_files)
    return request


def _title(selection: Selection) -> str:
    names = ["every architecture"] * selection.every_architecture + [draft.name for draft in selection.drafts]
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
