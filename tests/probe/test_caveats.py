"""Each kind of caveat has a script that earns it, and a clean model has none."""

import pytest

from canitrace.probe.contract import ModelKind, ModelSource
from tests.support.ordinary import run_ordinary
from tests.support.scripts import assert_verdict, script

TRACED = "isinstance(x, torch.fx.Proxy)"
COUNTING = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0
        def forward(self, x):
            self.calls += 1
            return x * 2
    model = Net()
"""
GATED = """
    class Net(nn.Linear):
        def __init__(self):
            super().__init__(4, 4)
            self.gate = nn.Parameter(torch.zeros(1))
        def forward(self, x): return x + self.gate.tanh() * super().forward(x)
    model = Net()
"""
CAVEATS = {
    "strides": (
        script(f"def model(x): return x.t().contiguous().t() if {TRACED} else x.clone()", "torch.rand(2, 3)"),
        "fx",
        "output has strides [1, 2], where eager has [3, 1]",
    ),
    "signed_zero": (
        script(f"def model(x): return -(1 - x) if {TRACED} else x - 1"),
        "fx",
        "output has -0.0, where eager has 0.0",
    ),
    "missing_error": (
        script("def model(x):\n    assert x.min() >= 0\n    return x * 2", "torch.rand(4)", "-torch.ones(4)"),
        "jit_trace",
        "on other input 1 ([4]), eager raises AssertionError",
    ),
    "refused_inputs": (script("model = nn.ReLU()", "torch.rand(4)", "torch.rand(5)"), "export", "other input 1 ([5])"),
    "save_load": (script("def model(x): return x * 2, 'label'"), "export", "Unable to deserialize"),
    "constant_output": (script("def model(x): return x * 2, torch.ones_like(x)"), "fx", "output[1] is the same"),
    "nan_output": (script("def model(x): return x * 2, (-x.abs()).log()"), "fx", "output[1] is all NaN"),
    "zero_weights": (script(GATED), "fx", "gate is all zeros"),
    "side_effects": (script(COUNTING), "export", "eager changes attribute model.calls"),
}


@pytest.mark.parametrize("kind", CAVEATS)
def test_a_caveat_leaves_the_verdict_alone(bench, kind):
    source, backend, words = CAVEATS[kind]
    outcome = bench.run(source, backend)
    assert_verdict(outcome, "pass")
    assert [(caveat.kind, words in caveat.text) for caveat in outcome.caveats] == [(kind, True)], outcome.caveats


def test_an_attribute_that_is_set_on_a_tensor_is_a_side_effect(bench):
    source = script("def model(x):\n    x.unit = 'metre'\n    return x * 2")
    assert bench.run(source, "dynamo").caveats == []
    assert "attribute args[0].unit" in bench.run(source, "export").caveats[0].text


@pytest.mark.parametrize("backend", ["jit_script", "dynamo"])
def test_a_backend_that_keeps_a_side_effect_has_no_caveat(bench, backend):
    outcome = bench.run(script(COUNTING), backend)
    assert (outcome.verdict, outcome.caveats) == ("pass", [])


def test_zeros_that_are_only_added_and_a_cache_that_is_filled_once_are_no_caveat(bench):
    body = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.token, self.positions, self.scale = (nn.Parameter(torch.zeros(4)) for _ in range(3))
                self.norm, self.table = nn.LayerNorm(4), None
            def forward(self, x):
                if self.table is None:
                    self.table = torch.arange(4.0)
                rows = torch.stack([self.token.expand_as(x), x]) + self.positions + self.table
                return self.norm(rows) * (1 + self.scale.float())
        model = Net()
    """
    outcome = bench.run(script(body), "fx")
    assert (outcome.verdict, outcome.caveats) == ("pass", [])


@pytest.mark.parametrize("backend", ["jit_trace", "aot_eager", "export", "onnx_legacy"])
def test_clean_models_have_none(bench, backend):
    outcome = run_ordinary(bench, ["mlp", "cnn", "fused_attention", "batch_norm"], backend, "default")
    assert (outcome.verdict, outcome.caveats) == ("pass", [])


def test_shapes_that_only_we_asked_for_are_refused_without_a_caveat(bench):
    outcome = bench.run(ModelSource(ModelKind.ARCHITECTURE, architecture="bert"), "export")
    assert_verdict(outcome, "pass", "refuses 1")
    assert outcome.caveats == []
