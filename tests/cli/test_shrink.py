import json
import signal
import subprocess
import sys

from tests.support.processes import CANITRACE, canitrace, results_of, variables

BRANCH = """
import torch

def model(x):
    y = x.cos().sin().exp() + x.tanh().abs().sqrt()
    z = y.relu().neg().sigmoid() * 3
    return z if z.sum() > 0 else y

def inputs():
    return (torch.ones(20),), {}
"""


def test_ctrl_c_gives_the_best_so_far_which_the_report_then_has(tmp_path):
    (tmp_path / "branch.py").write_text(BRANCH)
    options = {"home": tmp_path / "home", "cwd": tmp_path}
    (result,) = results_of(
        canitrace("check", "branch.py", "--env", sys.executable, "--backend", "fx", "--json", **options)
    )
    command = [CANITRACE, "shrink", str(result["id"]), "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=variables(options["home"]), **pipes) as process:
        assert any("lines after" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        found = json.loads(process.communicate(timeout=300)[0])
    assert (process.returncode, found["confirmed"], found["shows_alone"]) == (0, True, True), found
    assert found["script"] in canitrace("repro", str(result["id"]), "--report", **options).stdout
    refused = canitrace("shrink", "99", **options)
    assert (refused.returncode, refused.stderr) == (2, "canitrace: There is no result 99.\n")
