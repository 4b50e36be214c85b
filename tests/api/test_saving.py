"""`save`: the files that are written, and `load` on them."""

import hashlib
import io
import json
import shutil
import zipfile
from contextlib import chdir, closing
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from sqlalchemy import update

import canitrace
from canitrace.app.errors import BadInputError
from canitrace.app.services import retention
from canitrace.app.settings import load_settings
from canitrace.app.store.database import open_database
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.uploads import UploadSender
from tests.support.cases import CASES
from tests.support.scripts import script
from tests.support.web import Web, elements_of, text_of

pytestmark = pytest.mark.usefixtures("home")

NET = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.arange(12.0).reshape(4, 3) / 10)

    def forward(self, features, mask):
        return {"scores": (features @ self.weight).relu() * mask}

model = Net().eval()

def inputs():
    return (torch.randn(2, 4),), {"mask": torch.ones(2, 1)}

def other_inputs():
    return [((torch.randn(5, 4),), {"mask": torch.ones(5, 1)})]
"""
BACKENDS = ["export", "jit_trace", "onnx_legacy[opset_version=13]"]


def saving(name, text, folder, **options):
    Path(f"{name}.py").write_text(text)
    return canitrace.check(f"{name}.py", save=folder, **options)


def manifest_of(path):
    return json.loads(path.with_name(f"{path.name}.manifest.json").read_text())


@pytest.fixture(scope="module")
def net(home):
    return saving("net", NET, "out", backends=BACKENDS, scenarios="dynamic")


@pytest.fixture
def web(home):
    with closing(open_database(settings := load_settings())) as database:
        yield Web(settings, database)


@pytest.mark.parametrize("number", range(len(BACKENDS)))
def test_the_manifests_lines_load_the_file_and_give_eagers_outputs(net, number):
    path = net.saved[number].path
    manifest = manifest_of(path)
    assert net.ok
    assert (manifest["verdict"], manifest["warnings"]) == ("pass", [])
    assert manifest["versions"]["torch"] == torch.__version__
    assert manifest["files"][0]["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert manifest["inputs"] == [
        {"name": "features", "shape": ["size0", 4], "dtype": "float32"},
        {"name": "mask", "shape": ["size0", 1], "dtype": "float32"},
    ]
    names = {}
    with chdir(path.parent):
        exec("\n".join(manifest["load"]), names)
        outputs, inputs = names["outputs"], load_file("example_inputs.safetensors")
        (stored,) = load_file("example_outputs.safetensors").values()
    expected = (inputs["features"] @ (torch.arange(12.0).reshape(4, 3) / 10)).relu()
    got = outputs["scores"] if isinstance(outputs, dict) else torch.from_numpy(outputs[0])
    torch.testing.assert_close([got, stored], [expected, expected])


def test_an_onnx_file_has_its_options_the_names_of_forward_and_dynamic_axes(net):
    import onnx

    model = onnx.load(net.saved[2].path)
    assert (model.opset_import[0].version, manifest_of(net.saved[2].path)["options"]) == (13, {"opset_version": 13})
    inputs = {each.name: each.type.tensor_type.shape.dim[0].dim_param for each in model.graph.input}
    assert inputs == {"features": "size0", "mask": "size0"}


def test_each_saved_file_is_a_model_that_is_held_to_its_manifest(net):
    report = canitrace.check([each.path for each in net.saved])
    assert report.ok
    assert {(each.backend, each.summary) for each in report.results} == {
        ("load", "loads, and agrees on 6 calls with eager's outputs in its manifest")
    }


def test_a_file_that_is_not_the_manifests_is_refused(net, tmp_path):
    folder = Path(shutil.copytree(net.saved[0].path.parent, tmp_path / "copy"))
    content = (folder / "model.pt2").read_bytes()
    (folder / "model.pt2").write_bytes(content[:-9])
    with pytest.raises(BadInputError, match=r"model\.pt2 is not the file that .* so it may be cut short"):
        canitrace.check(folder)
    (folder / "model.pt2").write_bytes(content)
    (folder / "model.pt2").rename(folder / "renamed.pt2")
    shutil.copyfile(folder / "example_inputs.safetensors", folder / "example_outputs.safetensors")
    with pytest.raises(BadInputError, match=r"example_outputs\.safetensors is not the file that"):
        canitrace.check(folder / "renamed.pt2")


def test_other_weights_under_an_edited_manifest_are_wrong_and_the_repro_shows_it(net, tmp_path):
    path = Path(shutil.copytree(net.saved[1].path.parent, tmp_path / "edited"), "model.pt")
    program, manifest = torch.jit.load(path), manifest_of(path)
    with torch.no_grad():
        next(program.parameters()).neg_()
    program.save(path)
    manifest["files"][0]["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    path.with_name("model.pt.manifest.json").write_text("\ufeff" + json.dumps(manifest), newline="\r\n")
    report = canitrace.check(path, diagnose=True)
    assert (report.answer, report.results[0].verdict) == ("no", "wrong")
    with chdir(path.parent), pytest.raises(AssertionError, match="and not"):
        exec(report.repro(), {"__name__": "__main__"})


def test_nothing_is_replaced_and_the_same_file_is_no_fault(net):
    options = {"backends": BACKENDS[:1], "scenarios": "dynamic"}
    again = saving("net", NET, "out", **options)
    assert (again.ok, again.results[0].reused, again.saved[0].was_there) == (True, True, True)
    (path := Path("mine", *net.saved[0].path.parts[1:])).parent.mkdir(parents=True)
    path.write_text("mine")
    refused = saving("net", NET, "mine", **options)
    assert (refused.answer, refused.saved[0].path, path.read_text()) == ("not_known", None, "mine")
    assert "is there already" in str(refused)
    with pytest.raises(BadInputError, match="is a file"):
        saving("net", NET, "net.py/out", **options)


@pytest.mark.parametrize("edit", [lambda text: text[:-20], lambda text: text.replace("torch.export.load", "open")])
def test_a_folder_whose_manifest_was_changed_is_not_called_the_same(net, tmp_path, edit):
    folder = Path(shutil.copytree(net.saved[0].path.parent, tmp_path / net.saved[0].path.parent.name))
    manifest = folder / "model.pt2.manifest.json"
    manifest.write_text(edited := edit(manifest.read_text()))
    again = saving("net", NET, tmp_path, backends=BACKENDS[:1], scenarios="dynamic")
    assert (again.answer, again.saved[0].path, manifest.read_text()) == ("not_known", None, edited)


def test_a_result_with_no_file_is_run_again_and_so_is_one_whose_file_was_pruned(web):
    Path("relu.py").write_text(script("model = nn.Tanh()"))
    plain = canitrace.check("relu.py", backends="jit_trace").results[0]
    reader = web.client("reader", "of relu")
    assert "did not ask for the file" in reader.get(f"/api/v1/results/{plain.id}/artifact").json()["detail"]
    kept = canitrace.check("relu.py", backends="jit_trace", save="first").results[0]
    assert (kept.reused, bool(kept.artifact.files)) == (False, True)
    with web.database.write() as session:
        theirs = UploadSender.used_at >= plain.created_at
        session.execute(update(UploadSender).where(theirs).values(used_at=now() - timedelta(days=31)))
    assert retention.prune(web.database, 30).files >= 3
    assert "no longer kept" in reader.get(f"/api/v1/results/{kept.id}/artifact").json()["detail"]
    again = canitrace.check("relu.py", backends="jit_trace", save="second")
    assert (again.results[0].reused, again.saved[0].path.is_file()) == (False, True)


def test_rest_and_the_page_give_the_same_bytes(net, web):
    saved, client = net.saved[0], web.client("reader", "of net")
    url = f"/api/v1/results/{saved.result.id}/artifact"
    answer = client.get(url)
    assert answer.content == saved.path.read_bytes()
    assert f'filename="{saved.path.parent.name}.pt2"' in answer.headers["content-disposition"]
    with zipfile.ZipFile(io.BytesIO(client.get(url, params={"zip": True}).content)) as archive:
        held = {name: archive.read(name) for name in archive.namelist()}
    assert held == {f"{each.parent.name}/{each.name}": each.read_bytes() for each in saved.path.parent.iterdir()}
    assert client.get(url, params={"file": "../other"}).status_code == 404
    page = client.get(f"/results/{saved.result.id}")
    assert url in [link["href"] for link in elements_of(page, "a")]
    assert "The file that was checked" in text_of(page)


def test_a_fragile_program_and_a_backend_with_no_file_write_nothing():
    branch = script("def model(x):\n    return x + 1 if x.sum() > 0 else x - 1", "torch.ones(2)", "-torch.ones(2)")
    report = saving("branch", branch, "none", backends=["jit_trace"])
    assert (report.answer, report.saved[0].why_not) == ("no", "The program is fragile, so its file is not given out.")
    report = saving("plain", script("model = nn.ReLU()"), "none", backends=["fx"])
    assert (report.answer, report.saved[0].why_not) == ("not_known", "This backend makes no file.")
    assert not Path("none").exists()


def test_the_file_is_judged_from_its_bytes_on_every_call():
    # Saving loses the relu, which the example does not need.
    loses = """
        class Net(nn.Module):
            def forward(self, x):
                return x.relu()
        model, save = Net(), torch.jit.save
        torch.jit.save = lambda program, file: save(torch.jit.trace(lambda x: x * 1, torch.ones(2)), file)
    """
    report = saving("loses", script(loses, "torch.ones(2)", "-torch.ones(2)"), "lost", backends="jit_trace")
    assert (report.results[0].verdict, report.saved[0].path) == ("fragile", None)
    assert report.results[0].summary.startswith("once saved and loaded, on other input 1")


def test_seeded_random_weights_and_a_workaround_are_said_in_the_name_and_the_manifest():
    needs_numpy = """
        torch.manual_seed(3)
        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(torch.from_numpy(x.numpy() + 1))
        model = Net(4, 2)
    """
    report = saving("mended", script(needs_numpy), "mended", backends="export", diagnose=True)
    path = report.saved[0].path
    assert (report.answer, path.parent.name.endswith("-RANDOM-WEIGHTS-workaround")) == ("no", True)
    random, workaround = manifest_of(path)["warnings"]
    assert random.startswith("RANDOM WEIGHTS: 2 of its 2 parameters")
    assert workaround.startswith('Made with the workaround "other strictness"')
    assert random in str(report)
    assert manifest_of(path)["backend"] == "export_strict"


def test_weights_from_generators_of_the_scripts_own_are_random_too():
    drawn = """
        import numpy
        model = nn.Linear(4, 2)
        model.weight.data = torch.randn(2, 4, generator=torch.Generator().manual_seed(5))
        model.bias.data = torch.from_numpy(numpy.random.default_rng(5).normal(size=2)).float()
    """
    (warning,) = saving("drawn", script(drawn), "drawn", backends="jit_trace").saved[0].warnings
    assert warning.startswith("RANDOM WEIGHTS: 2 of its 2 parameters")


def test_a_file_that_needs_rewrites_turned_off_is_made_and_loaded_without_them():
    text = (CASES / "judge/norm_without_keepdim.py").read_text()
    report = saving("fused", text, "fused", backends="onnx_legacy", diagnose=True)
    path, off = report.saved[0].path, ["LayerNormFusionL1", "SimplifiedLayerNormFusion"]
    manifest, names = manifest_of(path), {}
    assert (report.results[0].verdict, manifest["verdict"]) == ("wrong", "pass")
    assert manifest["options"] == {"disabled_optimizers": off}
    with chdir(path.parent):
        exec("\n".join(manifest["load"]), names)
        (eagers,) = load_file("example_outputs.safetensors").values()
    torch.testing.assert_close(torch.from_numpy(names["outputs"][0]), eagers)
    (loaded,) = canitrace.check(path).results
    assert loaded.verdict == "pass"
    assert loaded.summary.endswith(said := f"rewrites are without {', '.join(off)}, as its manifest says")

    # Inputs of one's own take the place of the examples, whatever has become of those.
    mine = shutil.move(path.with_name("example_inputs.safetensors"), ".")
    path.with_name("example_outputs.safetensors").write_text("spoilt")
    beside = path.with_name(f"{path.name}.manifest.json")
    beside.write_text(json.dumps(manifest), encoding="utf-16")
    (loaded,) = canitrace.check(path, inputs=mine).results
    assert loaded.verdict == "unverified" and loaded.summary.endswith(said)

    beside.write_text(json.dumps(manifest | {"options": {"optimization_level": "none"}}))
    with pytest.raises(BadInputError, match=r"options\.optimization_level"):
        canitrace.check(path, inputs=mine)
    beside.write_text(json.dumps(manifest))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(BadInputError, match="is not the file that"):
        canitrace.check(path, inputs=mine)


def test_a_live_model_with_state_is_saved_as_it_was_before_any_call():
    class Counts(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("seen", torch.zeros(1))

        def forward(self, x):
            return x * self.seen.add_(1)

    report = canitrace.check(Counts(), (torch.ones(3),), backends="export", save="live")
    program = torch.export.load(report.saved[0].path).module()
    assert program(torch.ones(3)).tolist() == [1, 1, 1]
    assert canitrace.check(report.saved[0].path).results[0].summary.startswith("loads, and agrees on 4 calls")
