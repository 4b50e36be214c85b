"""A layer is named only on evidence: the same finding with it, and a passed check without it."""

from dataclasses import replace

import pytest

from canitrace.app.rules.diagnosis.layers import LayerSearch, Seen
from canitrace.probe.contract import Check, CheckStatus, Mismatch, Outcome, Symptom, SymptomKind, Verdict
from canitrace.probe.contract.insights import Insight
from canitrace.probe.contract.looks import Layer

LADDER = [Layer.DYNAMO, Layer.AOT_AUTOGRAD, Layer.DECOMPOSITIONS, Layer.INDUCTOR]
SUSPECTS = ["lowerings:add", "lowerings:mul", "post_grad_passes:a", "post_grad_passes:b", "post_grad_passes:c"]


def wrong(captured="4 at [2] (1 of 3 differ)", path="output", check="example"):
    mismatch = Mismatch(path, "values", "9", captured, 5.0, 0.001)
    return Outcome(Verdict.WRONG, "wrong", symptom=Symptom(SymptomKind.DIFFERS, check=check, mismatch=mismatch))


def passing(status=CheckStatus.PASSED):
    return Outcome(Verdict.PASS, "agrees", checks=[Check("example", status)])


class OutOfTimeError(Exception):
    pass


def search(answer, original=None):
    def attempt(look):
        found = answer(look)
        if found is None:
            raise OutOfTimeError
        return found if isinstance(found, Seen) else Seen(found, Insight())

    watched = Seen(original or wrong(), Insight(LADDER, suspects=SUSPECTS))
    found = LayerSearch(watched, attempt, lambda outcome: outcome.verdict is Verdict.PASS)
    try:
        found.climb()
        found.look_into_it()
    except OutOfTimeError:
        pass
    return found.found()


def test_the_first_rung_with_the_same_wrong_value_is_named():
    rounded = wrong("4.0000005 at [2] (1 of 3 differ)")
    found = search(lambda look: passing() if look.layer is Layer.DYNAMO else rounded)
    assert (found.title, [rung.fault for rung in found.rungs]) == (
        "AOT autograd",
        ["absent", "shows", "not tried", "shows"],
    )


@pytest.mark.parametrize(
    "other",
    [
        wrong("7 at [2] (1 of 3 differ)"),
        wrong("4 at [0] (3 of 3 differ)"),
        wrong(path="args[0]"),
        wrong(check="second call"),
        Outcome(Verdict.FAIL, "RuntimeError: another"),
        Outcome(Verdict.UNAVAILABLE, "not here"),
        Outcome(Verdict.TIMEOUT, "too slow"),
        passing(CheckStatus.REFUSED),
        Seen(wrong(), Insight(problem="the compiler was not replaced")),
        Seen(passing(), Insight(problem="the compiler was not replaced")),
    ],
)
def test_a_rung_that_ends_in_another_way_leaves_the_layer_open(other):
    found = search(lambda look: other if look.layer is Layer.DECOMPOSITIONS else passing())
    assert (found.layer, found.title) == (None, "between decompositions and inductor")
    assert "decompositions is not known" in found.summary


def test_a_timeout_of_a_rung_is_not_the_cells_own():
    endless = Outcome(Verdict.TIMEOUT, "too slow")
    assert search(lambda look: replace(endless), endless).title == "not known"


def test_nothing_is_named_when_no_rung_ran():
    found = search(lambda look: None)
    assert (found.layer, found.title) == (None, "not known")
    assert "dynamo is not tried" in found.summary


@pytest.mark.parametrize(
    ("guilty", "title"),
    [
        ({"post_grad_passes:b"}, "inductor, post_grad_passes: b"),
        ({"lowerings:mul"}, "inductor, lowerings: mul"),
        ({"lowerings:add", "post_grad_passes:c"}, "inductor, lowerings + post_grad_passes: add + c"),
        ({"none of them"}, "inductor"),
    ],
)
def test_the_fewest_switches_that_remove_it_are_named(guilty, title):
    found = search(lambda look: passing() if look.layer is not Layer.INDUCTOR or guilty <= set(look.off) else wrong())
    assert found.title == title


def test_a_search_that_is_cut_short_names_only_the_subsystem():
    found = search(lambda look: passing() if len(look.off) in (0, 3) else None)
    assert found.title == "inductor, post_grad_passes"
    assert "the time ran out" in found.summary
