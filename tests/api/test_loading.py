"""`load` on files that have no manifest."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import canitrace
from canitrace.app.errors import BadInputError
from canitrace.app.services.compare.side_by_side import Scope
from canitrace.app.settings import load_settings
from canitrace.client.compare import Questions, run_comparison
from canitrace.probe.contract.saved import external_data
from canitrace.probe.saved.formats import NotAProgramError, format_of
from tests.support.index import site_packages, this_torch_with_helper

pytestmark = pytest.mark.usefixtures("home")
x, y = torch.ones(2, 600), torch.zeros(2, 500)
OPERATOR = """
import torch
library = torch.library.Library("scaling", "DEF")
library.define("by(Tensor x) -> Tensor")
library.impl("by", lambda x: x * {}, "CompositeExplicitAutograd")
"""


class Net(nn.Linear):
    def forward(self, x, y):
        return super().forward(x) + y


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, small = tmp_path_factory.mktemp("programs"), Net(3, 2).eval()
    example = torch.ones(2, 3), torch.zeros(2, 2)
    torch.export.save(torch.export.export(small, example), folder / "net.pt2")
    torch.jit.trace(small, example).save(folder / "net.pt")
    torch.onnx.export(Net(600, 500).eval(), (x, y), folder / "whole.onnx", dynamo=False, input_names=["x", "y"])
    onnx.save(onnx.load(folder / "whole.onnx"), folder / "net.onnx", save_as_external_data=True, location="net.data")
    torch.save(small.state_dict(), folder / "weights.pt")
    torch.save(small.state_dict(), folder / "old.pt", _use_new_zipfile_serialization=False)
    torch.save(nn.ReLU(), folder / "module.pt")
    save_file({"y": y, "x": x}, folder / "inputs.safetensors")
    return folder


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("weights.pt", bytes, "holds only weights"),
        ("old.pt", bytes, "holds only weights"),
        ("inputs.safetensors", bytes, "holds only weights"),
        ("module.pt", bytes, "is a pickled module"),
        ("net.pt", lambda content: content[:-30], "cut short"),
        ("net.pt2", lambda content: content[:-30], "cut short"),
        # Just after an archive inside it.
        ("net.pt2", lambda content: content[: content.index(b"PK\5\6") + 22], "cut short"),
        ("whole.onnx", lambda content: content[:5000], "cut short"),
        ("whole.onnx", lambda content: content[:-4], "cut short"),
        ("net.onnx", bytes, "has its weights in net.data, which is not beside it"),
        ("net.pt", lambda _: b"", "is empty"),
        ("net.pt", lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("net.pt", lambda _: b"\n<!DOCTYPE html>", "web page"),
    ],
)
def test_what_is_no_program_is_called_what_it_is(folder, tmp_path, name, change, words):
    (tmp_path / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(NotAProgramError, match=words):
        format_of(tmp_path / name)


def test_with_nothing_to_compare_a_file_never_passes(folder):
    report = canitrace.check([folder / name for name in ("net.pt2", "net.pt", "weights.pt")])
    assert [each.verdict for each in report.results] == ["unverified", "unverified", "broken"]
    assert "with nothing to compare" in report.results[0].summary
    assert "--inputs FILE" in report.results[1].summary
    assert canitrace.check(folder / "net.pt2").answer == "not_known"
    assert canitrace.check(folder / "net.pt2", backends="export").results[0].verdict == "unavailable"


def test_a_projects_backends_and_scenarios_are_not_a_saved_programs(folder, tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.canitrace]\nbackends = ["fx"]\nscenarios = ["dynamic"]\n')
    monkeypatch.chdir(tmp_path)
    (result,) = canitrace.check(folder / "net.pt2").results
    assert (result.backend, result.scenario, result.verdict) == ("load", "default", "unverified")


def test_inputs_go_by_name_or_by_number_and_others_are_not_guessed_at(folder, tmp_path):
    arrays = np.ones((2, 3), "float32"), np.zeros((2, 2), "float32")
    np.savez(tmp_path / "numbered.npz", *arrays)
    np.savez(tmp_path / "other.npz", a=arrays[0], b=arrays[1])
    report = canitrace.check([folder / "net.pt", folder / "net.pt2"], inputs=tmp_path / "numbered.npz")
    assert all(each.reference for each in report.results)
    other = canitrace.check(folder / "net.pt", inputs=tmp_path / "other.npz").results[0]
    assert "other.npz holds a, b, and the program takes x, y" in other.summary
    with pytest.raises(BadInputError, match="only for a saved"):
        canitrace.check("arch:bert", inputs=tmp_path / "other.npz")


def test_large_external_data_goes_with_an_onnx_model(folder, monkeypatch):
    monkeypatch.setenv("CANITRACE_COLD", "1")
    assert external_data(folder / "net.onnx") == {"net.data": (folder / "net.data").stat().st_size}
    result = canitrace.check(folder / "net.onnx", inputs=folder / "inputs.safetensors").results[0]
    assert result.summary.startswith("loads and runs, with nothing to compare")


def test_the_first_environment_that_runs_it_is_the_reference(tmp_path, monkeypatch):
    """Three environments, in which an operator that the file calls is missing, doubles and triples."""
    monkeypatch.setenv("CANITRACE_COLD", "1")
    pythons = []
    for factor in (2, 3):
        pythons.append(this_torch_with_helper(tmp_path / f"times{factor}", f"{factor}.0"))
        (site_packages(tmp_path / f"times{factor}") / "scaling.py").write_text(OPERATOR.format(factor))
    defined = {}
    exec(OPERATOR.format(2), defined)
    torch.jit.trace(lambda x: torch.ops.scaling.by(x), torch.ones(2)).save("scaled.pt")
    save_file({"x": torch.ones(2)}, "x.safetensors")
    report = canitrace.check(Path("scaled.pt"), inputs="x.safetensors", envs=[sys.executable, *pythons])
    missing, doubles, triples = report.results
    assert (missing.verdict, doubles.verdict, triples.verdict) == ("fail", "unverified", "wrong")
    assert triples.reference.result_id == doubles.id
    assert "output is 3 at [0] (2 of 2 differ), where torch" in triples.summary
    # The regression is run again on its own, and is then still held to the older side.
    scope = Scope(before=pythons[0], after=pythons[1], job=report.job.id)
    found, _ = run_comparison(load_settings(), scope, Questions(), None, lambda _: None)
    assert (found.all_clear, found.cells[0].confirmed) == ("no", True)
    assert found.cells[0].reason == "The saved file now gives other values."
