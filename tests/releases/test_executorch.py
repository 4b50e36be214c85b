"""ExecuTorch's own runtime, installed beside torch 2.8.0 by following the advice of the cell that lacks it."""

import re

import pytest

from tests.support.backends import TELLS_WHAT_RUNS, assert_shown_is_run
from tests.support.cells import CellBench
from tests.support.releases import needs, with_extras
from tests.support.repros import disagreement, repro_of, run_repros
from tests.support.scripts import assert_verdict, check, script

on_2_8 = pytest.mark.parametrize("release", [pytest.param("2.8.0", marks=needs("2.8.0"))], indirect=True)

NET = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 3)
        def forward(self, x, scale=1.0):
            return torch.sigmoid(self.layer(x)) * scale, x.shape[0], None
    model = Net()
"""
PLAIN = script(NET, "torch.randn(2, 4)", "torch.randn(5, 4)")
KEYWORDS = """
import torch
def model(x, a, b):
    return x.mul_(2) + a["p"] - a["o"] * 3 + b * 5
def inputs():
    return (torch.rand(2),), {"b": torch.rand(2), "a": {"p": torch.rand(2), "o": torch.rand(2)}}
def other_inputs():
    return (torch.rand(2),), {"a": {"o": torch.rand(2), "p": torch.rand(2)}, "b": torch.rand(2)}
"""
COUNTS = """
    class Counts(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("seen", torch.full((4,), {start}))
        def forward(self, x):
            return x * self.seen.add_(1)
    model = Counts()
"""


@pytest.fixture(scope="module")
def runtime(release, release_bench, tmp_path_factory):
    advised = re.findall(r"--with '([^']+)'", release_bench.run(PLAIN, "executorch").summary)
    with (
        with_extras(release, tmp_path_factory.mktemp("home"), advised) as interpreter,
        CellBench(interpreter.python, overlay=interpreter.overlay) as bench,
    ):
        yield bench


def test_where_it_is_missing_a_cell_says_what_to_install(release, release_bench):
    fault, words = {
        "2.8.0": ("machine", "lacks executorch: add --with 'executorch==0.7.*'"),
        "2.16.0": ("machine", "lacks executorch: add --with 'executorch==1.5.*'"),
    }.get(release, ("backend", "needs torch 2.8 or later"))
    outcome = release_bench.run(PLAIN, "executorch")
    assert_verdict(outcome, "unavailable", words)
    assert outcome.fault == fault


@on_2_8
def test_a_model_passes_with_its_lowered_graph_and_by_the_lines_shown(runtime):
    outcome = runtime.run(PLAIN + TELLS_WHAT_RUNS, "executorch")
    assert_verdict(outcome, "pass", "agrees with eager on 4 calls; refuses 1")
    assert_shown_is_run(outcome, runtime.last_log)
    (graph,) = outcome.graphs
    calls = {node.operator: node for node in graph.nodes if node.kind == "call"}
    assert (calls["aten.addmm.default"].module, calls["aten.sigmoid.default"].source) == ("layer", "script.py:7")


@on_2_8
def test_dynamic_sizes_get_a_maximum_and_training_does_not_apply(runtime):
    outcome = runtime.run(PLAIN, "executorch", "dynamic")
    assert_verdict(outcome, "pass")
    assert check(outcome, "other input 1").status == "passed"
    assert_verdict(runtime.run(PLAIN, "executorch", "train"), "unavailable", "is for inference")


@on_2_8
def test_keywords_in_any_order_and_a_write_to_an_argument_are_no_fault(runtime):
    outcome = runtime.run(KEYWORDS, "executorch")
    assert_verdict(outcome, "pass", "agrees with eager on 5 calls")
    assert "eager also writes to args[0]" in check(outcome, "example").detail


@on_2_8
@pytest.mark.parametrize("scale", ["0.5", "torch.rand(())"])
def test_strides_and_scalars_that_the_runtime_cannot_take_are_no_fault(runtime, scale):
    model = script(NET, f"torch.randn(4, 2).t(), {scale}", f"torch.randn(5, 8)[:, ::2], {scale}")
    outcome = runtime.run(model, "executorch", "dynamic")
    assert_verdict(outcome, "pass")
    assert check(outcome, "other input 1").status == "passed"
    assert any(node.module == "layer" for node in outcome.graphs[0].nodes)


@on_2_8
def test_a_buffer_keeps_its_state_but_silently_loses_its_first_value(runtime):
    assert_verdict(runtime.run(script(COUNTS.format(start=0.0)), "executorch"), "pass")
    model = script(COUNTS.format(start=5.0))
    outcome = runtime.run(model, "executorch")
    assert_verdict(outcome, "wrong")
    assert not disagreement(outcome, *run_repros(runtime, [repro_of(runtime, model, outcome)]))


@on_2_8
@pytest.mark.parametrize(
    ("expression", "verdict", "words"),
    [("torch.special.i0e(x)", "fail", "not in Core ATen opset"), ("x.sort()[0]", "unverified", "cannot load it")],
)
def test_what_does_not_lower_fails_and_what_lacks_a_kernel_is_unverified(runtime, expression, verdict, words):
    outcome = runtime.run(script(f"def model(x): return {expression}"), "executorch")
    assert_verdict(outcome, verdict, words)
    assert len(outcome.graphs) == 1


@on_2_8
def test_an_error_in_lowering_does_not_take_executorch_for_the_models_code(runtime):
    outcome = runtime.run(script("def model(x): return x.relu()"), "executorch", "bf16")
    assert_verdict(outcome, "fail", "mismatched dtypes")
    assert outcome.error.location is None or outcome.error.location.file == "script.py"
    assert 'File "executorch/exir/' in outcome.error.traceback
