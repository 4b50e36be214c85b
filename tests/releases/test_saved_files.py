"""Files that each release saves, and `load` on them there and in the newest."""

import hashlib
import json
import subprocess

from tests.support.processes import canitrace
from tests.support.releases import ENVIRONMENTS, managed_python, needs, ready_python, spec_for
from tests.support.scripts import script

NET = script(
    """
    class Net(nn.Linear):
        def forward(self, features):
            return super().forward(features).sigmoid()
    model = Net(4, 3).eval()
    """,
    "torch.randn(2, 4)",
)


def run(folder, *arguments):
    finished = canitrace(*arguments, "--json", home=folder / "home", cwd=folder, environments_dir=ENVIRONMENTS, slots=1)
    assert finished.stdout, finished.stderr
    return finished.returncode, json.loads(finished.stdout)


def saved_on(release, folder, backends):
    (folder / "net.py").write_text(NET)
    code, answer = run(folder, "check", "net.py", "--env", spec_for(release), "--backend", backends, "--save", "out")
    assert code == 0, answer
    return [folder / each["path"] for each in answer["saved"] if each["path"]]


def test_what_a_release_saves_loads_there_with_canitrace_and_without(release, tmp_path):
    paths = saved_on(release, tmp_path, "export_strict,jit_trace,onnx_legacy")
    assert {path.suffix for path in paths} >= ({".pt2"} if release == "2.16.0" else {".pt2", ".pt", ".onnx"})
    code, answer = run(tmp_path, "check", *paths, "--env", spec_for(release))
    assert (code, {each["verdict"] for each in answer["results"]}) == (0, {"pass"}), answer
    lines = []
    for path in paths:
        lines += [f"os.chdir({str(path.parent)!r})", *json.loads(next(path.parent.glob("*.json")).read_text())["load"]]
    python = ready_python(release) or managed_python(release, tmp_path / "home")
    subprocess.run([python, "-c", "\n".join(["import os", *lines])], check=True)


@needs("2.8.0", "2.16.0")
def test_an_upgrade_that_loses_torchscript_is_a_no_and_an_exported_program_survives_it(tmp_path):
    exported, traced = saved_on("2.8.0", tmp_path, "export,jit_trace")
    code, answer = run(tmp_path, "compare", spec_for("2.8.0"), spec_for("2.16.0"), exported, traced)
    assert (code, answer["blocking"], answer["same"]) == (1, 1, 1)
    assert answer["cells"][0]["after"]["summary"].endswith("has no torch.jit.load")


@needs("2.8.0")
def test_an_aotinductor_package_is_kept_and_is_a_model(tmp_path):
    (package,) = saved_on("2.8.0", tmp_path, "aot_inductor")
    code, answer = run(tmp_path, "check", package, "--env", spec_for("2.8.0"))
    assert (code, answer["results"][0]["checks"][0]["detail"]) == (0, "as AOTInductor")


@needs("2.8.0")
def test_an_executorch_program_is_kept_as_the_bytes_that_its_manifest_names(tmp_path):
    (tmp_path / "net.py").write_text(NET)
    options = "--backend", "executorch", "--with", "executorch==0.7.*", "--with", "setuptools<81", "--save", "out"
    code, answer = run(tmp_path, "check", "net.py", "--env", spec_for("2.8.0"), *options)
    program = tmp_path / answer["saved"][0]["path"]
    assert (code, program.suffix, program.read_bytes()[4:6]) == (0, ".pte", b"ET"), answer
    assert hashlib.sha256(program.read_bytes()).hexdigest() in next(program.parent.glob("*.json")).read_text()
