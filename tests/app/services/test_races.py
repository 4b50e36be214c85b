"""Two requests at once end as if one had come after the other."""

from functools import partial

import pytest
from sqlalchemy import delete, func, select

from canitrace.app.errors import BadInputError, ForbiddenError, NotSignedInError, QuotaError, RemovedError
from canitrace.app.services import bisect, environments, jobs, models, queue, suites, tokens
from canitrace.app.services.bisect import reports
from canitrace.app.services.jobs import architecture_cells, job_cells, submission
from canitrace.app.services.queue import LeaseLostError
from canitrace.app.services.results import recording, reruns
from canitrace.app.services.results.recording import Finished
from canitrace.app.services.retention import model_removal
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.store import graphs
from canitrace.app.store.tables.models import Blob
from canitrace.app.store.tables.results import StoredGraph
from canitrace.probe.contract import Graph, Outcome, Verdict
from tests.support.races import overlap
from tests.support.store import SCRIPT, claim_next, job_request, script, setup_for, store_results

GRAPH = Graph([], "the same")
either_order = pytest.mark.parametrize("reverse", [False, True])


def race(lab, one, other, reverse):
    """What each gave, in the order in which they are named."""
    return overlap(lab.database, other, one)[::-1] if reverse else overlap(lab.database, one, other)


def planned(lab, *models, actor=LOCAL_ADMIN):
    models = [script(each) if isinstance(each, str) else each for each in models]
    return submission.plan(lab.database, lab.settings, actor, job_request(models=models, environments=["ours"]))


def submitting(lab, *models, actor=LOCAL_ADMIN):
    return partial(submission.enqueue, settings=lab.settings, actor=actor, plan=planned(lab, *models, actor=actor))


def removing(name, actor=LOCAL_ADMIN):
    return partial(model_removal.remove, actor=actor, id_or_name=name)


def recording_next(lab, verdict):
    claim = claim_next(lab.database)
    (cell,), setup_id = lab.read(queue.pending_cells, claim), lab.write(setup_for, claim.lane)
    finished = Finished(Outcome(verdict, ""), graphs=[graphs.pack(GRAPH)])
    return partial(recording.record, claim=claim, cell=cell, setup_id=setup_id, finished=finished)


def progress(lab, job_id):
    job = lab.read(jobs.view, job_id)
    return job.state, job.done, job.total


def files_of(lab, name):
    return lab.read(
        lambda session: models.draft_of(session, models.current_revision(session, models.find(session, name))).files
    )


@either_order
def test_a_removal_leaves_the_file_that_a_submission_needs(lab, reverse):
    lab.submit("old")
    race(lab, submitting(lab, "new"), removing("old"), reverse)
    assert files_of(lab, "new") == {"new.py": SCRIPT.encode()}


def test_submitting_again_mends_a_model_whose_file_was_lost(lab):
    lab.submit("relu")
    lab.write(lambda session: session.execute(delete(Blob)))
    lab.submit("relu")
    assert files_of(lab, "relu") == {"relu.py": SCRIPT.encode()}


@either_order
def test_a_model_that_is_sent_again_as_it_is_removed_is_either_whole_or_cancelled(lab, reverse):
    lab.submit("relu")
    job_id, _ = race(lab, submitting(lab, "relu"), removing("relu"), reverse)
    lab.work()
    assert progress(lab, job_id) == (("done", 1, 1) if reverse else ("cancelled", 0, 1))


def test_an_owner_cannot_remove_a_model_that_another_has_just_begun_to_use(lab, alice, bob):
    lab.submit("relu", actor=alice)
    _, refusal = overlap(lab.database, submitting(lab, "relu", actor=bob), removing("relu", alice))
    assert isinstance(refusal, ForbiddenError)


def test_running_a_cell_again_does_not_bring_back_a_model_that_is_being_removed(lab):
    (result_id,) = store_results(lab.database, lab.settings, "relu", {"ours": {"fx": "pass"}}).values()
    again = partial(reruns.run_again, settings=lab.settings, actor=LOCAL_ADMIN, result_id=result_id)
    _, refusal = overlap(lab.database, removing("relu"), again)
    assert isinstance(refusal, BadInputError)
    assert len(lab.read(jobs.recent, 10)) == 1


@either_order
def test_a_verdict_that_arrives_as_its_model_is_removed_is_kept_or_never_given(lab, reverse):
    job_id = lab.submit("relu")
    recorded, _ = race(lab, recording_next(lab, Verdict.WRONG), removing("relu"), reverse)
    assert isinstance(recorded, LeaseLostError) == reverse
    assert [cell.verdict for cell in lab.read(job_cells.of_job, job_id, 10)] == [None if reverse else "wrong"]


@either_order
def test_a_removal_leaves_the_graph_that_a_new_result_has(lab, reverse):
    store_results(lab.database, lab.settings, "old", {"ours": {"fx": Outcome(Verdict.PASS, "", graphs=[GRAPH])}})
    job_id = lab.submit("new")
    race(lab, recording_next(lab, Verdict.PASS), removing("old"), reverse)
    assert lab.read(jobs.view, job_id).verdicts == {"pass": 1}
    assert lab.read(lambda session: session.scalar(select(func.count(StoredGraph.id)))) == 1


@either_order
def test_a_cancel_while_every_architecture_is_listed_cancels_them_all(lab, reverse):
    job_id = lab.submit({"suite": "transformers"})
    listing = partial(
        architecture_cells.add_architectures,
        settings=lab.settings,
        claim=claim_next(lab.database),
        architectures=["bert", "gpt2"],
    )
    race(lab, listing, partial(jobs.cancel, actor=LOCAL_ADMIN, job_id=job_id), reverse)
    assert lab.read(jobs.find, job_id).cancelled_at
    assert progress(lab, job_id) == ("cancelled", 0, 0 if reverse else 2)
    cells = lab.read(job_cells.unanswered, job_id).cells
    assert {cell.model: cell.why for cell in cells} == dict.fromkeys(
        ["suite:transformers"] if reverse else ["arch:bert", "arch:gpt2"], jobs.CANCELLED
    )


def test_a_cancelled_job_gains_no_stored_result_from_a_worker_that_has_yet_to_notice(lab):
    store_results(lab.database, lab.settings, "relu", {"ours": {"fx": "pass"}})
    job_id, claim = lab.submit("relu"), claim_next(lab.database)
    reusing = partial(recording.reuse_for_batch, claim=claim, setup_id=lab.write(setup_for, claim.lane))
    overlap(lab.database, partial(jobs.cancel, actor=LOCAL_ADMIN, job_id=job_id), reusing)
    assert progress(lab, job_id) == ("cancelled", 0, 1)


@either_order
def test_of_a_submission_and_the_removal_of_its_column_the_later_is_refused(lab, reverse):
    job_id, removal = race(lab, submitting(lab, "relu"), partial(environments.remove_track, name="ours"), reverse)
    if reverse:
        assert (type(job_id), lab.read(jobs.recent, 10)) == (RemovedError, [])
    else:
        assert "still has cells to run" in str(removal)
        assert progress(lab, job_id) == ("queued", 0, 1)


@pytest.mark.parametrize("same_person", [False, True])
def test_two_creations_of_one_suite_make_one_suite(lab, alice, bob, same_person):
    def saving(actor, model):
        return partial(suites.save, actor=actor, name="ours", drafts=planned(lab, model, actor=actor).selection.drafts)

    _, second = overlap(lab.database, saving(alice, "first"), saving(alice if same_person else bob, "second"))
    assert isinstance(second, ForbiddenError) != same_person
    assert lab.read(suites.member_names, "ours") == ["second" if same_person else "first"]


@pytest.mark.parametrize("text", [SCRIPT, SCRIPT + "# another\n"], ids=["the same", "another"])
def test_of_two_submitters_who_name_a_new_model_alike_the_first_owns_it(lab, alice, bob, text):
    hers, his = submitting(lab, "model", actor=alice), submitting(lab, script("model", text), actor=bob)
    _, second = overlap(lab.database, hers, his)
    assert ("belongs to alice" in str(second)) == (text != SCRIPT)
    assert files_of(lab, "model") == {"model.py": SCRIPT.encode()}


def test_two_submissions_do_not_pass_the_quota_together(lab, alice):
    lab.settings = lab.settings.model_copy(update={"max_queued_cells": 1})
    _, second = overlap(lab.database, submitting(lab, "a", actor=alice), submitting(lab, "b", actor=alice))
    assert isinstance(second, QuotaError)


@either_order
def test_no_job_slips_past_the_revoking_of_its_token(lab, alice, reverse):
    revoking = partial(tokens.revoke, actor=LOCAL_ADMIN, id_or_name="alice")
    submitted, _ = race(lab, submitting(lab, "relu", actor=alice), revoking, reverse)
    assert isinstance(submitted, NotSignedInError) == reverse
    assert claim_next(lab.database) is None


@pytest.mark.usefixtures("index")
def test_a_bisect_that_has_finished_does_not_turn_to_failed(lab):
    bisect_id = lab.bisect("2.7", "2.8").id

    def finishing(session):
        bisect.find(session, bisect_id, lock=True).state = "done"

    lab.write(lambda session: setattr(bisect.find(session, bisect_id), "state", "running"))
    overlap(lab.database, finishing, partial(bisect.give_up, bisect_id=bisect_id, problem="The index is down."))
    found = lab.read(reports.view, bisect_id)
    assert (found.state, found.problem) == ("done", None)
