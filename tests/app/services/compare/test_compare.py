from datetime import timedelta

from sqlalchemy import update

from canitrace.app.services import compare, jobs, retention, suites
from canitrace.app.services.compare import EVERYTHING, follow_ups
from canitrace.app.services.compare.side_by_side import FollowUp, Scope
from canitrace.app.services.retention import model_removal
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.jobs import Job
from canitrace.app.store.tables.results import Result
from canitrace.app.store.tables.sweeps import Run
from canitrace.probe.contract import Fault, Outcome, Verdict
from canitrace.probe.contract.backends import DEFAULT_BACKENDS
from tests.support.store import script, store_results, submit

# test_numbers.py has the rest.
SCOPE = Scope(before="ours", after="next", drift=False)


def compared(lab, scope=SCOPE):
    return lab.read(compare.compare, scope, EVERYTHING, None)


def kinds(lab, scope=SCOPE):
    return {cell.model: cell.kind for cell in compared(lab, scope).cells}


def unchecked(lab, scope=SCOPE):
    return [(gap.model, gap.backend, gap.environment, gap.why) for gap in compared(lab, scope).not_known]


def follow_up(lab, what):
    lab.asked.clear()
    job_id = follow_ups.start(lab.database, lab.settings, LOCAL_ADMIN, SCOPE, FollowUp(what))
    lab.work()
    return job_id


def store(lab, model, **verdicts):
    store_results(
        lab.database, lab.settings, model, {name: {"fx": word} for name, word in verdicts.items()}, **lab.setup
    )


def test_only_what_ran_on_both_sides_counts_and_the_rest_can_be_run(lab):
    lab.point("next", "2.8.0")
    store(lab, "half", ours="pass")
    assert compared(lab).answer == "Not known: 1 of 1 cell was not checked."
    store(lab, "same", ours="fail", next="fail")
    store(lab, "mends", ours="fail", next="pass")
    found = compared(lab)
    assert (found.compared, found.same, found.counts, found.blocking) == (2, 1, {"fixed": 1, "not_comparable": 1}, 0)
    assert (found.all_clear, found.answer) == ("not_known", "Not known: 1 of 3 cells was not checked.")
    assert unchecked(lab) == [("half", "fx", "next", "It was not run.")]
    assert [tuple(dict(each).values()) for each in found.packages] == [("torch", "2.7.1", "2.8.0")]
    lab.truth = {("half", "2.8.0"): "unavailable"}
    follow_up(lab, "missing")
    assert [(each.model, each.torch) for each in lab.asked] == [("half", "2.8.0")]
    assert compared(lab).answer == "Not as it is: of 3 cells compared, 1 worked and can no longer be run."
    assert follow_up(lab, "missing") is follow_up(lab, "blame") is None
    job_id = submit(lab.database, lab.settings, environments=["ours", "next"])
    lab.work()
    assert kinds(lab, Scope(before="ours", after="next", job=job_id)) == {"relu": None}


def test_a_model_that_runs_on_neither_side_is_no_yes_and_its_error_is_named(lab):
    lab.point("next", "2.8.0")
    broken = Outcome(Verdict.BROKEN, "ModuleNotFoundError: No module named 'einops'")
    store(lab, "steady", ours="pass", next="pass")
    assert compared(lab).all_clear == "yes"
    store(lab, "lacking", ours=broken, next=broken)
    assert compared(lab).all_clear == "not_known"
    assert unchecked(lab) == [("lacking", "fx", "next", f"The model itself does not run. {broken.summary}")]


def test_a_pass_that_can_no_longer_be_checked_is_listed_beside_an_unchanged_cell(lab):
    lab.point("next", "2.8.0")
    table = {"ours": {"fx": "pass", "dynamo": "pass"}, "next": {"fx": "pass", "dynamo": "unverified"}}
    store_results(lab.database, lab.settings, "relu", table)
    ((*cell, why),) = unchecked(lab)
    assert (compared(lab).all_clear, cell) == ("not_known", ["relu", "dynamo", "next"])
    assert why.startswith("It can no longer be checked against eager.")


def test_a_model_that_has_run_on_neither_column_is_not_known_until_it_is_run(lab):
    lab.point("next", "2.8.0")
    lab.point("other", "2.3.1")
    store(lab, "steady", ours="pass", next="pass")
    store(lab, "elsewhere", other="pass")
    job_id = submit(lab.database, lab.settings, models=[script("never")], environments=["other"])
    lab.write(jobs.cancel, LOCAL_ADMIN, job_id)
    assert [cell[:3] for cell in unchecked(lab)[:1]] == [("elsewhere", "fx", "ours and next")]
    assert compared(lab).to_run["missing"] == compared(lab).not_known_count == 1 + len(DEFAULT_BACKENDS)
    assert compared(lab, SCOPE.model_copy(update={"q": "steady"})).all_clear == "yes"
    follow_up(lab, "missing")
    assert compared(lab).all_clear == "yes"


def test_members_of_a_suite_that_were_never_submitted_are_not_known(lab):
    lab.point("next", "2.8.0")
    first, *rest = lab.read(suites.member_names, "examples")
    store(lab, first, ours="pass", next="pass")
    found = compared(lab, SCOPE.model_copy(update={"suite": "examples"}))
    assert (found.all_clear, [gap.model for gap in found.not_known]) == ("not_known", rest)


def test_a_job_is_answered_from_its_own_results_and_its_removed_models_are_not_known(lab):
    lab.point("next", "2.8.0")
    store(lab, "relu", ours="pass", next="pass")
    lab.truth = {("relu", "2.8.0"): Outcome(Verdict.FAIL, "The compiler was killed.", fault=Fault.MACHINE)}
    both = [script("relu"), script("gone")]
    job_id = submit(lab.database, lab.settings, models=both, environments=["ours", "next"], fresh=True)
    lab.work()
    lab.write(model_removal.remove, LOCAL_ADMIN, "gone")
    assert compared(lab).all_clear == "yes"
    listed = unchecked(lab, SCOPE.model_copy(update={"job": job_id}))
    assert [(model, column) for model, _, column, _ in listed] == [("gone", "ours"), ("gone", "next"), ("relu", "next")]
    assert listed[-1][-1] == "It could not be run. The compiler was killed."


def test_a_side_judged_by_an_older_canitrace_is_run_again_before_it_counts(lab):
    lab.point("next", "2.8.0")
    store(lab, "relu", ours="pass")
    lab.setup, lab.truth = {"probe": "newer"}, {("relu", "2.7.1"): "wrong"}
    store(lab, "relu", next="wrong")
    assert kinds(lab) == {"relu": "not_comparable"}
    follow_up(lab, "missing")
    assert kinds(lab) == {"relu": None}


def test_regressions_are_confirmed_in_new_processes_or_marked_flaky(lab):
    lab.point("next", "2.8.0")
    for model in ("real", "fluke"):
        store(lab, model, ours="pass", next="fail")
    lab.truth = {("real", "2.8.0"): "fail"}
    assert [cell.confirmed for cell in compared(lab).cells] == [False, False]
    follow_up(lab, "confirm")
    assert [each.cold for each in lab.asked] == [True, True]
    assert (kinds(lab), follow_up(lab, "confirm")) == ({"real": "regressed", "fluke": "flaky"}, None)


def test_the_mixed_pairs_say_which_package_is_to_blame(lab, index):
    lab.point("next", "2.8.0", "5.27.1")
    faults = {
        "torch": lambda asked: asked.torch == "2.8.0",
        "transformers": lambda asked: asked.transformers == "5.27.1",
        "only both together": lambda asked: (asked.torch, asked.transformers) == ("2.8.0", "5.27.1"),
        "either alone": lambda asked: (asked.torch, asked.transformers) != ("2.7.1", "4.57.3"),
    }
    for model in faults:
        store(lab, model, ours="pass", next="fail")
        for torch in ("2.7.1", "2.8.0"):
            lab.truth[model, torch] = lambda asked: "fail" if faults[asked.model](asked) else "pass"
    store(lab, "steady", ours="pass", next="pass")
    follow_up(lab, "blame")
    assert len(lab.asked) == 8
    assert {cell.model: cell.blame for cell in compared(lab).cells} == {
        **{name: name for name in faults},
        "steady": None,
    }


def pruned(lab, job_id, **narrowed):
    """The answer for a job's cells, once all that can be has been pruned."""
    for column in (Result.created_at, Job.created_at, Run.finished_at):
        aging = update(column.class_).values({column: now() - timedelta(days=2)})
        lab.write(lambda session, aging=aging: session.execute(aging))
    retention.prune(lab.database, 1)
    return compared(lab, Scope(before="ours", after="next", job=job_id, drift=False, **narrowed)).all_clear


def test_pruning_a_jobs_regression_leaves_no_yes(lab):
    lab.point("next", "2.8.0")
    lab.truth = {("relu", "2.8.0"): lambda asked: "wrong" if asked.backend == "export" else "pass"}
    job_id = lab.submit("relu", environments=["ours", "next"], backends=["fx", "export"])
    lab.work()
    lab.submit("relu", environments=["ours", "next"], backends=["export"], fresh=True)
    lab.work()
    assert (pruned(lab, job_id), pruned(lab, job_id, backend="fx")) == ("not_known", "yes")


def test_pruning_what_a_sweeps_job_reused_leaves_no_yes(lab):
    lab.point("next", "2.8.0")
    lab.truth = {("relu", "2.8.0"): "wrong"}
    lab.make(environments=["ours", "next"])
    lab.run()
    lab.apply(environments=["ours", "next"], models=["relu", "new"])
    lab.run()
    job_id = lab.last_run.job_id
    lab.run()
    assert pruned(lab, job_id) == "not_known"
