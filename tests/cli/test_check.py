import json
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.processes import (
    ADMIN_TOKEN,
    CANITRACE,
    EXAMPLES,
    canitrace,
    results_of,
    serving,
    still_running,
    variables,
    wait_for,
)
from tests.support.store import SCRIPT

HERE = ["--env", sys.executable]


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "relu.py").write_text(SCRIPT)
    return folder


def test_a_notebook_and_an_issue_are_run_as_written_on_a_server(tmp_path):
    code = "import torch\ntorch.compile(torch.sin, backend='eager')(torch.ones(2))"
    (tmp_path / "bug.md").write_text(f"Run:\n```\n{code}\n```\nand then\n```python\ncompiled(x, ...\n```\n")
    files = [EXAMPLES / "hook_after_training.ipynb", tmp_path / "bug.md"]
    with serving(tmp_path / "server", slots=1) as server:
        arguments = [*files, *HERE, "--max-calls", "6", "--server", server.url, "--json"]
        trained, bug = results_of(canitrace("check", *arguments, home=tmp_path / "mine", token=ADMIN_TOKEN))
    assert (trained["backend"], trained["verdict"]) == ("as_written", "fragile")
    assert trained["captures"][0]["differs_at"]["place"] == "hook_after_training.ipynb, cell 6, line 3"
    assert "(cell 6, line 3)" in trained["summary"]
    assert (bug["verdict"], bug["captures"][0]["verdict"]) == ("unverified", "pass")
    assert bug["captures"][0]["location"]["place"] == "bug.md:4" and "line 8" in bug["summary"]


def test_a_project_runs_and_a_repeat_answers_from_stored_results(project, tmp_path):
    (project / "app").mkdir()
    (project / "app" / "__init__.py").write_text("from probe import FACTOR\n")
    (project / "probe.py").write_text("import json\nFACTOR = json.load(open('factor.json'))\n")
    (project / "factor.json").write_text("3")
    text = f"# coding: latin-1\nfrom app import FACTOR\nassert (FACTOR, ord('é')) == (3, 233)\n{SCRIPT}"
    (project / "saved [v2].py").write_bytes(text.replace("\n", "\r\n").encode("latin-1"))
    shutil.copy(EXAMPLES / "tensor_hasattr_custom.py", project)
    arguments = ["check", "saved [v2].py", "tensor_hasattr_custom.py", *HERE, "--backend", "export"]
    arguments += ["--include", "factor.json"]
    options = {"home": tmp_path / "home", "cwd": project, "slots": 1}

    first = canitrace(*arguments, "--json", **options)
    found = [(result["model"], result["verdict"], result["reused"]) for result in results_of(first)]
    assert found == [("saved [v2]", "pass", False), ("tensor_hasattr_custom", "wrong", False)]
    assert (first.returncode, set(json.loads(first.stdout))) == (1, {"job", "results"})

    second = canitrace(*arguments, **options)
    assert second.returncode == 1
    assert ["saved", "[v2]", "export", "pass"] in [line.split() for line in second.stdout.splitlines()]
    assert "2 from stored results" in second.stdout

    operators = canitrace("graph", results_of(first)[0]["id"], "--format", "csv", **options).stdout
    assert "aten.relu.default,[5],float32" in operators
    assert canitrace("model", "remove", "saved [v2]", **options).returncode == 0
    assert canitrace("model", "list", **options).stdout == "tensor_hasattr_custom\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["syntax.py"], "line 2: SyntaxError"),
        (["relu.py", "--backend", "inductr"], "Did you mean 'inductor'?"),
        (["missing.py"], "There is no file missing.py"),
        (["."], "holds no config.json"),
    ],
)
def test_a_bad_call_exits_with_2_and_names_the_cause(project, tmp_path, arguments, words):
    (project / "syntax.py").write_text("import torch\nmodel = = 1\n")
    finished = canitrace("check", *arguments, *HERE, "--json", home=tmp_path / "home", cwd=project)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert words in finished.stderr
    assert "Traceback" not in finished.stderr


def test_a_device_that_is_not_here_exits_with_3(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    finished = canitrace("check", project / "relu.py", *HERE, "--device", "cuda", home=tmp_path / "home")
    assert (finished.returncode, "no CUDA GPU" in finished.stderr) == (3, True)


@pytest.mark.parametrize(
    ("how", "sandbox"), [(signal.SIGINT, "require"), (signal.SIGKILL, "require"), (signal.SIGKILL, "off")]
)
def test_an_interrupted_job_leaves_no_process_and_the_next_start_finishes_it(project, tmp_path, how, sandbox):
    (project / "slow.py").write_text(
        "import os, subprocess\n"
        "if 'SLEPT' not in os.environ:\n"
        "    os.environ['SLEPT'] = '1'\n"
        "    subprocess.run(['sleep', '600'], start_new_session=True)\n" + SCRIPT
    )
    home, settings = tmp_path / "home", {"sandbox": sandbox, "cold": 1, "lease_seconds": 3000}
    arguments = ["check", str(project / "slow.py"), *HERE, "--backend", "fx", "--json"]
    # A shell leaves SIGINT ignored in what it starts in the background, as it may have started these tests.
    process = subprocess.Popen(
        [CANITRACE, *arguments],
        env=variables(home, **settings),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        family = wait_for(lambda: family_once_asleep(process.pid), what="the cell to start")
        process.send_signal(how)
        assert process.wait(120) == (130 if how == signal.SIGINT else -9)
    finally:
        process.kill()
    wait_for(lambda: not still_running(family), 60, "its processes to end")

    if sandbox == "off":
        with serving(home, **settings) as server:
            wake_the_script(server.process.pid)
            results = server.finished_results(1)
    else:
        with subprocess.Popen(
            [CANITRACE, *arguments], env=variables(home, **settings), stdout=subprocess.PIPE
        ) as again:
            wake_the_script(again.pid)
            report = json.loads(again.communicate(timeout=300)[0])
        assert (again.returncode, report["job"]) == (0, 1)
        results = report["results"]
    assert [result["verdict"] for result in results] == ["pass"]
    assert list((home / "scratch").iterdir()) == []


def wake_the_script(pid):
    """A sandboxed script can see no file that the test writes, so its sleep is ended from here."""
    family = wait_for(lambda: family_once_asleep(pid), what="the cell to start again")
    next(member for member in family if member.name() == "sleep").kill()


def family_once_asleep(pid):
    try:
        family = psutil.Process(pid).children(recursive=True)
        return family if any(member.name() == "sleep" for member in family) else None
    except psutil.NoSuchProcess:
        return None


def test_a_disk_that_fills_during_a_job_is_named_and_the_same_command_then_finishes_it(project):
    """The home is on a small disk that only this shell sees. It is filled once the cell has begun."""
    (project / "slow.py").write_text(
        f"import pathlib, time\nhere = pathlib.Path({str(project)!r})\n(here / 'begun').touch()\n"
        f"while not (here / 'filled').exists(): time.sleep(0.05)\n{SCRIPT}"
    )
    steps = """
        "$@" 2>first.err & check=$!
        until [ -e begun ]; do sleep 0.05; done
        cat /dev/zero >disk/filler; touch filled
        wait $check; echo $? >first.status
        rm disk/filler
        "$@"
    """
    (disk := project / "disk").mkdir()
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent", "--size", "20000000", "--tmpfs", disk]
    command = [*small_disk, "sh", "-c", steps, "-", CANITRACE, "check", "slow.py", *HERE, "--backend", "fx", "--json"]
    settings = variables(disk, cold=1, sandbox="off")
    finished = subprocess.run(command, cwd=project, env=settings, capture_output=True, text=True, timeout=600)
    assert (project / "first.status").read_text() == "3\n"
    assert "disk is full. Make some room." in (project / "first.err").read_text()
    assert (json.loads(finished.stdout)["job"], results_of(finished)[0]["verdict"]) == (1, "pass")


def test_a_mistyped_architecture_is_a_bad_call_and_leaves_no_row(tmp_path):
    spec = "torch==2.8.0,transformers==4.57.3"
    (tmp_path / "sweeps.toml").write_text(
        f'[[sweep]]\nname = "s"\ncron = "@daily"\njob = {{models = ["arch:qwen33"], environments = ["{spec}"]}}'
    )
    for command in (["check", "arch:qwen33", "--env", spec], ["sweep", "apply", tmp_path / "sweeps.toml"]):
        finished = canitrace(*command, home=tmp_path)
        assert (finished.returncode, "Did you mean 'qwen3'?" in finished.stderr) == (2, True), finished.stderr
    assert "qwen33" not in canitrace("model", "list", home=tmp_path).stdout
