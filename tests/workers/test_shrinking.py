"""Shrinking through the real probe. benchmarks/shrinking.py has the long scripts."""

import subprocess

from tests.support.buried import shrunk

LAYERS = """
import torch
from torch import nn


class Running(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mix = nn.Linear(width, width)

    def forward(self, x):
        total = torch.zeros(8)
        total.add_(self.mix(x).sum(0))
        return x + total
"""
NET = """
import torch
from layers import Running

model = torch.nn.Sequential(torch.nn.Embedding(10, 8), Running(8), torch.nn.Tanh())

def inputs():
    return (torch.arange(6),), {}
"""
GATE = """
import json, torch

def model(x):
    y = x.cos() + 1
    return y if y.sum() > 0 or json.load(open("on.json")) else x

assert json.load(open("on.json"))

def inputs():
    return (torch.ones(2),), {}
"""
SERVED = """
import torch
def function(x):
    return x + torch.zeros(2).add_(x)
traced = torch.fx.symbolic_trace(function)
traced(torch.ones(2))
traced(torch.ones(2))
raise ValueError("its own")
"""


def test_a_project_with_a_silent_fault_becomes_one_short_script_that_shows_it(bench, tmp_path):
    outcome, found = shrunk(bench, NET, "fx", files={"layers.py": LAYERS})
    assert outcome.verdict in ("wrong", "fragile")
    assert (found.confirmed, found.finished, found.shows_alone, found.needs_files) == (True, True, True, False), found
    assert found.lines <= 25 and "add_" in found.script and "Embedding" not in found.script, found.script
    assert bench.run(found.script, "fx").verdict is outcome.verdict
    (tmp_path / "shrunk.py").write_text(found.script)
    ran = subprocess.run([bench.python, "shrunk.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, "Tensor-likes are not close" in ran.stderr) == (1, True), ran.stderr


def test_stopping_gives_the_best_so_far_and_says_what_it_still_needs(bench):
    _, found = shrunk(bench, GATE, "fx", files={"on.json": "true"}, report=lambda state: state.script is not None)
    assert (found.confirmed, found.finished, found.needs_files) == (True, False, True), found
    assert ["stopped" in found.notes[0], "other files" in found.notes[1]] == [True, True]


def test_a_script_as_written_loses_the_error_of_its_own(bench):
    outcome, found = shrunk(bench, SERVED, "as_written", report=lambda state: "raise" not in (state.script or "raise"))
    assert (outcome.verdict, [each.kind for each in outcome.caveats]) == ("fragile", ["eager_raises"])
    assert found.confirmed and "raise" not in found.script and "add_" in found.script, found
