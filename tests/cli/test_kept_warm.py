"""The warm probe that one command leaves to the next. Each test starts from the one that it finds."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.index import site_packages, this_torch_with_helper
from tests.support.processes import CANITRACE, canitrace, keepers_of, results_of, still_running, variables, wait_for

MODEL = """
import torch

def model(x):
    return x.relu()

def inputs():
    return (torch.randn(3),), {}
"""
LITTERS = """
import os, subprocess, tempfile, torch
torch.litter = os.environ["LITTER"] = "left"
open(os.path.join(tempfile.gettempdir(), "litter"), "w").close()
subprocess.Popen(["sleep", "600"], start_new_session=True)
"""
LOOKS_FOR_LITTER = """
import os, tempfile, torch
found = [hasattr(torch, "litter"), "LITTER" in os.environ, "litter" in os.listdir(tempfile.gettempdir())]
raise ValueError(f"found {found}")
"""
SLEEPS = """
import subprocess, time
subprocess.Popen(["sleep", "600"], start_new_session=True)
time.sleep(600)
"""


class Desk:
    def __init__(self, folder):
        self.home, self.project = folder / "home", folder / "project"
        self.project.mkdir()
        self.python = this_torch_with_helper(folder / "venv", "1.0")
        # Loaded before the fork, and where no record of what is installed shows an edit.
        self.library = site_packages(folder / "venv") / "sitecustomize" / "__init__.py"
        self.library.parent.mkdir()
        self.library.write_text("WORD = 'old'\n")

    def arguments(self, script, name="net.py"):
        (self.project / name).write_text(script + MODEL)
        return ["check", name, "--env", self.python, "--backend", "export", "--fresh", "--json"]

    def check(self, script="", **settings):
        """That it returns shows that nothing holds its output open."""
        settings = {"keep_warm_seconds": 600, **settings}
        (result,) = results_of(canitrace(*self.arguments(script), home=self.home, cwd=self.project, **settings))
        return result

    def keeper(self):
        if not keepers_of(self.home):
            self.check()
        (keeper,) = keepers_of(self.home)
        return keeper

    def start_sleeping(self):
        """Gives the command, and all the processes of the kept probe, once its cell runs."""
        keeper = self.keeper()
        command = subprocess.Popen(
            [CANITRACE, *self.arguments(SLEEPS, "sleeps.py")],
            env=variables(self.home, keep_warm_seconds=600),
            cwd=self.project,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_for(lambda: any(each.name() == "sleep" for each in keeper.children(recursive=True)), what="the cell")
        return command, [keeper, *keeper.children(recursive=True)]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("kept"))
    # Under a background job of a shell, the commands would ignore Ctrl-C.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield desk
    signal.signal(signal.SIGINT, usual)
    for keeper in keepers_of(desk.home):
        keeper.kill()


def test_the_next_command_uses_the_same_probe_and_finds_nothing_of_the_last(desk):
    assert desk.check(LITTERS)["verdict"] == "pass"
    keeper = desk.keeper()
    family = keeper.children(recursive=True)
    assert "sleep" not in [each.name() for each in family]

    assert "found [False, False, False]" in desk.check(LOOKS_FOR_LITTER)["summary"]
    assert desk.keeper() == keeper
    assert keeper.children(recursive=True) == family


def test_it_holds_nothing_of_the_command(desk):
    keeper = desk.keeper()
    (scratch,) = (desk.home / "scratch").iterdir()
    held = {str(link.readlink()) for link in Path(f"/proc/{keeper.pid}/fd").iterdir()}
    assert {each for each in held if each.startswith("/")} == {os.devnull, str(scratch), str(desk.home / "warm")}
    assert keeper.cwd() == "/"
    assert not [name for name in keeper.environ() if name.startswith("CANITRACE")]
    assert (desk.home / "warm").stat().st_mode & 0o777 == 0o700


def test_the_limits_are_those_of_the_present_command(desk):
    keeper = desk.keeper()
    result = desk.check("import time\nblock = b'x' * (900 << 20)\ntime.sleep(600)\n", memory_limit_mb=800)
    assert "memory" in result["summary"]
    assert desk.keeper() == keeper
    family = keeper.children(recursive=True)
    result = desk.check(SLEEPS, timeout_seconds=2)
    assert result["verdict"] == "broken" and "2 s" in result["summary"]
    assert desk.keeper() == keeper and keeper.children(recursive=True) == family


def test_the_python_api_takes_it_and_gives_it_back(desk):
    keeper = desk.keeper()
    desk.arguments("")
    program = f"""
import canitrace, os
assert canitrace.check("net.py", envs={desk.python!r}, backends="export", fresh=True).ok
assert os.listdir({str(desk.home / "warm")!r}) == []
"""
    settings = variables(desk.home, keep_warm_seconds=600)
    subprocess.run([sys.executable, "-c", program], env=settings, cwd=desk.project, check=True)
    assert desk.keeper() == keeper


def test_an_edit_to_a_loaded_library_is_seen(desk):
    old = desk.keeper()
    desk.library.write_text("WORD = 'new'\n")
    assert "it is new" in desk.check("from sitecustomize import WORD\nraise ValueError(f'it is {WORD}')\n")["summary"]
    assert desk.keeper() != old


def test_two_commands_run_at_once_and_killing_one_ends_its_cell(desk):
    command, family = desk.start_sleeping()
    try:
        assert desk.check()["verdict"] == "pass"
        assert still_running(family) == family
    finally:
        command.kill()
        command.wait()
    wait_for(lambda: not still_running(family), 30, "the cell's end")
    assert desk.keeper() not in family


def test_ctrl_c_ends_the_cell_and_keeps_nothing(desk):
    command, family = desk.start_sleeping()
    command.send_signal(signal.SIGINT)
    assert command.wait(60) == 130
    wait_for(lambda: not still_running(family), 30, "the cell's end")
    assert list((desk.home / "warm").iterdir()) == []
