"""Reads what the review of a run goes by. Models that work and are unchanged are not read."""

from datetime import timedelta
from typing import Any

from sqlalchemy import Select, and_, except_, exists, func, select, union
from sqlalchemy.orm import Session

from canitrace.app.rules.changes import WORKING
from canitrace.app.rules.chunks import in_parts
from canitrace.app.rules.reviews import CellKey, Evidence, Observation, Place
from canitrace.app.services import environments, suites, workers
from canitrace.app.services.environments import interpreters, track_list
from canitrace.app.services.environments.adopted import is_superseded
from canitrace.app.services.jobs.chosen_cells import KEY_COLUMNS, Chosen
from canitrace.app.services.results.observations import OBSERVED, observation
from canitrace.app.services.sweeps import conclusions
from canitrace.app.settings import Settings
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.environments import Environment, Track
from canitrace.app.store.tables.jobs import Batch, Cell, Job, Lane, PastCell
from canitrace.app.store.tables.models import Model, Revision
from canitrace.app.store.tables.results import Result, Setup
from canitrace.app.store.tables.sweeps import Run, RunState, Seen
from canitrace.probe.contract import Verdict
from canitrace.probe.contract.backends import are_defaults

# Running a newer result again says little, and would keep a frequent sweep busy for ever.
SAMPLE_AGE = timedelta(hours=1)
_PLACE = (Revision.model_id, Lane.track_id, Cell.backend, Cell.scenario, Lane.device)
_SEEN_PLACE = (Seen.model_id, Seen.track_id, Seen.backend, Seen.scenario, Seen.device)


def gather(session: Session, settings: Settings, run: Run, job: Job) -> Evidence:
    differing = Seen.result_id.is_distinct_from(Cell.result_id) | Seen.unconfirmed
    rechecked = select(Revision.model_id).join(Batch).join(Lane).where(Lane.job_id == run.recheck_job_id)
    its_models = _cells(run, Revision.model_id)
    model_ids = {*session.scalars(union(its_models.where(differing), rechecked))}
    model_ids.update(session.scalars(except_(its_models, _working(run))))
    answers, seen, unconfirmed = {}, {}, set()
    for some in in_parts(sorted(model_ids)):
        ran = _cells(run, Lane.environment_id, *_PLACE, *OBSERVED).join(Result, Result.id == Cell.result_id).join(Setup)
        for environment_id, *row in session.execute(ran.where(Revision.model_id.in_(some)).order_by(Cell.id)):
            answers[Place(*row[:5])] = observation(environment_id, row[5:])
        kept = (
            select(Seen.unconfirmed, Seen.environment_id, *_SEEN_PLACE, *OBSERVED).join_from(Seen, Result).join(Setup)
        )
        for flag, environment_id, *row in session.execute(
            kept.where(Seen.sweep_id == run.sweep_id, Seen.model_id.in_(some))
        ):
            if (was := observation(environment_id, row[5:])).side.is_answer:
                seen[Place(*row[:5])] = was
            if flag:
                unconfirmed.add(Place(*row[:5]))
    return Evidence(
        list(columns_of(session, job)),
        job.timeout_seconds,
        answers,
        seen,
        unconfirmed,
        rechecked=_answers(session, run.recheck_job_id),
        confirmed=_answers(session, run.confirm_job_id),
        gone=_gone(session, settings),
        backends_named=not are_defaults(job.backends),
    )


def others_hold(session: Session, run: Run) -> bool:
    """Whether any cell works and is unchanged, as one does in each model that `gather` leaves out."""
    return session.scalar(_working(run).where(Seen.result_id == Cell.result_id).limit(1)) is not None


def is_first(session: Session, run: Run, answered: bool) -> bool:
    """The first to end, or the first to get an answer. Answers that went with a removed model count too."""
    if session.scalar(select(exists().where(Seen.sweep_id == run.sweep_id))):
        return False
    earlier = session.scalars(select(Run).where(Run.sweep_id == run.sweep_id, Run.state == RunState.DONE))
    verdicts = [conclusions.of(each).verdicts.keys() for each in earlier]
    return all(answered and each <= {Verdict.ERROR, Verdict.UNAVAILABLE} for each in verdicts)


def removed_from_suites(session: Session, run: Run) -> list[str]:
    """Models of the run before that have since been removed. A suite forgets those, so the plan cannot name them."""
    named = [model["suite"] for model in run.sweep.job.get("models", []) if model.get("suite") is not None]
    if all(suites.is_built_in(session, name) for name in named):
        return []
    earlier = select(func.max(Run.job_id)).where(Run.sweep_id == run.sweep_id, Run.state == RunState.DONE)
    past = select(PastCell.model).where(PastCell.job_id == earlier.scalar_subquery(), PastCell.verdict.is_not(None))
    return list(session.scalars(past.where(PastCell.model.not_in(select(Model.name))).distinct().order_by("model")))


def inherited(session: Session, run: Run) -> dict[Place, str]:
    """The column that gave the last answer, for the places where that was another."""
    rows = select(*_SEEN_PLACE, Seen.inherited_from).where(Seen.sweep_id == run.sweep_id, Seen.inherited_from != "")
    return {Place(*row[:5]): str(row[5]) for row in session.execute(rows)}


def columns_of(session: Session, job: Job) -> dict[int, str]:
    """Names by track id, in the order of the versions that the job ran on."""
    ran = select(Track.id, Track.name, Environment).join_from(Lane, Track).where(Lane.job_id == job.id)
    rows = session.execute(ran.join(Environment, Environment.id == Lane.environment_id))
    as_they_were = [Track(id=track_id, name=name, environment=environment) for track_id, name, environment in rows]
    return {track.id: track.name for track in sorted(as_they_were, key=environments.version_key)}


def sample(session: Session, run: Run, size: int) -> list[Chosen]:
    """The unchanged cells that were run longest ago, so each gets its turn. No environment is built for them."""
    if not size:
        return []
    asked = session.scalars(select(Lane.environment_id).where(Lane.job_id == run.job_id).distinct()).all()
    built = [each for each in asked if not track_list.needs_download(session, each)]
    unchanged = _cells(run, Lane.track_id, *KEY_COLUMNS).join(Result, Result.id == Cell.result_id)
    unchanged = unchanged.where(Cell.reused, Seen.result_id == Cell.result_id, Lane.environment_id.in_(built))
    telling = unchanged.where(Result.verdict != Verdict.UNAVAILABLE, Result.created_at < now() - SAMPLE_AGE)
    rows = session.execute(telling.order_by(Result.id).limit(size))
    return list({CellKey(*key): track_id for track_id, *key in rows}.items())


def _gone(session: Session, settings: Settings) -> set[int]:
    """Adopted environments whose interpreter no worker has, or has been upgraded. No job for one can be run."""
    upgraded = set(session.scalars(select(Environment.id).where(is_superseded())))
    if settings.clustered:
        lacked = [set(worker.lacks) for worker in workers.list_workers(session) if worker.alive]
        return upgraded | (set.intersection(*lacked) if lacked else set())
    adopted = session.scalars(select(Environment).where(Environment.interpreter.is_not(None)))
    return upgraded | {each.id for each in adopted if not interpreters.is_present(str(each.interpreter))}


def _cells(run: Run, *columns: Any) -> Select[*tuple[Any, ...]]:
    its_place = [ours == theirs for ours, theirs in zip(_SEEN_PLACE, _PLACE, strict=True)]
    cells = select(*columns).join_from(Cell, Batch).join(Lane).join(Revision, Revision.id == Batch.revision_id)
    return cells.outerjoin(Seen, and_(Seen.sweep_id == run.sweep_id, *its_place)).where(Cell.job_id == run.job_id)


def _working(run: Run) -> Select[*tuple[Any, ...]]:
    return _cells(run, Revision.model_id).join(Result, Result.id == Cell.result_id).where(Result.verdict.in_(WORKING))


def _answers(session: Session, job_id: int | None) -> dict[CellKey, Observation | None]:
    cells = select(*KEY_COLUMNS, *OBSERVED).join_from(Cell, Batch).join(Lane).where(Cell.job_id == job_id)
    rows = session.execute(cells.outerjoin(Result, Result.id == Cell.result_id).outerjoin(Setup))
    return {CellKey(*row[:5]): observation(row[1], row[5:]) if row[5] else None for row in rows}
