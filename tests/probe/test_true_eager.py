"""The reference is eager even where the model has compiled itself. Older releases are in tests/releases."""

import pytest

from tests.support.compiled import COND, FLEX, FORMS, assert_the_reference_is_eager, compiled_as
from tests.support.repros import disagreement, repro_of, run_repros
from tests.support.scripts import assert_verdict, script


@pytest.mark.parametrize("form", FORMS)
def test_a_model_is_never_compared_with_its_compiled_self(bench, form):
    assert_the_reference_is_eager(bench, form)


def test_the_backend_gets_the_model_as_it_was_made_and_so_does_the_repro(bench):
    source = compiled_as("a decorator").replace("x * 2", "x * (2 + torch.compiler.is_compiling())")
    outcome = bench.run(source, "dynamo")
    assert_verdict(outcome, "wrong", "where eager has 6")
    assert not disagreement(outcome, *run_repros(bench, [repro_of(bench, source, outcome)]))


@pytest.mark.parametrize(("source", "scenario"), [(COND, "train"), (FLEX, "default")], ids=["cond", "flex_attention"])
def test_operators_that_compile_their_own_bodies_still_do(bench, source, scenario):
    outcome = bench.run(source, "dynamo", scenario)
    assert_verdict(outcome, "pass")
    assert any("calls torch.compile itself" in line for line in outcome.adaptations) == (source is FLEX)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("model = nn.Sequential(nn.ReLU(), torch.jit.script(nn.Sequential(nn.Linear(4, 2))))", "1 is scripted"),
        ("@torch.jit.script\ndef twice(x): return x * 2\ndef model(x): return twice(x) + 1", "twice is scripted"),
        ("model = torch.export.export(nn.Linear(4, 2), (torch.ones(4),)).module()", "the model is traced or exported"),
    ],
)
def test_a_part_that_cannot_be_made_eager_is_named(bench, body, words):
    (caveat,) = bench.run(script(body), "jit_trace").caveats
    assert (caveat.kind, caveat.text[: len(words)]) == ("not_eager", words)


def test_a_trace_that_the_model_never_uses_is_no_caveat(bench):
    outcome = bench.run(script("model = nn.Linear(4, 2)\ntraced = torch.jit.trace(model, torch.ones(4))"), "fx")
    assert (outcome.verdict, outcome.caveats) == ("pass", [])
