"""Tracers that keep no source lines of their own."""

import textwrap

import pytest

NET = """\
    import torch
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 3)
        def forward(self, x):
            x = self.layer(x)
            return x.tanh()
    net = Net().eval()
"""
INPUTS = "def inputs(): return (torch.ones(2, 3),), {}\n"


@pytest.mark.parametrize(
    ("backend", "ending"),
    [
        ("fx", f"model = net\n{INPUTS}"),
        ("onnx_legacy", f"model = net\n{INPUTS}"),
        ("as_written", "torch.fx.symbolic_trace(net)(torch.ones(2, 3))"),
        ("as_written", "torch.onnx.export(net, (torch.ones(2, 3),), 'net.onnx', dynamo=False)"),
    ],
    ids=["fx", "onnx_legacy", "fx as written", "onnx as written"],
)
def test_each_operator_has_its_line(bench, backend, ending):
    outcome = bench.run(textwrap.dedent(NET) + ending, backend)
    assert outcome.verdict == "pass", outcome.summary
    assert [node.source for node in outcome.graphs[0].nodes if node.kind == "call"] == ["script.py:7", "script.py:8"]


def test_a_model_that_is_a_function_has_them_too(bench):
    outcome = bench.run(f"import torch\ndef model(x):\n    return x + 1\n{INPUTS}", "fx")
    assert [node.source for node in outcome.graphs[0].nodes] == ["", "script.py:3", ""]
