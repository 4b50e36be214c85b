"""Every backend on every release where it exists, whatever its API was then."""

import pytest

from canitrace.probe.contract.backends import BACKENDS
from tests.support.backends import TELLS_WHAT_RUNS, assert_shown_is_run
from tests.support.repros import subject_of
from tests.support.scripts import assert_verdict, script

ABSENT = {
    "2.1.2": {"export", "aot_inductor", "onnx"},
    "2.2.2": {"aot_inductor", "onnx"},
    "2.3.1": {"onnx"},
    "2.7.1": {"pre_autograd"},
    "2.8.0": {"pre_autograd"},
    "2.16.0": {"pre_autograd", "jit_trace", "jit_script"},
}
# 2.1 runs a program under no_grad, and 2.3 overwrites running statistics that the backward pass needs.
EXPORT_CANNOT_TRAIN = {
    "2.1.2": ("wrong", "has requires_grad False"),
    "2.3.1": ("fail", "modified by an inplace operation"),
}
NET = script(
    """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.norm = nn.Linear(4, 3), nn.BatchNorm1d(3)
        def forward(self, x):
            return torch.sigmoid(self.norm(self.layer(x)))
    model = Net()
    """,
    "torch.randn(4, 4)",
    "torch.randn(6, 4)",
)
BRANCH = script("def model(x):\n    x = x * 2\n    return x + 1 if x.sum() > 0 else x")


# `compile` is inductor again, at a compile's cost.
@pytest.mark.parametrize(
    "backend", [name for name in BACKENDS if name not in ("hf_fx", "compile", "as_written", "load")]
)
def test_a_small_model_passes_wherever_the_backend_exists(release, release_bench, backend):
    outcome = release_bench.run(NET + TELLS_WHAT_RUNS, backend, timeout=900)
    if backend in ABSENT[release]:
        assert_verdict(outcome, "unavailable", f"torch {release}")
    elif not set(BACKENDS[backend].needs.packages) <= subject_of(release_bench, NET).packages.keys():
        assert_verdict(outcome, "unavailable")
    else:
        assert_verdict(outcome, "pass")
        assert any("sigmoid" in node.operator.lower() for node in outcome.graphs[0].nodes)
        assert not [check for check in outcome.checks if check.status == "failed"]
        assert_shown_is_run(outcome, release_bench.last_log)


def test_transformers_tracer_takes_arguments_by_position_wherever_it_exists(release, release_bench):
    body = """
        from transformers import BertConfig, BertModel
        model = BertModel(BertConfig(30, 8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8))
    """
    model = script(body, "torch.tensor([[3, 4, 5]]), torch.tensor([[1, 1, 1]])")
    outcome = release_bench.run(model + TELLS_WHAT_RUNS, "hf_fx")
    if release == "2.16.0":
        assert_verdict(outcome, "unavailable", "has no HFTracer")
    else:
        assert_verdict(outcome, "pass")
        assert_shown_is_run(outcome, release_bench.last_log)


@pytest.mark.parametrize("scenario", ["dynamic", "train", "bf16"])
@pytest.mark.parametrize("backend", ["aot_eager", "export_strict"])
def test_a_small_model_passes_in_each_scenario(release, release_bench, backend, scenario):
    failure = EXPORT_CANNOT_TRAIN.get(release) if (backend, scenario) == ("export_strict", "train") else None
    assert_verdict(release_bench.run(NET, backend, scenario), *(failure or ["pass"]))


@pytest.mark.parametrize("backend", ["dynamo", "export_strict"])
def test_the_line_at_fault_is_found(release_bench, backend):
    outcome = release_bench.run(BRANCH, backend)
    assert_verdict(outcome, "fail")
    assert (outcome.error.location.file, outcome.error.location.line) == ("script.py", 4)


def test_a_graph_break_is_listed_with_its_line(release_bench):
    outcome = release_bench.run(BRANCH, "dynamo_breaks")
    assert_verdict(outcome, "partial")
    assert [item.location.line for item in outcome.breaks] == [4]


def test_a_compile_that_captured_nothing_is_no_pass(release_bench):
    assert_verdict(release_bench.run(script("def model(x): return x"), "dynamo"), "unverified")
