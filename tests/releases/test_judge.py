"""Faults that only the real call or a closer look shows, against what plain scripts measured."""

import json

import pytest

from tests.support.cases import CASES
from tests.support.compiled import COND, FORMS, assert_the_reference_is_eager
from tests.support.repros import disagreement, repro_of, run_repros
from tests.support.scripts import assert_verdict

FOLDER = CASES / "judge"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
CAVEATS = {
    ("fresh_adapter", "2.8.0"): "zero_weights",
    ("minimum_of_signed_zeros", "2.8.0"): "signed_zero",
    ("minimum_of_signed_zeros", "2.16.0"): "signed_zero",
    ("padding_id_wraps_around", "2.8.0"): "missing_error",
    ("resized_volume_layout", "2.8.0"): "strides",
}


def test_every_case_has_measured_verdicts():
    assert {path.stem for path in FOLDER.glob("*.py")} == set(EXPECTED)


@pytest.mark.parametrize("case", EXPECTED)
def test_verdicts_and_caveats_are_as_measured(case, release, release_bench):
    if release not in EXPECTED[case]:
        pytest.skip(f"nothing was measured on torch {release}")
    for cell, wanted in EXPECTED[case][release].items():
        outcome = release_bench.run(FOLDER / f"{case}.py", *cell.split())
        assert outcome.verdict in wanted.split("|"), f"{cell}: {outcome.verdict}: {outcome.summary}"
        if outcome.verdict == "pass":
            caveat = CAVEATS.get((case, release))
            assert [item.kind for item in outcome.caveats] == [caveat] * bool(caveat), outcome.caveats
        elif "[" in cell:
            # test_repros.py has those of the cells without options.
            (run,) = run_repros(release_bench, [repro_of(release_bench, FOLDER / f"{case}.py", outcome)])
            assert not disagreement(outcome, run)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_is_never_compared_with_its_compiled_self(release_bench, form):
    assert_the_reference_is_eager(release_bench, form)


def test_cond_still_runs_eagerly(release_bench):
    assert_verdict(release_bench.run(COND, "dynamo"), "pass")
