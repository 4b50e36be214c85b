import os
import subprocess
import sys

import pytest

from canitrace.app.rules.outside import with_advice
from canitrace.app.services.tokens import Actor
from canitrace.app.store.tables.tokens import Role
from canitrace.probe.contract import Fault, Scenario, Verdict
from canitrace.workers.probing import landlock_script, stand_ins
from canitrace.workers.probing.launching import ProbeSpec
from canitrace.workers.probing.scratch import Scratch
from tests.support.projects import FORM, LARGE, draft_for, outcome_for, runner_for, state_of, write

PYPROJECT = """[project]
name = "my-shop"
version = "1.2"
[tool.setuptools.package-dir]
"" = "src"
renamed = "lib/core"
"""
READS = "import torch\nassert open('weights/best.pt').read(2) == '77'\nmodel = torch.nn.ReLU()\n" + FORM
SUBMITTER = Actor(1, "ada", Role.SUBMITTER)


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "my shop", {"pyproject.toml": PYPROJECT, ".gitignore": "*.pt\n*.log\noutputs/"})


def test_packages_of_any_name_are_imported_and_a_line_is_named_from_the_root(bench, root):
    files = {f"{name}/__init__.py": "N = 1" for name in ("src/app", "src/probe", "cli", "tests", "src/tqdm", "src/net")}
    files["lib/core/__init__.py"] = "from importlib.metadata import version\nassert version('my-shop') == '1.2'"
    files["lib/core/gate.py"] = "def model(x):\n    return x if x.sum() > 0 else -x\n"
    files["checks/net.py"] = (
        "import pathlib, torch, app, probe, cli, tests, tqdm, net\nfrom renamed.gate import model\n"
        "assert app.N + probe.N + cli.N + tests.N + tqdm.N + net.N == 6\n"
        "assert open('small.pt').read() == (pathlib.Path(__file__).parents[1] / 'small.pt').read_text() == 'ignored'\n"
        f"open('outputs/new.txt', 'w').close()\n{FORM}"
    )
    before = state_of(write(root, {**files, "small.pt": "ignored", "outputs/.keep": ""}))
    outcome = outcome_for(bench, draft_for(root / "checks/net.py"))
    assert outcome.verdict is Verdict.FAIL, outcome.summary
    assert (outcome.error.location.file, outcome.error.location.line) == ("lib/core/gate.py", 2)
    assert state_of(root) == before


def test_a_script_as_written_runs_and_lends_its_model_and_saves_over_a_copy(bench, root):
    script = (
        "import torch, helper\nfrom mine import Net\nassert open('../last.pt').read() == 'old'\n"
        "torch.fx.symbolic_trace(Net())(torch.ones(2))\n"
    )
    files = {"src/mine.py": "from torch.nn import ReLU as Net", "checks/helper.py": "", "last.pt": "old"}
    write(
        root, {**files, "checks/lends.py": script, "checks/saves.py": f"{script}open('../last.pt', 'w').write('new')"}
    )
    for name, backend in (("saves", "as_written"), ("lends", "fx")):
        outcome = outcome_for(bench, draft_for(root / f"checks/{name}.py"), backend)
        assert outcome.verdict is Verdict.PASS, outcome.summary
    assert (root / "last.pt").read_text() == "old"


def test_a_file_that_was_not_sent_gives_no_verdict_if_it_is_read_however_carefully(bench, root):
    careful = "import os, torch\nif os.path.isfile('weights/best.pt'):\n    open('weights/best.pt').read()\n"
    saves = "import torch\ntorch.save(1, 'weights/best.pt')\ntorch.load('weights/best.pt')\n"
    scripts = {"careful": careful, "saves": saves, "globs": "import glob, torch\nglob.glob('runs/*')[0], 'weights'\n"}
    write(root, {f"{name}.py": f"{text}model = torch.nn.ReLU(){FORM}" for name, text in scripts.items()})
    write(root, {"weights/best.pt": LARGE, "runs/acme.pt": LARGE})
    careful, saves, globs = (draft_for(root / f"{name}.py", SUBMITTER) for name in scripts)
    outcome = outcome_for(bench, careful)
    assert (outcome.verdict, outcome.fault) == (Verdict.ERROR, Fault.MACHINE)
    assert outcome.summary.endswith("was not sent. Send it with --include weights/best.pt")
    assert outcome_for(bench, saves).verdict is Verdict.PASS
    assert "--include PATH" in with_advice(outcome_for(bench, globs), globs.outside, True).summary


def test_a_file_that_has_changed_stops_only_the_cell_that_reads_it(bench, root):
    write(root, {"net.py": READS, "weights/best.pt": "77", "train.log": "1"})
    draft = draft_for(root / "net.py")
    write(root, {"train.log": "12"})
    assert outcome_for(bench, draft).verdict is Verdict.PASS
    (root / "weights/best.pt").unlink()
    outcome = outcome_for(bench, draft)
    assert outcome.verdict is Verdict.ERROR and "weights/best.pt, which has changed or gone" in outcome.summary


def test_a_large_file_is_read_in_place_and_never_written(bench, root):
    script = (
        "with open('weights/best.pt', 'r+') as file:\n    assert file.read(2) == '77'\n    file.write('8')\n"
        "raise KeyError('the end')\nmodel = print\ninputs = lambda: ((), {})"
    )
    before = state_of(write(root, {"saves.py": script, "net.py": READS, "weights/best.pt": LARGE}))
    draft = draft_for(root / "net.py")
    with runner_for(bench, draft, ["fx"], cold=True) as runner:
        assert runner.run("fx", Scenario.DEFAULT).outcome.verdict is Verdict.PASS
        assert [file.path for file in runner._plan.outside.to_show] == [str(root / "weights/best.pt")]
    assert "the end" in outcome_for(bench, draft_for(root / "saves.py"), cold=True).summary
    assert state_of(root) == before


def test_where_nothing_can_protect_a_large_file_a_cell_that_reads_it_gets_a_copy(bench, root, monkeypatch):
    monkeypatch.setattr(ProbeSpec, "can_protect_files", False)
    script = READS.replace("read(2) == '77'", "read(2) == '77' and not __import__('os').path.islink('weights/best.pt')")
    write(root, {"net.py": script, "weights/best.pt": LARGE})
    assert outcome_for(bench, draft_for(root / "net.py")).verdict is Verdict.PASS


def test_with_no_sandbox_landlock_keeps_a_folder_from_every_change(root, tmp_path):
    if not landlock_script.is_available():
        pytest.skip("This kernel has no Landlock of Linux 6.2 or later.")
    before = state_of(write(root, {"weights/best.pt": "77"}))
    scratch, beside = write(tmp_path / "scratch", {"a": ""}), write(tmp_path / "beside", {"a": ""})
    (scratch / "link").symlink_to(root / "weights/best.pt")
    shell = (
        'echo 1 > link; truncate -s 0 link; cd "$1"; rm best.pt; mv best.pt a; echo 1 > new; cat best.pt > "$2/copy"'
    )
    command = [
        landlock_script.__file__,
        scratch,
        root / "weights",
        "--",
        "/bin/sh",
        "-c",
        shell,
        "-",
        root / "weights",
        beside,
    ]
    subprocess.run([sys.executable, "-I", "-S", *command], cwd=scratch, capture_output=True)
    assert (state_of(root), (beside / "copy").read_text()) == (before, "77")


@pytest.mark.parametrize("has_inotify", [True, False])
def test_a_stand_in_tells_a_read_from_a_look_and_a_write(tmp_path, monkeypatch, has_inotify):
    monkeypatch.setattr(stand_ins, "HAS_INOTIFY", has_inotify)
    scratch = Scratch(tmp_path)
    if not has_inotify and os.statvfs(tmp_path).f_flag & os.ST_NOATIME:
        pytest.skip("This disk keeps no times of access, as those of macOS do.")
    files = stand_ins.StandIns(scratch, scratch.path, ["read", "seen", "saved"])
    (scratch.path / "model/saved").write_text("mine")
    assert (scratch.path / "model/seen").is_file()
    assert [bool((scratch.path / "model" / name).read_text()) for name in ("read", "saved")] == [True, True]
    assert files.read() == {"read"}
    files.close()
    scratch.remove()
