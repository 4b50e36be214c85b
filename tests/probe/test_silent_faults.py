"""Real faults of real backends that raise nothing, each beside a backend that gets the same script right."""

import pytest

from tests.support.scripts import assert_verdict, check, script

REBOUND_BUFFER = """
    class Average(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(4))
        def forward(self, x):
            self.mean = 0.5 * self.mean + x
            return x * 2
    model = Average()
"""
CLOSURE = """
    def make():
        last = torch.zeros(4)
        def difference(x):
            nonlocal last
            change, last = x - last, x
            return change
        return difference
    model = make()
"""
COUNTER = """
    calls = 0
    def model(x):
        global calls
        calls += 1
        return x * calls
"""
GLOBAL_TENSOR = "total = torch.zeros(4)\ndef model(x): return total.add_(x) * total.sum()"
LIST = "def model(x, seen):\n    seen.append(x * 2)\n    return x + 1"
WRITES_IF_CONTIGUOUS = "def model(x): return x.contiguous().add_(1) * 2"
AUTOCAST = "def model(x):\n    with torch.autocast('cpu'):\n        return x @ x"
HOOK = "model = nn.Linear(4, 2)\nmodel.register_forward_hook(lambda module, args, output: output * 2)"
FAULTS = {
    "a buffer that is bound anew": (script(REBOUND_BUFFER), "export_strict", "wrong", "buffer mean", "export"),
    "a parameter that forward writes to": (
        script("model = nn.Embedding(9, 4, max_norm=0.5)", "torch.tensor([1, 4])"),
        "jit_script",
        "wrong",
        "output",
        "export",
    ),
    "state in a closure": (script(CLOSURE), "export", "fragile", "the second call", "dynamo"),
    "a counter in a global": (script(COUNTER), "export", "fragile", "the second call", "dynamo"),
    "a tensor in a global": (script(GLOBAL_TENSOR), "fx", "wrong", "output", "jit_trace"),
    "a list that the call grows": (
        script(LIST, "torch.ones(2), [torch.ones(2)]"),
        "export",
        "wrong",
        "args[1]",
        "dynamo",
    ),
    "one tensor given twice": (
        script("def model(a, b): return a - 2 * b", "*[torch.ones(2)] * 2", "torch.ones(2), torch.zeros(2)"),
        "export",
        "fragile",
        "other input 1",
        "jit_script",
    ),
    "other strides": (
        script(WRITES_IF_CONTIGUOUS, "torch.rand(2, 2)", "torch.rand(2, 2).t()"),
        "export",
        "fragile",
        "args[0]",
        "aot_eager",
    ),
    "another dtype": (
        script("def model(x): return x / 2 if x.is_floating_point() else x // 2", "torch.rand(4)", "torch.arange(4)"),
        "jit_trace",
        "fragile",
        "has dtype float32",
        "jit_script",
    ),
    "a value read with item": (
        script("def model(x): return x / x.max().item()"),
        "jit_trace",
        "fragile",
        "new values",
        "export",
    ),
    "a detour through numpy": (
        script("def model(x): return x + torch.from_numpy(x.numpy() * 2)"),
        "jit_trace",
        "fragile",
        "new values",
        "dynamo",
    ),
    "a draw made a constant": (
        script("def model(x): return x + torch.randn(4)"),
        "fx",
        "fragile",
        "second call",
        "export",
    ),
    "a draw from Python": (
        script("import random\ndef model(x): return x * random.uniform(1, 2)"),
        "export",
        "fragile",
        "second call",
        "dynamo",
    ),
    "autocast": (script(AUTOCAST, "torch.rand(2, 2)"), "fx", "wrong", "has dtype float32", "export"),
    "a hook": (script(HOOK), "fx", "wrong", "output", "jit_trace"),
}

INNOCENT = {
    "NaN and infinities": script(
        "def model(x): return x.log(), x / 0", "torch.tensor([-1, 0, 2, torch.inf, torch.nan])"
    ),
    "overlapping arguments": script("def model(a, b): return a.mul_(2) + b", "(x := torch.rand(6))[:4], x[2:]"),
    "one example for every call": script("X = torch.ones(3)\ndef model(x): return x.add_(1) * 2", "X"),
    "no output": script("def model(x, out): torch.mul(x, 2, out=out)", "torch.rand(3), torch.zeros(3)"),
    "empty and scalar tensors": script(
        "def model(x, s): return x.sum(0) + s, x * 2", "torch.ones(0, 3), torch.tensor(2.)"
    ),
    "complex numbers": script("def model(x): return torch.fft.rfft(x).conj()"),
    "Python values": script("def model(x): return {'y': x.max(0), 'n': len(x), 'half': len(x) / 2, 'no': None}"),
    "sampling": script("def model(x): return nn.functional.dropout(x, training=True) + torch.multinomial(x, 1)"),
    "a training flag left on": script("model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout())", "torch.rand(3, 4)"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_silent_fault_is_found_and_only_where_it_is(bench, name):
    source, faulty, verdict, words, sound = FAULTS[name]
    assert_verdict(bench.run(source, faulty), verdict, words)
    assert_verdict(bench.run(source, sound), "pass")


@pytest.mark.parametrize("name", INNOCENT)
def test_an_odd_but_innocent_script_passes(bench, name):
    for backend in ("aot_eager", "export"):
        assert_verdict(bench.run(INNOCENT[name], backend), "pass")


def test_an_argument_that_changes_shape_passes(bench):
    assert_verdict(bench.run(script("def model(x): return x.unsqueeze_(0) * 2"), "jit_script"), "pass")


def test_draws_from_a_models_own_generator_are_not_taken_for_rounding(bench):
    source = script("own = torch.Generator().manual_seed(3)\ndef model(x): return x + torch.rand(4, generator=own)")
    outcome = bench.run(source, "fx")
    assert_verdict(outcome, "fragile", "the second call")
    assert "fp64 would draw other random numbers" in check(outcome, "fp64 reference").detail
    assert_verdict(bench.run(source, "jit_trace"), "pass")


@pytest.mark.parametrize(
    "line",
    [
        "y = x.sin() if x.dtype == torch.float64 else x.cos()",
        "y = x.sin() * (2 if x.dtype == torch.float64 else 3)",
        "y = x.sin() + 1e6 * torch.finfo(x.dtype).eps",
    ],
)
def test_what_a_model_does_otherwise_in_fp64_excuses_no_error(bench, line):
    outcome = bench.run(script(f"def model(x):\n {line}\n return y + 0.01 * torch.compiler.is_compiling()"), "dynamo")
    assert_verdict(outcome, "wrong")
    assert "takes other steps in fp64" in check(outcome, "fp64 reference").detail


def test_digits_lost_inside_one_operator_are_still_measured_in_fp64(bench):
    body = """
        def model(x):
            x = x.flip(0) if torch.compiler.is_compiling() else x
            return x.sum()
    """
    outcome = bench.run(script(body, "torch.tensor([1.0, -1e8, 1e8])"), "dynamo")
    assert check(outcome, "example").status == "passed"
    assert check(outcome, "fp64 reference").status == "noted"


def test_a_generator_in_the_output_is_compared_by_what_it_yields(bench):
    source = script("def model(x): return (x * step for step in range(3))")
    assert_verdict(bench.run(source, "dynamo"), "pass")
    assert_verdict(bench.run(source.replace("(3)", "(3 + torch.compiler.is_compiling())"), "dynamo"), "wrong")


def test_a_program_with_state_is_compared_with_its_saved_self(bench):
    assert check(bench.run(script(GLOBAL_TENSOR), "jit_trace"), "saving and loading").status == "passed"


def test_a_backend_may_draw_in_its_own_way_but_the_rest_is_still_compared(bench):
    source = script("import numpy\ndef model(x): return x + torch.from_numpy(numpy.random.rand(4)), x * 2")
    assert_verdict(bench.run(source, "dynamo"), "unverified", "output[0] depends on random numbers")
    assert_verdict(bench.run(source.replace("* 2", "* torch.compiler.is_compiling()"), "dynamo"), "wrong", "output[1]")


@pytest.mark.parametrize("one_branch", ["x", "x.double()", "[x + 1]"])
def test_a_branch_that_a_backends_own_draw_picks_is_no_finding(bench, one_branch):
    body = f"""
        import numpy
        def model(x):
            answers = [{one_branch}, x + 0]
            if torch.compiler.is_compiling():
                answers.reverse()
            return answers[0] if numpy.random.rand() < 0.5 else answers[1]
    """
    assert_verdict(bench.run(script(body), "dynamo_breaks"), "unverified", "depends on random numbers")


@pytest.mark.parametrize(("fault", "verdict"), [("x", "pass"), ("x * 1.01", "wrong"), ("x.flip(1)", "wrong")])
def test_an_unsorted_topk_may_have_any_order_but_no_other_values(bench, fault, verdict):
    body = f"""
        def model(x):
            if torch.jit.is_tracing():
                return [part.roll(1, 1) for part in ({fault}).topk(4, sorted=False)]
            return list(x.topk(4, sorted=False))
    """
    assert_verdict(bench.run(script(body, "torch.randn(3, 9)"), "jit_trace"), verdict)


def test_a_backend_that_may_draw_in_its_own_way_must_still_draw(bench):
    source = script("def model(x): return x + (0 if torch.jit.is_tracing() else torch.randn_like(x))")
    assert_verdict(bench.run(source, "onnx_legacy"), "fragile", "the same on every call")
    assert_verdict(bench.run(script("def model(x): return x + torch.randn_like(x)"), "onnx_legacy"), "unverified")


@pytest.mark.parametrize(("output", "words"), [("(-x).log()", "all NaN"), ("x[:0] * 2, None", "empty")])
def test_outputs_that_hold_nothing_verify_nothing(bench, output, words):
    outcome = bench.run(script(f"def model(x): return {output}"), "fx")
    assert_verdict(outcome, "unverified", words)
    assert outcome.fault == "model"


def test_a_made_up_input_on_which_eager_never_ends_is_left_out(bench):
    outcome = bench.run(
        script("def model(x):\n    while x.sum() < 100:\n        x = x * 2\n    return x"), "jit_script"
    )
    assert_verdict(outcome, "pass")
    assert "far longer than the example" in check(outcome, "distant values").detail


def test_a_script_that_cannot_run_twice_is_copied_instead(bench):
    body = "assert not hasattr(torch, 'loaded')\ntorch.loaded = True\nmodel = nn.Linear(4, 2)"
    outcome = bench.run(script(body), "export")
    assert_verdict(outcome, "pass")
    assert any("deepcopy" in line for line in outcome.adaptations)
