"""The `edge` scenario finds a fault on each kind of input, and excuses what torch leaves open."""

import pytest

from canitrace.probe.contract import ModelKind, ModelSource
from tests.support.ordinary import run_ordinary
from tests.support.repros import disagreement, repro_of, run_repros
from tests.support.scripts import assert_verdict, check, script

X, PAIR = "torch.randn(3, 4)", "torch.randn(3, 4), torch.randn(3, 4)"


def traced_as(eager, traced, args=X, names="x"):
    """A model whose trace is another expression."""
    return script(f"def model({names}): return {traced} if torch.jit.is_tracing() else {eager}", args)


FAULTS = {
    "NaN in y": traced_as("x + y.clamp(-1, 1) * 0", "x + 0", PAIR, "x, y"),
    "infinity in x": traced_as("x * 1", "x.nan_to_num(torch.nan)"),
    "minus infinity in x": traced_as("x * 1", "x.nan_to_num(torch.nan, torch.inf)"),
    "signed zeros": traced_as("1 / x", "1 / (x + 0.0)"),
    "very small values": traced_as("x.log1p()", "(x.double() + 1).log().float()", "torch.rand(3, 4)"),
    "large values": traced_as("x.logsumexp(1)", "x.exp().sum(1).log()"),
    "very large values": traced_as("x.abs()", "x.square().sqrt().where(x.abs() > 1e-10, x.abs())"),
    "very large integers": traced_as("x + 1", "x.float().long() + 1", "torch.arange(4)"),
    "negative integers": traced_as("x % 3", "x.fmod(3)", "torch.arange(4)"),
    "ties": traced_as("x.argmax(1)", "3 - x.flip(1).argmax(1) * x.any() - 3 * ~x.any()"),
    "whole numbers and halves": traced_as("x.round()", "(x + 0.5).floor()"),
    "repeated indices": traced_as(
        "torch.zeros(4).index_add(0, at, x)",
        "torch.zeros(4).index_copy(0, at, x)",
        "torch.arange(4), torch.rand(4)",
        "at, x",
    ),
    "a first size of 1 ([1, 4])": traced_as("x * 2", "x.squeeze() * 2"),
    "a later size of 1 ([3, 1])": traced_as("x * 2", "x.squeeze(1) * 2"),
    "a first size of 0 ([0, 4])": traced_as("x.mean(0)", "x.mean(0).nan_to_num()"),
    "a transposed layout": traced_as("x * 2", "x.as_strided((3, 4), (4, 1)) * 2"),
    "a channels-last layout": traced_as("x * 2", "x.as_strided(x.shape, (8, 4, 2, 1)) * 2", "torch.randn(2, 2, 2, 2)"),
    "a non-contiguous slice": traced_as("x * 2", "x.as_strided((4,), (1,)) * 2", "torch.randn(4)"),
    "one tensor for two arguments (x, y)": traced_as("x.add_(1) + y", "y.clone() + x.add_(1)", PAIR, "x, y"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_kind_of_input_shows_its_fault_and_so_does_the_repro(bench, name):
    outcome = bench.run(FAULTS[name], "jit_trace", "edge")
    assert_verdict(outcome, "fragile")
    assert check(outcome, name).status == "failed"
    assert [check(outcome, usual).status for usual in ("example", "new values")] == ["passed", "passed"]
    repro = repro_of(bench, FAULTS[name], outcome)
    shown, mended = run_repros(bench, [repro, repro.replace("torch.jit.is_tracing()", "False")])
    assert not disagreement(outcome, shown)
    assert mended.outcome.verdict == "pass", mended.log


def test_the_summary_names_the_input(bench):
    outcome = bench.run(traced_as("x * 0 + 1", "(x * 0).where(~x.isnan(), 0.0) + 1"), "jit_trace", "edge")
    assert outcome.summary == "on NaN in x, output is 1 at [0, 1] (1 of 12 differ), where eager has nan"


EXCUSED = {
    "very large values": traced_as("(x * x * x / x / x).tanh()", "x.tanh().where((x != 0) & ~x.isinf(), torch.nan)"),
    "ties": traced_as("x.topk(2).indices", "3 - x.flip(1).topk(2).indices"),
    "repeated indices": traced_as(
        "torch.zeros(4).scatter(0, at, x)",
        "torch.zeros(4).scatter(0, at.flip(0), x.flip(0))",
        "torch.arange(4), torch.rand(4)",
        "at, x",
    ),
    "NaN in x": traced_as("x.int()", "x.nan_to_num(0.0, 0.0, 0.0).int()"),
}


@pytest.mark.parametrize("name", EXCUSED)
def test_a_result_that_is_open_or_lost_to_rounding_is_no_finding(bench, name):
    outcome = bench.run(EXCUSED[name], "jit_trace", "edge")
    assert_verdict(outcome, "pass")
    assert check(outcome, name).status == "skipped" or name == "very large values"


def test_a_nan_that_only_eagers_fused_attention_drops_is_no_finding(bench):
    fused, plain = "nn.functional.scaled_dot_product_attention(x, x, x)", "(x @ x.mT / 2).softmax(-1) @ x"
    outcome = bench.run(traced_as(fused, plain, "torch.randn(1, 1, 6, 4)"), "jit_trace", "edge")
    assert_verdict(outcome, "pass")
    assert "attention kernels" in check(outcome, "NaN in x").detail


@pytest.mark.parametrize(("name", "corner"), [("rois", 1), ("table", 1.5)])
def test_regions_keep_the_index_of_their_image(bench, name, corner):
    """The trace stands for a runtime that checks the index, where eager's kernel reads out of bounds."""
    args = f"torch.rand(2, 3), torch.tensor([[0, {corner}, 2, 7, 9], [1, 0, 3, 8, 6.0]])"
    traced = f"x[{name}[:, 0].long()] * {name}[:, 1:4]"
    eager = traced.replace(".long()", ".nan_to_num().clamp(0, len(x) - 1).long()")
    outcome = bench.run(traced_as(eager, traced, args, f"x, {name}"), "jit_trace", "edge")
    assert_verdict(outcome, "pass")
    assert check(outcome, "new values").status == "passed"


def test_a_call_counts_only_if_eager_survives_and_repeats_it(bench):
    body = """
        import os
        def model(x):
            if not torch.jit.is_tracing():
                if x.isnan().any():
                    os.abort()
                if x.isposinf().any():
                    torch.ones(1 << 31)
                while x.isneginf().any():
                    pass
                if not x.any():
                    return x + int.from_bytes(os.urandom(3))
            return x * 2
    """
    outcome = bench.run(script(body), "jit_trace", "edge")
    assert_verdict(outcome, "pass")
    details = {"NaN": "ends the process", "infinity": "allocate", "minus": "far longer", "signed": "runs differ"}
    assert all(words in check(outcome, name).detail for name, words in details.items()), outcome.checks


def test_eager_dying_on_made_up_values_in_any_scenario_is_not_a_broken_model(bench):
    body = "import os\ndef model(x): return x * 2 if torch.jit.is_tracing() or x.sum() > 0 else os.abort()"
    assert_verdict(bench.run(script(body), "jit_trace"), "unverified", "an input that canitrace made up")


@pytest.mark.parametrize("backend", ["aot_eager", "export"])
def test_ordinary_models_pass_and_a_program_may_refuse_other_sizes(bench, backend):
    outcome = run_ordinary(bench, ["mlp", "layer_norm_far_from_zero", "mixture_of_experts"], backend, "edge")
    assert (outcome.verdict, outcome.caveats) == ("pass", []), outcome.summary
    assert check(outcome, "a first size of 1").status == ("refused" if backend == "export" else "passed")


def test_an_architecture_gets_edge_inputs(bench):
    outcome = bench.run(ModelSource(ModelKind.ARCHITECTURE, architecture="bert"), "export", "edge")
    assert (outcome.verdict, outcome.caveats) == ("pass", []), outcome.summary
    assert check(outcome, "repeated indices").status == "passed"


def test_an_example_without_tensors_has_no_edges(bench):
    assert_verdict(
        bench.run(script("def model(n): return torch.ones(n)", "3"), "fx", "edge"), "unavailable", "no plain"
    )
