"""Other backends borrow the model of a script that has no `model` and `inputs()`."""

import pytest

from canitrace.probe.contract import Fault, Verdict
from tests.support.repros import disagreement, repro_of, run_repros
from tests.support.written_scripts import FIRST_LINE, run_written, written

FOLD = """\
class Fold(nn.Module):
    def forward(self, x):
        return x + 1 if x.sum() > 0 else x - 1
"""
LENDS = {
    "the first capture, saved and loaded": (
        FOLD + 'torch.jit.trace(Fold(), x.abs()).save("f.pt")\ntorch.jit.load("f.pt")(-x.abs())\nfast(net)(x)',
        f"the model of torch.jit.trace at line {FIRST_LINE + 3}, with its call at line {FIRST_LINE + 3}, and 1 later",
    ),
    "a decorated forward": (
        FOLD.replace("    def", "    @torch.compile\n    def") + "fold = Fold()\nfold(x.abs()), fold(-x.abs())",
        f"the model of torch.compile at line {FIRST_LINE + 1}",
    ),
    "a compiled function in an endless loop": (
        "run = fast(lambda x: x + 1 if x.sum() > 0 else x - 1)\nwhile True:\n    run(x.abs()), run(-x.abs())",
        "and 1 later call",
    ),
    "the module inside a compiled step of training": (
        FOLD + "both = nn.Sequential(Fold(), net)\nstep = fast(lambda x: both(x).sum().backward())\n"
        "step(x.abs()), step(-x.abs())",
        "the Sequential that is called",
    ),
    "a session's feeds, in the places of nested arguments": (
        "import onnxruntime\n"
        + FOLD.replace("self, x):", "self, pair):\n        x = pair[0] + pair[1]")
        + 'torch.onnx.export(Fold(), ((x.abs(), x * 0),), "f.onnx", input_names=["a", "b"])\n'
        + 'onnxruntime.InferenceSession("f.onnx").run(None, {"b": -x.abs().numpy(), "a": 0 * x.numpy()})',
        "and 1 later call",
    ),
    "the largest outermost module": (
        FOLD + "both = nn.Sequential(Fold(), net)\nfor sign in (1, -1):\n    nn.Tanh()(x), both(sign * x.abs())",
        f"the Sequential that is called at line {FIRST_LINE + 5}",
    ),
}


@pytest.mark.parametrize("name", LENDS)
def test_the_model_and_its_later_calls_are_lent_and_named(bench, name):
    body, words = LENDS[name]
    outcome = run_written(bench, body, "jit_trace")
    assert (outcome.verdict, "other input 1" in outcome.summary) == (Verdict.FRAGILE, True), outcome.summary
    assert words in outcome.adaptations[0]


def test_the_model_is_lent_as_it_was_captured_and_not_as_the_script_left_it(bench):
    outcome = run_written(bench, "fast(net)(x)\nnet.append(nn.Linear(9, 9))", "export")
    assert outcome.verdict is Verdict.PASS


@pytest.mark.parametrize("backend", ["fx", "jit_trace"])
def test_the_repro_of_a_lent_model_shows_its_fault(bench, backend):
    body = LENDS["a decorated forward"][0]
    source, files = written(body)
    outcome = run_written(bench, body, backend)
    (run,) = run_repros(bench, [repro_of(bench, source, outcome, files)])
    assert outcome.symptom
    assert not disagreement(outcome, run)


@pytest.mark.parametrize(
    ("body", "verdict", "fault"),
    [
        ("print(x + 1)", Verdict.UNAVAILABLE, Fault.MODEL),
        ("net.cuda()", Verdict.UNAVAILABLE, Fault.MACHINE),
        ("1 / 0", Verdict.BROKEN, Fault.MODEL),
    ],
)
def test_a_script_with_nothing_to_lend_is_no_fault_of_the_backend(bench, body, verdict, fault):
    outcome = run_written(bench, body, "export")
    assert (outcome.verdict, outcome.fault) == (verdict, fault), outcome.summary
