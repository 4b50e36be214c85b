import pytest

from canitrace.app.errors import BadInputError
from canitrace.app.services.environments import track_list
from tests.support.store import script, store_results

RELEASES = ["2.3.0", "2.3.1", "2.4.0", "2.4.1", "2.5.0", "2.5.1", "2.6.0", "2.7.0", "2.7.1", "2.8.0"]


@pytest.fixture(autouse=True)
def _more_releases(index):
    for version in set(RELEASES) - {"2.7.1", "2.8.0"}:
        index.add("torch", version)
    for version in ("4.44.2", "4.50.0", "4.51.0"):
        index.add("transformers", version)


def turns(found):
    sides = ((turn.before, turn.after) for turn in found.changes)
    return [[(side.verdict, side.torch, side.transformers) for side in pair] for pair in sides]


def test_each_change_is_found_with_stored_results_first_and_transformers_held(lab):
    lab.truth = {("relu", each): "fail" if each < "2.5" else "wrong" for each in RELEASES[:-1]}
    lab.truth["relu", "2.5.0"] = "error"
    store_results(lab.database, lab.settings, "relu", {"ours": {"fx": "wrong"}})
    found = lab.bisect("2.3", "2.8")
    assert turns(found) == [
        [("fail", "2.4.1", "4.44.2"), ("wrong", "2.5.1", "4.44.2")],
        [("wrong", "2.7.1", "4.57.3"), ("pass", "2.8.0", "4.57.3")],
    ]
    assert (found.skipped, found.changes[0].skipped, found.not_run) == (
        ["2.5.0"],
        ["2.5.0"],
        ["2.4.0", "2.6.0", "2.7.0"],
    )
    assert "2.7.1" not in [each.torch for each in lab.asked]
    assert [track.name for track in lab.read(track_list.list_tracks) if track.listed] == ["ours"]


def bisect_compile(lab, backend="compile"):
    found = lab.bisect("2.6", "2.8", model=script(), backend=backend)
    assert found.state == "done" and all(each.cold for each in lab.asked)
    return [(turn.before.torch, turn.after.torch) for turn in found.changes]


@pytest.mark.parametrize("backend", ["compile", "aot_inductor"])
def test_a_change_is_confirmed_without_kept_kernels_and_only_once(lab, backend):
    lab.truth = {("relu", "2.8.0"): "wrong"}
    store_results(lab.database, lab.settings, "relu", {"ours": {backend: "pass"}})
    assert bisect_compile(lab, backend) == [("2.7.1", "2.8.0")]
    assert [each.torch for each in lab.asked][-1:] == ["2.7.1"]
    assert bisect_compile(lab, backend) == [("2.7.1", "2.8.0")] and not lab.asked


def test_a_stored_verdict_that_a_new_process_does_not_repeat_is_no_change(lab):
    store_results(lab.database, lab.settings, "relu", {"ours": {"compile": "wrong"}})
    assert bisect_compile(lab) == []
    assert [each.torch for each in lab.asked].count("2.7.1") == 1


def test_transformers_is_bisected_from_a_result_with_its_torch_held(lab):
    lab.truth = {("relu", "2.7.1"): lambda asked: "pass" if asked.transformers < "4.51" else "fail"}
    (result_id,) = store_results(lab.database, lab.settings, "relu", {"ours": {"export": "fail"}}).values()
    found = lab.bisect("4.44", "4.57.3", package="transformers", result=result_id)
    assert turns(found) == [[("pass", "2.7.1", "4.50.0"), ("fail", "2.7.1", "4.51.0")]]
    assert {each.backend for each in lab.asked} == {"export"}
    assert turns(lab.bisect("4.51", "4.57", package="transformers")) == []
    assert {each.torch for each in lab.asked} == {"2.7.1"}


def test_a_bisect_in_which_nothing_can_be_run_fails_and_says_why(lab):
    lab.truth = {("relu", each): "error" for each in RELEASES}
    found = lab.bisect("2.7", "latest")
    assert (found.state, found.problem) == ("failed", "Fewer than two releases could be run. It came out as error.")
    for first, last, words in [
        ("2.7.9", "2.8", "`from`: your package index has no wheel of torch 2.7.9"),
        ("2.7", "next", "`to` is 'next'"),
        ("2.8", "2.8.0", "nothing between them"),
        ("1.13", "2.8", "too old"),
    ]:
        with pytest.raises(BadInputError, match=words):
            lab.bisect(first, last)
