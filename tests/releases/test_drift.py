"""Eager's numbers between real releases. Plain scripts, with `save_pretrained` and `from_pretrained`, agree."""

import pytest

from benchmarks.architecture_results import source_of
from tests.probe.test_drift import CARRIED, blocks, returning
from tests.support.cells import CellBench
from tests.support.drift import drift_between, drift_of
from tests.support.releases import managed_python, needs, ready_python


def test_everything_is_carried_and_the_first_submodule_is_found(release_bench):
    assert drift_of(release_bench, CARRIED).state == "same"
    assert drift_of(release_bench, blocks("(x * (1 + NEW)).tanh()")).drift.submodule == "1.inner"


def test_a_random_number_that_is_no_tensor_is_no_drift(release_bench):
    seeded = returning("x * SCALE", "torch.manual_seed(NEW); SCALE = torch.rand(()).item()")
    assert drift_of(release_bench, seeded).state == "not_known"


@pytest.fixture
def between(release_bench, release, tmp_path):
    with CellBench(ready_python("2.8.0") or managed_python("2.8.0", tmp_path)) as before:
        yield lambda name: drift_between((before, source_of(name)), (release_bench, source_of(name)))


@needs("2.8.0", "2.16.0")
@pytest.mark.parametrize("release", ["2.16.0"], indirect=True)
def test_transformers_5_converts_mixtrals_weights_and_changes_gemma2s_attention(between):
    mixtral, gemma2 = between("mixtral:causal-lm"), between("gemma2:causal-lm")
    assert (mixtral.state, "converted" in mixtral.drift.notes[0]) == ("same", True)
    assert (gemma2.state, gemma2.drift.submodule) == ("drifted", "model.layers.0.self_attn")
