"""Architectures, a bare config and the decode step, on each real release with its own transformers."""

import json

import pytest

from benchmarks.architecture_results import source_of
from canitrace.probe.contract import ModelKind, ModelSource, Verdict
from tests.support.cases import CASES
from tests.support.processes import canitrace, results_of
from tests.support.releases import ENVIRONMENTS, needs, spec_for

ONE_OF_EACH_KIND = ["bert", "mixtral:causal-lm", "t5:seq2seq-lm", "vit", "whisper", "patchtst", "llava"]
BEFORE_QWEN3 = ("2.1.2", "2.2.2", "2.3.1")


@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
def test_each_kind_of_model_is_built_and_reaches_the_backend(release_bench, name):
    # fx is in every release, and gives up soonest.
    outcome = release_bench.run(source_of(name), "fx")
    assert outcome.verdict in (Verdict.FAIL, Verdict.PASS), outcome.summary
    assert any(step.startswith("weights: random") for step in outcome.recipe.steps)
    assert not any(step.startswith("not run") for step in outcome.recipe.steps)


def test_a_decode_step_is_made_with_the_releases_own_cache(release_bench):
    outcome = release_bench.run(source_of("llama:causal-lm"), "fx", "decode")
    assert "input_ids=int64[2, 1]" in outcome.recipe.call
    assert "cache: filled by an eager run over 14 tokens" in outcome.recipe.steps


@pytest.mark.parametrize("name", ["llama:causal-lm", "t5:seq2seq-lm"])
def test_a_step_generates_with_the_releases_own_cache(release_bench, name):
    outcome = release_bench.run(
        source_of(name), "export" if release_bench.release == "2.16.0" else "jit_trace", "generate"
    )
    assert outcome.verdict is Verdict.PASS, outcome.summary
    assert "generations of 6 tokens" in outcome.summary


def test_an_8b_config_is_built_at_full_size_or_is_unavailable_before_qwen3(release_bench):
    config = {**json.loads((CASES / "qwen3_8b_config.json").read_text()), "num_hidden_layers": 2}
    source = ModelSource(ModelKind.CONFIG, entry="config.json")
    outcome = release_bench.run(source, "dynamo", "full_size", files={"config.json": json.dumps(config)})
    if release_bench.release in BEFORE_QWEN3:
        assert (outcome.verdict, "no architecture 'qwen3'" in outcome.summary) == (Verdict.UNAVAILABLE, True)
        return
    assert "weights: none; 1,630,556,672 parameters in bfloat16 on the meta device" in outcome.recipe.steps
    assert outcome.verdict is Verdict.UNVERIFIED, outcome.summary
    assert "[2, 14, 151936]" in {node.shape for node in outcome.graphs[0].nodes}


@needs("2.16.0")
def test_a_model_with_a_timm_tower_is_shrunk_and_captured_with_the_timm_that_it_brings(tmp_path):
    arguments = ["arch:perception_lm", "--env", spec_for("2.16.0"), "--backend", "export"]
    [result] = results_of(canitrace("check", *arguments, "--json", home=tmp_path, environments_dir=ENVIRONMENTS))
    assert result["verdict"] == "pass", result["summary"]
    assert "112, 112]" in result["recipe"]["call"]


def test_a_tracer_that_raises_is_never_called_a_crash(release_bench):
    """It runs copies of the model's functions, whose frames Python 3.11 cannot print."""
    outcome = release_bench.run(ModelSource(ModelKind.ARCHITECTURE, architecture="gpt2"), "hf_fx")
    assert outcome.verdict not in ("crash", "error")
    if release_bench.release == "2.8.0":
        assert (outcome.verdict, outcome.error.type) == ("fail", "ValueError")
        assert "masking_utils.py" in outcome.error.traceback
