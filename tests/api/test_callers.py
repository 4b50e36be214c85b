"""The Python API as a script, a notebook and a client of a server use it."""

import json
import subprocess
import sys

import torch

import canitrace
from tests.support.processes import serving, variables
from tests.support.store import SCRIPT

HELPERS = """\
import torch

TOKEN = "not for any server"
steps = 1


def stepped(x):
    return x + steps if x.sum() > 0 else x
"""
MAIN = """\
import json, torch, canitrace
from lib import helpers


class Net(torch.nn.Module):
    def forward(self, x):
        return helpers.stepped(x)


if __name__ == "__main__":
    helpers.steps = 3
    report = canitrace.check(Net(), (torch.ones(2),), other_inputs=[(-torch.ones(2),)], backends="export,jit_trace")
    report.write_repro("out")
    print(json.dumps({each.backend: each.model_dump(mode="json") for each in report.results}))
"""
NOTEBOOK = """\
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
for cell in [
    "import torch, canitrace",
    "%time pass\\ndef fold(x):\\n    return x if x.sum() > 0 else -x",
    "report = canitrace.check(fold, (torch.ones(2),), backends='fx,jit_script,compile[backend=eager]')",
]:
    shell.run_cell(cell, store_history=True).raise_error()
print(shell.display_formatter.format(shell.user_ns["report"])[0]["text/html"])
"""


def python(*arguments, home, cwd):
    ran = subprocess.run([sys.executable, *arguments], cwd=cwd, env=variables(home), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_the_import_brings_nothing_with_it_and_a_named_model_needs_no_torch_in_the_caller(home, tmp_path):
    (tmp_path / "net.py").write_text(SCRIPT)
    program = """\
import sys, canitrace
assert not [name for name in sys.modules if name.startswith(("canitrace.", "torch"))]
print(canitrace.assert_captures("net.py", backends="fx").results[0].verdict, "torch" in sys.modules)
"""
    assert python("-c", program, home=home, cwd=tmp_path) == "pass False\n"
    assert not list((home / "scratch").iterdir())


def test_a_model_in_main_takes_what_it_uses_of_the_callers_modules(home, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "helpers.py").write_text(HELPERS)
    (tmp_path / "train.py").write_text(MAIN)
    results = json.loads(python("train.py", home=home, cwd=tmp_path))
    assert (results["export"]["error"]["file"], results["export"]["error"]["line"]) == ("lib/helpers.py", 8)
    assert "is 2 at [0]" in results["jit_trace"]["summary"]
    assert not any(b"any server" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


def test_a_function_of_a_notebook_is_named_by_its_cell(home, tmp_path):
    html = python("-c", NOTEBOOK, home=home, cwd=tmp_path)
    assert "cell_2.py:3" in html and "1 finding in 3 cells" in html


def test_a_live_model_runs_on_a_server_and_shows_in_its_dashboard(home, tmp_path, monkeypatch):
    with serving(tmp_path / "server", slots=1) as server:
        monkeypatch.setenv("CANITRACE_TOKEN", server.client.headers["Authorization"].split()[1])
        model, inputs = torch.nn.Linear(600, 600), (torch.ones(2, 600),)
        report = canitrace.assert_captures(model, inputs, backends="fx", envs=sys.executable, server=server.url)
        assert "Linear" in server.client.get("/").text
        assert "live_model.pt" in report.repro(report.results[0])
