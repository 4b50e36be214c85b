"""Workarounds and culprits that were measured on real releases, found through the command line."""

import json

from tests.support.cases import CASES
from tests.support.processes import EXAMPLES, canitrace, results_of
from tests.support.releases import ENVIRONMENTS, spec_for


def diagnose(home, release, model, backend, *more):
    arguments = [model, "--env", spec_for(release), "--backend", backend, *more, "--diagnose", "--json"]
    # Time is the benchmark's to measure.
    finished = canitrace("check", *arguments, home=home, environments_dir=ENVIRONMENTS, diagnosis_seconds=800)
    [result] = results_of(finished)
    assert (finished.returncode, result["verdict"]) == (1, "fail")
    assert result["diagnosis"]["finished"], result["diagnosis"]["notes"]
    assert result["diagnosis"]["confirmation"]["same_cause"], result["diagnosis"]["confirmation"]
    return result


def workarounds_of(result):
    return [(workaround["name"], workaround["verdict"]) for workaround in result["workarounds"]]


def bert_passes_with_a_plain_dict(home, release):
    result = diagnose(home, release, EXAMPLES / "bert_tokenizer_kwargs.py", "pre_autograd")
    assert workarounds_of(result) == [("plain dict", "pass")]


def qwen3_passes_with_no_cache(home, release):
    result = diagnose(home, release, EXAMPLES / "qwen3_hf_tracer.py", "export")
    assert workarounds_of(result) == [("no cache", "pass")]


def qwen3_passes_with_no_cache_and_the_mask_workaround(home, release):
    result = diagnose(home, release, EXAMPLES / "qwen3_hf_tracer.py", "export")
    assert workarounds_of(result) == [("no cache + mask by broadcasting", "pass")]


def qwen3_8b_gives_its_operator_table(home, release):
    result = diagnose(home, release, CASES / "qwen3_8b_config.json", "export", "--scenario", "full_size")
    assert workarounds_of(result) == [("mask by broadcasting", "unverified")]
    assert "the shrunk model is pass" in result["workarounds"][0]["summary"]
    table = json.loads(canitrace("graph", result["id"], "--format", "json", home=home).stdout)
    calls = [node for node in table["graphs"][0]["nodes"] if node["kind"] == "call"]
    assert len(calls) > 2000
    assert any("layers.35" in node["module"] and "12288" in node["shape"] for node in calls)


def mixtrals_experts_are_found_behind_the_mask_fault(home, release):
    result = diagnose(home, release, "arch:mixtral", "export")
    assert "masking_utils.py" in result["error"]["file"]
    [experts] = [fault for fault in result["diagnosis"]["faults"] if fault["path"].endswith("block_sparse_moe")]
    assert experts["path"] in result["culprits"]
    assert (experts["class_name"], experts["original"]) == ("MixtralSparseMoeBlock", False)
    assert experts["location"]["file"] == "transformers/models/mixtral/modeling_mixtral.py"
    assert "expert_hit" in experts["location"]["source"]
    assert experts["confirmation"]["same_cause"]


def an_lstm_passes_once_it_is_allowed(home, release):
    result = diagnose(home, release, CASES / "lstm_variable_length.py", "dynamo")
    assert workarounds_of(result) == [("allow RNNs", "pass")]


def a_plain_function_has_no_culprit(home, release):
    result = diagnose(home, release, CASES / "python_round_and_power.py", "fx")
    assert (result["workarounds"], result["culprits"]) == ([], [])


CHECKS = {
    "2.1.2": [a_plain_function_has_no_culprit],
    "2.2.2": [bert_passes_with_a_plain_dict],
    "2.3.1": [a_plain_function_has_no_culprit],
    "2.7.1": [an_lstm_passes_once_it_is_allowed],
    "2.8.0": [
        qwen3_passes_with_no_cache_and_the_mask_workaround,
        qwen3_8b_gives_its_operator_table,
        mixtrals_experts_are_found_behind_the_mask_fault,
    ],
    "2.16.0": [qwen3_passes_with_no_cache],
}


def test_diagnosis_finds_what_was_measured(release, tmp_path):
    for check in CHECKS[release]:
        check(tmp_path / check.__name__, release)
