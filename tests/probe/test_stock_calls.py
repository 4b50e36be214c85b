"""Where the stock call leaves something open, or would do otherwise than ours, the result says so."""

import textwrap

import pytest

from tests.support.cases import CASES
from tests.support.repros import disagreement, repro_of, run_repros
from tests.support.scripts import assert_verdict, script


def kinds(outcome):
    return [caveat.kind for caveat in outcome.caveats]


def test_a_fault_of_onnxruntimes_rewrites_is_a_finding_and_is_laid_at_its_door(bench):
    case = CASES / "judge" / "norm_without_keepdim.py"
    outcome = bench.run(case, "onnx_legacy")
    assert_verdict(outcome, "wrong", "onnxruntime is at fault")
    assert_verdict(bench.run(case, "onnx_legacy[optimization_level=disabled]"), "pass")
    assert not disagreement(outcome, *run_repros(bench, [repro_of(bench, case, outcome)]))


def test_a_fault_that_stays_without_rewrites_is_the_exporters(bench):
    outcome = bench.run(CASES / "judge" / "votes_under_opset_13.py", "onnx_legacy[opset_version=13]")
    assert_verdict(outcome, "wrong", "the exporter is at fault")


def test_a_python_value_that_a_wrapper_builds_in_is_a_caveat_only_if_a_call_changes_it(bench):
    body = "def model(x, k): return x * k"
    assert kinds(bench.run(script(body, "torch.rand(2), 3"), "jit_trace")) == []
    assert "fixed_arguments" in kinds(bench.run(script(body, "torch.rand(2), 3", "torch.rand(2), 4"), "jit_trace"))


def test_passing_the_usual_limit_on_recompiles_is_a_caveat(bench):
    model = """
        import torch
        def model(x, name): return x * len(name)
        def inputs(): return (torch.rand(2), "a"), {}
        def other_inputs(): return [((torch.rand(2), NAME), {}) for n in range(2, 12)]
    """
    assert kinds(bench.run(model.replace("NAME", "'a' * n"), "dynamo")) == ["recompile_limit"]
    assert kinds(bench.run(model.replace("NAME", "'a'"), "dynamo")) == []


@pytest.mark.parametrize(
    ("answer", "verdict"), [("y[: 3 + torch.jit.is_tracing()]", "wrong"), ("y[y > 0.5]", "unverified")]
)
def test_other_draws_explain_another_shape_only_where_a_shape_can_depend_on_them(bench, answer, verdict):
    source = script(f"def model(x):\n    y = torch.rand_like(x)\n    return {answer}", "torch.rand(40)")
    assert_verdict(bench.run(source, "onnx_legacy"), verdict)


TWO_DRAWS = """
    def model(x):
        a, b = F.dropout(x, 0.5, training=True), F.dropout(x, 0.5, training=True)
        if torch.compiler.is_compiling():
            {}
        return a - 2 * b
"""


def two_draws(when_compiled):
    return script(
        "import torch.nn.functional as F\n" + textwrap.dedent(TWO_DRAWS).format(when_compiled), "torch.rand(16)"
    )


def test_inductors_own_draws_are_replaced_to_compare_the_rest(bench):
    outcome = bench.run(two_draws("pass"), "compile")
    assert_verdict(outcome, "pass", "with inductor's fallback_random on")
    assert kinds(outcome) == ["fallback_random"]


def test_draws_in_another_order_are_no_finding(bench):
    assert_verdict(bench.run(two_draws("a, b = b, a"), "inductor"), "unverified", "depends on random numbers")


def test_a_fault_behind_random_numbers_is_found_and_its_repro_shows_it(bench):
    model = two_draws("a = a * 1.1")
    outcome = bench.run(model, "inductor")
    assert_verdict(outcome, "wrong", "with inductor's fallback_random on")
    assert "fallback_random = True" in outcome.repro.check
    assert not disagreement(outcome, *run_repros(bench, [repro_of(bench, model, outcome)], ["inductor"]))
