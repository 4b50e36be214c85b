from app.services.sweeping import comparisons, follow_ups
from app.services.sweeping.comparisons import EVERYTHING
from app.services.sweeping.side_by_side import FollowUp, Scope
from app.services.tokens import LOCAL_ADMIN
from tests.support.store import store_results, submit

SCOPE = Scope(before="ours", after="next")


def compared(lab, scope=SCOPE):
    return lab.read(comparisons.compare, scope, EVERYTHING, None)


def kinds(lab, scope=SCOPE):
    return {cell.model: cell.kind for cell in compared(lab, scope).cells}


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
    assert compared(lab).answer == "Not known: no cell has run on both sides."
    store(lab, "same", ours="fail", next="fail")
    store(lab, "mends", ours="fail", next="pass")
    found = compared(lab)
    assert (found.compared, found.same, found.counts, found.blocking) == (2, 1, {"fixed": 1, "not_comparable": 1}, 0)
    assert found.answer.endswith("nothing gets worse in the 2 cells compared. Still to be run: 1 cell.")
    assert [tuple(dict(each).values()) for each in found.packages] == [("torch", "2.7.1", "2.8.0")]
    lab.truth = {("half", "2.8.0"): "unavailable"}
    follow_up(lab, "missing")
    assert [(each.model, each.torch) for each in lab.asked] == [("half", "2.8.0")]
    assert compared(lab).answer == "Not as it is: of 3 cells compared, 1 worked and can no longer be run."
    assert follow_up(lab, "missing") is follow_up(lab, "blame") is None
    job_id = submit(lab.database, lab.settings, environments=["ours", "next"])
    lab.work()
    assert kinds(lab, Scope(before="ours", after="next", job=job_id)) == {"relu": None}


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
