"""What libraries' scripts share, on plain torch."""

import copy

import pytest
import torch

from canitrace.app.libraries.scripts import ENLIVEN, IMAGES, TWIN
from canitrace.probe.contract import ModelKind, ModelSource
from tests.support.store import SCRIPT


class Fresh(torch.nn.Module):
    """As a library hands it out: a branch behind a closed gate, and a last layer of zeros."""

    def __init__(self):
        super().__init__()
        self.branch = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1), torch.nn.BatchNorm2d(3))
        self.gate = torch.nn.Parameter(torch.full((3, 1, 1), 1e-6))
        self.head = torch.nn.Conv2d(3, 4, 1)
        for weight in (self.branch[1].weight, *self.head.parameters()):
            torch.nn.init.zeros_(weight)
        self.calls = 0

    def forward(self, x, branch=1):
        assert x.shape[-1] % 48 == 0
        self.calls += 1
        return self.head(x + branch * self.gate * self.branch(x))


def with_parts(**names):
    torch.manual_seed(0)
    names |= {"torch": torch, "copy": copy, "model": Fresh().eval(), "channels": 3}
    exec("\n".join([TWIN, IMAGES, ENLIVEN]), names)
    return names


def test_each_branch_of_an_enlivened_model_moves_its_output_and_the_model_has_not_been_called():
    names = with_parts(height=96, width=96)
    model, (x,) = names["model"], names["inputs"]()[0]
    names["enliven"](x)
    assert (model.calls, bool(model.branch[1].running_mean.all())) == (0, True)
    assert 0.7 < model(x).std() < 1.5
    assert (model(x) - model(x, branch=0)).std() > 0.05


@pytest.mark.parametrize(
    ("side", "is_fixed", "sides"), [(96, False, (96, 48)), (96, True, (96, 96)), (960, False, (288, 240))]
)
def test_the_second_image_has_another_size_that_the_model_takes(side, is_fixed, sides):
    names = with_parts(height=side, width=side, is_fixed=is_fixed)
    shapes = [tuple(names[call]()[0][0].shape) for call in ("inputs", "other_inputs")]
    assert shapes == [(2, 3, sides[0], sides[0]), (3, 3, sides[1], sides[1])]


@pytest.mark.parametrize(
    ("line", "scenario", "expected", "words"),
    [
        ("from json import NewerModel", "default", ("unavailable", "model"), "cannot import name 'NewerModel'"),
        ("import no_such_library", "default", ("unavailable", "machine"), "No module named 'no_such_library'"),
        ("import library", "default", ("unavailable", "machine"), "timm cannot be imported here: module 'torch' has"),
        ("torch.ones(2) @ torch.ones(3)", "default", ("broken", "model"), "RuntimeError"),
        ("NOT_FOR = {'train': 'it has no targets'}", "train", ("unavailable", "model"), "it has no targets"),
        ("NOT_FOR = {'train': 'it has no targets'}", "default", ("pass", None), ""),
    ],
)
def test_what_an_environment_lacks_is_no_fault_in_the_model(bench, line, scenario, expected, words):
    source = ModelSource(ModelKind.SCRIPT, entry="ours.py", library="timm")
    files = {"ours.py": f"{SCRIPT}{line}\n", "library.py": "import torch\n\ntorch.next_years_feature"}
    outcome = bench.run(source, "fx", scenario, files=files, attempts=1)
    assert ((outcome.verdict, outcome.fault), words in outcome.summary) == (expected, True), outcome.summary
