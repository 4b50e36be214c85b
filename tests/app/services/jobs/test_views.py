from datetime import timedelta

import pytest
from sqlalchemy import select, update

from canitrace.app.services import jobs, models, queue
from canitrace.app.services.jobs import job_cells, job_rows, submission, tallies
from canitrace.app.services.results import recording
from canitrace.app.services.results.recording import Finished
from canitrace.app.services.retention import model_removal
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.jobs import Lane
from canitrace.app.store.tables.results import JobTally, Result
from canitrace.probe.contract import Outcome, Verdict
from tests.support.store import SCRIPT, add_column, answer_all, claim_next, job_request, script, setup_for, submit


@pytest.fixture(autouse=True)
def column(database):
    add_column(database, "2.8", "2.8.0")


def view(database, job_id):
    with database.read() as session:
        return jobs.view(session, job_id)


def add_cells_for(database, name):
    with database.write() as session:
        lane = session.scalars(select(Lane)).one()
        lane.open = True
        revision = models.current_revision(session, models.find(session, name))
        job_rows.add_batches(session, lane, {revision.id: job_rows.ways_of_an_architecture(lane.job)})


def test_time_left_follows_the_pace_of_the_results_so_far(database, settings):
    job_id = submit(database, settings, environments=["2.8"], backends=["fx", "dynamo", "export"])
    assert view(database, job_id).seconds_left is None
    answer_all(database)
    add_cells_for(database, "relu")
    with database.write() as session:
        for result in session.scalars(select(Result)):
            result.created_at = now().replace(microsecond=0, second=0, minute=0) + timedelta(seconds=10 * result.id)
    assert (view(database, job_id).state, view(database, job_id).seconds_left) == ("running", 30)
    with database.read() as session:
        assert [(job.done, job.total, job.seconds_left) for job in jobs.unfinished(session, 5)] == [(3, 6, 30)]


def test_a_kept_tally_stands_only_while_the_job_has_the_same_cells(database, settings, monkeypatch):
    monkeypatch.setattr(tallies, "WORTH_KEEPING", 2)
    job_id = submit(database, settings, models=[script("a"), script("b")], environments=["2.8"])
    jobs.keep_tallies(database, [view(database, job_id)])
    answer_all(database)
    counted = view(database, job_id)
    jobs.keep_tallies(database, [counted])
    assert (view(database, job_id), counted.verdicts) == (counted, {"pass": 2})
    with database.write() as session:
        session.execute(update(JobTally).values(reused=99))
    assert view(database, job_id).reused == 99

    add_cells_for(database, "a")
    answer_all(database)
    assert (view(database, job_id).verdicts, view(database, job_id).reused) == ({"pass": 3}, 1)
    jobs.keep_tallies(database, [view(database, job_id)])
    with database.write() as session:
        model_removal.remove(session, LOCAL_ADMIN, "a")
    assert view(database, job_id).verdicts == {"pass": 3}


def test_of_a_batch_only_the_cell_that_is_being_run_is_running(database, settings):
    job_id = submit(database, settings, environments=["2.8"], backends=["fx", "dynamo", "export"])

    def states():
        with database.read() as session:
            return [cell.state for cell in job_cells.of_job(session, job_id, 10)]

    claim = claim_next(database)
    assert states() == ["running", "queued", "queued"]
    with database.write() as session:
        first = queue.pending_cells(session, claim)[0]
        recording.record(session, claim, first, setup_for(session, claim.lane), Finished(Outcome(Verdict.PASS, "")))
    assert states() == ["done", "running", "queued"]
    with database.write() as session:
        jobs.cancel(session, LOCAL_ADMIN, job_id)
    assert states() == ["done", "cancelled", "cancelled"]


def test_an_interrupted_job_is_not_taken_up_once_it_has_lost_a_model(database, settings):
    request = {"environments": ["2.8"], "models": [script("a"), script("b")]}
    submit(database, settings, **request)
    plan = submission.plan(database, settings, LOCAL_ADMIN, job_request(**request))
    with database.write() as session:
        model_removal.remove(session, LOCAL_ADMIN, "a")
        assert submission.resume(session, plan) is None


def test_taking_up_an_interrupted_job_makes_its_revision_the_current_one_again(database, settings):
    first = submit(database, settings, environments=["2.8"])
    submit(database, settings, environments=["2.8"], models=[script(text=SCRIPT + "# edited\n")])
    plan = submission.plan(database, settings, LOCAL_ADMIN, job_request(environments=["2.8"]))
    with database.write() as session:
        assert submission.resume(session, plan) == first
        assert models.current_revision(session, models.find(session, "relu")).id == 1
