"""Models that have compiled themselves, with a compiler that adds one, so that true eager can be told from them."""

from tests.support.scripts import script

_SPOILING = """
import functools
def adds_one(graph, example):
    return lambda *args: [item + 1 for item in graph.forward(*args)]
spoil = functools.partial(torch.compile, backend=adds_one)
class Net(nn.Module):
    def forward(self, x): return x * 2
"""
FORMS = {
    "a wrapper": "model = spoil(Net())",
    "a decorator": "@spoil\ndef model(x): return x * 2",
    "Module.compile": "model = Net()\nmodel.compile(backend=adds_one)",
    "a bound forward": "model = Net()\nmodel.forward = spoil(model.forward)",
    "one layer": "model = nn.Sequential(spoil(Net(), fullgraph=True), nn.ReLU())\nmodel(torch.ones(4))",
    "a call inside forward": "def model(x): return torch.compile(lambda y: y * 2, backend=adds_one)(x)",
}
# Whatever becomes of the inner compile, the program gives zeros, and the summary shows eager's value.
_ZEROS = "\ntorch.fx.symbolic_trace = lambda model: type('Zeros', (nn.Module,), {'forward': lambda _, x: x * 0})()"


def assert_the_reference_is_eager(bench, form):
    outcome = bench.run(script(_SPOILING + FORMS[form] + _ZEROS, "torch.ones(1)"), "fx")
    assert outcome.summary.endswith("where eager has 2"), outcome.summary
    assert any("calls torch.compile itself" in line for line in outcome.adaptations)


def compiled_as(form):
    return script(_SPOILING + FORMS[form])


COND = script("""
    from functorch.experimental.control_flow import cond
    class Net(nn.Linear):
        def forward(self, x):
            return cond(x.sum() > 0, lambda x: x @ self.weight, lambda x: x.cos(), (x,))
    model = Net(4, 4)
""")
FLEX = script(
    """
    from torch.nn.attention.flex_attention import flex_attention
    attend = torch.compile(flex_attention, backend="eager")
    def model(x): return attend(x, x, x, score_mod=lambda score, b, h, q, k: score + (q - k))
    """,
    "torch.randn(1, 1, 4, 16)",
)
