"""The scenarios that apply to any script: dynamic, train, bf16 and fp16."""

import pytest

from tests.support.scripts import assert_verdict, check, script

TWO_LENGTHS = ("torch.rand(2, 4)", "torch.rand(5, 4)")
LINEAR = "model = nn.Linear(4, 3)"


def shapes(outcome):
    return {node.shape for graph in outcome.graphs for node in graph.nodes}


@pytest.mark.parametrize("backend", ["dynamo", "export", "export_strict", "jit_trace", "onnx_legacy"])
def test_sizes_that_differ_between_the_inputs_become_symbolic(bench, backend):
    outcome = bench.run(script(LINEAR, *TWO_LENGTHS), backend, "dynamic")
    assert_verdict(outcome, "pass")
    assert check(outcome, "other input 1").status == check(outcome, "other sizes ([8, 4])").status == "passed"
    assert backend == "jit_trace" or "[2, 4]" not in shapes(outcome)


@pytest.mark.parametrize("backend", ["dynamo", "export"])
def test_a_size_that_the_capture_fixes_is_a_failure_only_when_dynamic(bench, backend):
    source = script("def model(x): return sum(x[row] for row in range(len(x)))", *TWO_LENGTHS)
    assert_verdict(bench.run(source, backend), "pass")
    assert_verdict(bench.run(source, backend, "dynamic"), "fail", "compiled again" if backend == "dynamo" else "")


def test_a_trace_that_raises_on_a_dynamic_size_fails(bench):
    source = script("def model(x): return x.view(len(x) * 4)", *TWO_LENGTHS)
    assert_verdict(bench.run(source, "jit_trace", "dynamic"), "fail", "a size that is dynamic")


def test_a_trace_that_unrolls_a_loop_over_a_size_is_fragile(bench):
    source = script("def model(x): return sum(x[row] for row in range(len(x)))", *TWO_LENGTHS)
    assert_verdict(bench.run(source, "jit_trace", "dynamic"), "fragile", "other input 1")


def test_declared_sizes_are_tried_within_their_bounds(bench):
    body = LINEAR + "\ndynamic_shapes = {'input': {0: 2 * torch.export.Dim('half', max=3)}}"
    outcome = bench.run(script(body, "torch.rand(4, 4)", "torch.rand(8, 4)"), "export", "dynamic")
    assert_verdict(outcome, "pass")
    assert check(outcome, "other input 1").status == "refused"
    assert check(outcome, "other sizes ([6, 4])").status == "passed"


def test_a_batch_of_one_is_not_blamed_on_the_backend(bench):
    outcome = bench.run(script(LINEAR, "torch.rand(1, 4)", "torch.rand(5, 4)"), "export", "dynamic")
    assert_verdict(outcome, "pass")
    assert any("torch fixes a size of 0 or 1" in line for line in outcome.adaptations)


def test_dynamic_shapes_that_name_no_argument_are_the_scripts_fault(bench):
    source = script(LINEAR + "\ndynamic_shapes = {'x': {0: torch.export.Dim.AUTO}}")
    assert_verdict(bench.run(source, "export", "dynamic"), "broken", "names 'x', but the arguments are input")


@pytest.mark.parametrize("backend", ["fx", "jit_script", "aot_eager", "export"])
def test_training_compares_gradients_and_running_statistics(bench, backend):
    # The first bias has a gradient of exactly zero, which each backend rounds in its own way.
    body = "model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Softmax(-1)).eval()"
    outcome = bench.run(script(body, "torch.randn(8, 4)"), backend, "train")
    assert_verdict(outcome, "pass")
    assert "dropout is set to zero" in outcome.adaptations


def test_a_custom_backward_that_the_capture_drops_is_wrong_only_in_training(bench):
    body = """
        class Reversed(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.clone())
            backward = staticmethod(lambda context, gradient: -gradient)
        def model(x): return Reversed.apply(x) * 2
    """
    assert_verdict(bench.run(script(body), "export"), "pass")
    assert_verdict(bench.run(script(body), "export", "train"), "wrong", "grad args[0]")


def test_a_weight_in_a_global_has_its_gradient_compared(bench):
    source = script("weight = torch.rand(4, requires_grad=True)\ndef model(x): return x * weight")
    assert_verdict(bench.run(source, "aot_eager", "train"), "pass")
    dropped = source.replace("x * weight", "x * (weight.detach() if torch.compiler.is_compiling() else weight)")
    assert_verdict(bench.run(dropped, "aot_eager", "train"), "wrong", "grad weight")


def test_a_program_whose_output_loses_requires_grad_is_wrong(bench):
    source = script("def model(x): return (x.detach() if isinstance(x, torch.fx.Proxy) else x) * 2")
    assert_verdict(bench.run(source, "fx", "train"), "wrong", "output has requires_grad False")


HEADS = """
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.unused = nn.Linear(4, 2), nn.Linear(4, 2), nn.Linear(4, 2)
        def forward(self, x):
            return {"b": self.first(x), "a": self.second(x)}
    model = Heads()
"""


def test_zeros_for_the_gradient_of_a_head_that_the_loss_leaves_out_are_fragile(bench):
    words = "on a loss from output.b alone, grad second.weight is zeros, where eager has None"
    assert_verdict(bench.run(script(HEADS), "aot_eager", "train"), "fragile", words)
    outcome = bench.run(script(HEADS), "dynamo", "train")
    assert_verdict(outcome, "pass")
    assert check(outcome, "a loss from output.a alone").status == "passed"


def test_a_parameter_that_nothing_uses_has_no_gradient_on_either_side(bench):
    source = script(HEADS.replace('{"b": self.first(x), "a": self.second(x)}', "self.first(x)"))
    assert_verdict(bench.run(source, "aot_eager", "train"), "pass")


def test_gradients_that_are_all_nan_verify_nothing(bench):
    assert_verdict(bench.run(script("def model(x): return (x * 0).sqrt()"), "fx", "train"), "unverified", "all NaN")


def test_a_model_that_writes_to_its_input_can_still_be_trained(bench):
    source = script("model = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 2))")
    assert_verdict(bench.run(source, "aot_eager", "train"), "pass")


@pytest.mark.parametrize(("scenario", "dtype"), [("bf16", "bfloat16"), ("fp16", "float16")])
def test_half_precision_casts_every_float_and_nothing_else(bench, scenario, dtype):
    body = "layer, shift = nn.Linear(4, 3), torch.rand(3)\ndef model(x, ids): return layer(x)[ids] + shift"
    outcome = bench.run(script(body, "torch.rand(2, 4), torch.tensor([1, 0])"), "dynamo", scenario)
    assert_verdict(outcome, "pass")
    assert {node.dtype for node in outcome.graphs[0].nodes if node.dtype} == {dtype, "int64"}


@pytest.mark.parametrize(
    ("args", "backend", "scenario", "words"),
    [
        ("torch.rand(2)", "export", "dynamic", "no size is dynamic"),
        ("torch.arange(2)", "export", "train", "nothing to train"),
        ("torch.rand(2)", "onnx_legacy", "train", "is for inference"),
        ("torch.arange(2)", "export", "bf16", "no floats to cast"),
        ("torch.rand(2)", "export", "decode", "needs a transformers model"),
    ],
)
def test_a_scenario_that_does_not_apply_says_why(bench, args, backend, scenario, words):
    assert_verdict(bench.run(script("def model(x): return x * 2", args), backend, scenario), "unavailable", words)
