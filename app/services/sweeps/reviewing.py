"""After a run's job: runs again what must be, then stores its changes and their notice in one transaction."""

from collections.abc import Iterator, Sequence

from sqlalchemy import insert
from sqlalchemy.orm import Session

from canitrace.app.errors import NotSignedInError, QuotaError
from canitrace.app.rules.all_clear import Gap, Weight
from canitrace.app.rules.changes import ChangeKind
from canitrace.app.rules.reviews import UNSETTLED, Place, Review, review
from canitrace.app.rules.text import counted
from canitrace.app.services import jobs
from canitrace.app.services.jobs import JobView, chosen_cells, job_cells, job_rows
from canitrace.app.services.jobs.chosen_cells import Chosen
from canitrace.app.services.jobs.job_rows import Options
from canitrace.app.services.jobs.limits import NoSuchBackendError
from canitrace.app.services.sweeps import conclusions, evidence, webhooks
from canitrace.app.services.sweeps.conclusions import Concluded, Conclusion
from canitrace.app.services.tokens import Actor
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database, upsert
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.jobs import Job, Priority
from canitrace.app.store.tables.sweeps import Change, Run, RunState, Seen
from canitrace.app.store.tables.tokens import Role

# By the column of Run that holds it: its title, and its options.
_FOLLOW_UPS = {
    "recheck_job_id": ("running some cells again", Options(fresh=True, repeats=True)),
    "confirm_job_id": ("confirming regressions", job_rows.CONFIRMING),
    "diagnosis_job_id": ("diagnosing regressions", Options(diagnose=True)),
}
_REMOVED = "It was removed, and so has left its suite. Later runs do not ask about it."


def claim_step(session: Session, as_read: Run) -> Run | None:
    """The run, locked, unless another process has moved it on since it was read."""
    run = session.get(Run, as_read.id, with_for_update={"key_share": True})
    if run is None or run.steps != as_read.steps:
        return None
    run.steps += 1
    return run


def take_step(database: Database, settings: Settings, as_read: Run, job: Job) -> list[int]:
    with database.read() as session:
        sample = evidence.sample(session, as_read, as_read.sweep.sample) if as_read.state is RunState.RUNNING else []
        found, names = review(evidence.gather(session, settings, as_read, job)), evidence.columns_of(session, job)
        view, inherited = jobs.view(session, job.id), evidence.inherited(session, as_read)
        concluded = _conclude(session, as_read, view, found, names)
    jobs.keep_tallies(database, [view])
    with database.write() as session:
        run = claim_step(session, as_read)
        if run is None:
            return []
        run.state = RunState.CHECKING
        if again := [*sample, *found.to_recheck.items()]:
            return _follow_up(session, settings, run, job, "recheck_job_id", again)
        if found.to_confirm:
            return _follow_up(session, settings, run, job, "confirm_job_id", list(found.to_confirm.items()))
        regressed = (each for each in found.findings if each.difference.kind is ChangeKind.REGRESSED)
        cells = [(each.after.cell, each.place.track_id) for each in regressed]
        # In a job of its own, which neither the answer nor the notice waits for.
        started = _follow_up(session, settings, run, job, "diagnosis_job_id", cells) if cells else []
        _store(session, run, found, names, inherited)
        run.state, run.finished_at, run.conclusion = RunState.DONE, now(), concluded.conclusion.model_dump(mode="json")
        run.problem = " ".join(filter(None, [run.problem, *_problems(view, found)])) or None
        webhooks.queue_notice(session, settings, run, concluded.marks)
        return started


def _conclude(session: Session, run: Run, job: JobView, found: Review, names: dict[int, str]) -> Concluded:
    not_run = [*conclusions.of(run).not_known, *job_cells.not_run(session, job.id)]
    named = {gap.model for gap in not_run}
    not_run += [
        Gap(model=name, why=_REMOVED) for name in evidence.removed_from_suites(session, run) if name not in named
    ]
    answered = any(each.side.is_answer for each in found.final.values())
    facts = {"first_run": evidence.is_first(session, run, answered), "verdicts": job.verdicts}
    return conclusions.conclude(session, found, not_run, evidence.others_hold(session, run), names, **facts)


def _problems(job: JobView, found: Review) -> Iterator[str]:
    gaps = (place for place, reading in found.readings.items() if reading.weight is Weight.GAP)
    if unanswered := sum(not found.final[place].side.is_answer for place in gaps):
        yield f"{counted(unanswered, 'cell')} of {job.total:,} could not be run."
    if unsettled := sum(each is UNSETTLED for each in found.readings.values()):
        yield f"{counted(unsettled, 'possible regression')} could not be confirmed. The next run tries again."


def _follow_up(
    session: Session, settings: Settings, run: Run, main: Job, column: str, cells: Sequence[Chosen]
) -> list[int]:
    """Cells that are refused go in as cancelled, so that the next step does not ask for them again."""
    owner = Actor(main.submitter_id, "", Role.ADMIN if main.by_admin else Role.SUBMITTER)
    (doing, options), refusal = _FOLLOW_UPS[column], None
    try:
        chosen_cells.admit(session, settings, owner, cells)
    except (QuotaError, NotSignedInError, NoSuchBackendError) as error:
        refusal = str(error)
        _leave_out(run, f"The job for {doing} was refused. {refusal}")
    if job_id := getattr(run, column):
        job = session.get_one(Job, job_id)
    else:
        job = job_rows.new_job(session, owner, f"{main.title}: {doing}", main.timeout_seconds, options)
        setattr(run, column, job.id)
    chosen_cells.add(session, job, cells, Priority.SWEEP, refusal)
    return [job.id]


def _leave_out(run: Run, why: str) -> None:
    """As with what was left out at the start, the run can no longer end in yes."""
    gaps = [*conclusions.of(run).not_known, Gap(why=why)]
    run.conclusion = Conclusion(not_known=gaps, not_known_count=len(gaps)).model_dump(mode="json")
    run.problem = " ".join(filter(None, [run.problem, why]))


def _store(session: Session, run: Run, found: Review, names: dict[int, str], inherited: dict[Place, str]) -> None:
    changes = [
        {
            "run_id": run.id,
            "kind": each.difference.kind,
            "reason": each.reason,
            "moved_by": each.moved_by,
            "before_track": (each.before_place == each.place and inherited.get(each.place))
            or names[each.before_place.track_id],
            "after_track": names[each.place.track_id],
            "before_id": each.before.result_id,
            "after_id": each.after.result_id,
            "rerun_id": each.rerun.result_id if each.rerun else None,
        }
        # Lists show the newest first, so the most pressing go in last.
        for each in sorted(found.findings, key=lambda each: list(ChangeKind).index(each.difference.kind))[::-1]
    ]
    answers = [
        {
            "sweep_id": run.sweep_id,
            **place._asdict(),
            "environment_id": each.cell.environment_id,
            "result_id": each.result_id,
            "unconfirmed": place in found.unconfirmed,
            "inherited_from": None,
        }
        for place, each in found.to_remember.items()
    ]
    if changes:
        session.connection().execute(insert(Change), changes)
    if answers:
        seen = upsert(session, Seen)
        newer = {name: seen.excluded[name] for name in ("environment_id", "result_id", "unconfirmed", "inherited_from")}
        remembering = seen.on_conflict_do_update(index_elements=list(Seen.__table__.primary_key), set_=newer)
        session.connection().execute(remembering, answers)
