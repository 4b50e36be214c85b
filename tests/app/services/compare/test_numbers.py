import pytest

from canitrace.app.errors import QuotaError
from canitrace.app.rules.drift import Finding, not_run
from canitrace.app.services import compare, jobs, queue, workers
from canitrace.app.services.compare import EVERYTHING, follow_ups
from canitrace.app.services.compare.side_by_side import FollowUp, Scope
from canitrace.app.services.retention import model_removal
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.probe.contract import Device, Drift, Fault, Outcome, Verdict
from tests.support.store import person
from tests.support.sweeps import DRIFTED

SCOPE = Scope(before="ours", after="next")
BOTH = ["ours", "next"]


@pytest.fixture(autouse=True)
def _two_columns(lab):
    lab.point("next", "2.8.0", "5.27.1")


def compared(lab):
    return lab.read(compare.compare, SCOPE, EVERYTHING, None)


def states(lab):
    return {f"{each.model}, {each.how}": each.state for each in compared(lab).drift}


def start(lab, what, actor=LOCAL_ADMIN):
    return follow_ups.start(lab.database, lab.settings, actor, SCOPE, FollowUp(what))


def run(lab, *models, what="drift", **fields):
    if models:
        lab.submit(*models, environments=BOTH, **fields)
        lab.work()
    job_id = start(lab, what)
    lab.work()
    return job_id


def test_numbers_that_were_never_compared_are_not_known_and_a_cancelled_job_changes_nothing(lab):
    lab.submit("relu", environments=BOTH)
    lab.work()
    lab.write(jobs.cancel, LOCAL_ADMIN, job_id := start(lab, "drift"))
    found, job = compared(lab), lab.read(jobs.view, job_id)
    assert (job.state, job.steps) == ("cancelled", (0, 1))
    assert found.answer == "Not known: eager's numbers were not compared in 1 of 1 run."
    assert [(gap.model, gap.backend) for gap in found.not_known] == [("relu", "eager")]
    assert lab.read(jobs.view, run(lab)).state == "done"
    assert compared(lab).answer == "Yes: nothing gets worse in the 1 cell compared. Eager's numbers stay the same."
    assert run(lab) is None
    lab.write(model_removal.remove, LOCAL_ADMIN, "relu")
    assert compared(lab).all_clear == "not_known"


def test_a_drift_is_a_no_and_what_could_not_be_compared_is_listed(lab):
    findings = {"moves": DRIFTED, "draws": Finding(drift=Drift(4, unknown=["output depends on random numbers."]))}
    lab.numbers = lambda model, _: findings.get(model)
    run(lab, "moves", "draws", "stays")
    found = compared(lab)
    assert (found.all_clear, found.blocking, found.drift[0].submodule) == ("no", 1, "norm")
    assert found.drift[0].summary == "On the example, output is 2, and was 1, at [0] (1 of 3 differ)."
    assert found.answer == (
        "Not as it is: eager's numbers drift in 1 of 3 runs. Also, eager's numbers were not compared in 1 of 3 runs."
    )
    assert [(gap.model, gap.why) for gap in found.not_known] == [("draws", "output depends on random numbers.")]
    assert run(lab) is None


def test_equal_numbers_are_no_evidence_for_a_backend(lab):
    missing = Outcome(Verdict.UNAVAILABLE, "No such function.", fault=Fault.BACKEND)
    lab.truth = {("relu", "2.7.1"): missing, ("relu", "2.8.0"): missing}
    run(lab, "relu")
    assert (states(lab), compared(lab).all_clear) == ({"relu, eager": "same"}, "not_known")


def test_each_eager_run_is_compared_once_and_a_model_that_did_not_run_before_has_none(lab):
    lab.truth = {("mended", "2.7.1"): "broken"}
    lab.submit("mended", environments=BOTH)
    run(lab, "relu", backends=["fx", "export"], scenarios=["dynamic", "full_size", "train"])
    assert states(lab) == {"relu, eager": "same", "relu, eager (train)": "same", "mended, eager": "none"}
    assert compared(lab).all_clear == "yes"


def test_one_job_runs_the_missing_cells_and_compares_their_numbers(lab):
    lab.submit("relu")
    run(lab, what="missing")
    assert (states(lab), compared(lab).all_clear) == ({"relu, eager": "same"}, "yes")


def test_a_finding_holds_until_a_side_is_run_on_another_setup_or_beside_editable_code(lab):
    lab.numbers = lambda model, _: Finding(drift=Drift(4), steady=model != "editable")
    run(lab, "relu", "editable")
    lab.submit("relu", "editable", environments=["next"], fresh=True)
    lab.work()
    assert states(lab) == {"relu, eager": "same", "editable, eager": "not_run"}
    lab.setup = {"compiler": "clang++"}
    lab.submit("relu", environments=["next"])
    lab.work()
    assert states(lab)["relu, eager"] == "not_run"


def test_a_fault_of_the_machine_is_not_known_and_is_tried_again(lab):
    lab.numbers = lambda *_: not_run("The disk is full.")
    run(lab, "relu")
    assert (compared(lab).not_known[0].why, compared(lab).to_run["drift"]) == ("The disk is full.", 1)
    lab.numbers = lambda *_: None
    run(lab)
    assert compared(lab).all_clear == "yes"


def test_the_mixed_pairs_say_which_package_moved_the_numbers(lab, index):
    moves = {"torch": lambda it: it.torch == "2.8.0", "transformers": lambda it: it.transformers == "5.27.1"}
    lab.numbers = lambda model, environment: DRIFTED if moves[model](environment) else None
    run(lab, *moves)
    assert compared(lab).to_run["blame"] == 2
    run(lab, what="blame")
    assert {each.model: each.blame for each in compared(lab).drift} == {name: name for name in moves}


def test_comparisons_count_against_a_tokens_quota_and_need_a_worker_with_both_sides(lab):
    lab.submit("one", "two", environments=BOTH)
    lab.work()
    lab.settings.max_queued_cells, ada = 3, person(lab.database, "ada")
    start(lab, "drift", ada)
    with pytest.raises(QuotaError):
        start(lab, "drift", ada)
    (lane,) = lab.read(queue.waiting_lanes, Device.CPU)
    for lacks, takes in (([], True), ([lane.before_id], False)):
        worker = workers.WorkerState.model_construct(device=Device.CPU, runs_any_code=True, lacks=lacks, checks=[])
        assert (lane.needs_sandbox, worker.can_take(lane)) == (True, takes)
