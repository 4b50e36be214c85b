import json
import subprocess
import sys

import pytest

from tests.support.processes import ADMIN_TOKEN, canitrace, results_of, serving
from tests.support.projects import FORM, LARGE, state_of, write

FILES = {
    "pyproject.toml": """[project]
dependencies = ["torch==2.0", "pyyaml"]
[tool.canitrace]
models = ["checks/*.py"]
environments = ["here"]
backends = ["fx"]
baseline = "baseline.json"
""",
    ".gitignore": "*.pt\nkeys.txt",
    "keys.txt": "IGNORED SECRET",
    "weights/best.pt": LARGE,
    "configs/net.yaml": "weights: weights/best.pt",
    "src/app/train.py": "# UNRELATED CODE",
    "src/app/net.py": """import torch, yaml
assert open(yaml.safe_load(open("configs/net.yaml"))["weights"]).read(2) == "77"
class Gate(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x
""",
    "checks/net.py": f"import torch, app.net\nmodel = torch.nn.Sequential(torch.nn.ReLU(), app.net.Gate()){FORM}",
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    return write(tmp_path / "my shop", FILES)


def test_a_bare_check_is_the_whole_step_from_any_folder_and_its_repro_runs(root, tmp_path):
    options, before = {"home": tmp_path / "home", "slots": 1}, state_of(root)
    first = canitrace("check", "--update-baseline", "--diagnose", "--json", cwd=root / "src", **options)
    (result,) = results_of(first)
    assert (first.returncode, result["verdict"], result["error"]["file"]) == (0, "fail", "src/app/net.py")
    assert (result["culprits"], result["diagnosis"]["confirmation"]["same_cause"]) == (["1"], True)
    assert '"here"' in (root / "baseline.json").read_text()
    assert state_of(root).items() - before.items() == {(root / "baseline.json", state_of(root)[root / "baseline.json"])}

    again = canitrace("check", "--json", cwd=root, **options)
    assert (again.returncode, results_of(again)[0]["reused"], json.loads(again.stdout)["changes"]) == (0, True, [])

    repro = canitrace("repro", result["id"], **options).stdout
    assert "SECRET" not in repro and "UNRELATED" not in repro
    ran = subprocess.run(
        [sys.executable, write(root, {"repro.py": repro}) / "repro.py"], capture_output=True, text=True
    )
    assert "TraceError" in ran.stderr.splitlines()[-1]
    assert not list(root.rglob("__pycache__"))


def test_a_server_gets_a_large_file_only_when_it_is_named(root, tmp_path):
    write(root, {"checks/relu.py": f"import torch\nmodel = torch.nn.ReLU(){FORM}"})
    with serving(tmp_path / "server", slots=1, cold=1) as server:
        options = {"home": tmp_path / "home", "cwd": root, "token": ADMIN_TOKEN}
        arguments = ["--server", server.url, "--env", sys.executable, "--json"]
        unsent = canitrace("check", *arguments, **options)
        sent = canitrace("check", "checks/net.py", *arguments, "--include", "weights/best.pt", **options)
        uploaded = server.client.get("/api/v1/files").json()["files"]
    net, relu = results_of(unsent)
    assert (unsent.returncode, net["verdict"], relu["verdict"]) == (3, "error", "pass")
    assert "--include weights/best.pt" in net["summary"] and "Left out: weights/best.pt" in unsent.stderr
    assert (results_of(sent)[0]["error"]["file"], [file["size"] for file in uploaded]) == (
        "src/app/net.py",
        [len(LARGE)],
    )
