"""Runs the commands of the README and the guides, and holds them to the output that is shown.

The pages use torch 2.8, for which the tests' own torch stands in here. A page that also names another release is run
again, just as it is written, under the `releases` marker.
"""

import os
import re
import shlex
import shutil
import sys
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.manual import GUIDES, Step, blocks_of, first_missing, follow, steps_of
from tests.support.processes import CANITRACE, ROOT, canitrace, keepers_of, serving, variables, wait_for
from tests.support.releases import ENVIRONMENTS, needs

PAGES = {path.stem: path for path in (ROOT / "README.md", *GUIDES)}
# How each command that cannot be run here starts, and why. A workflow file is saved, but only GitHub could run it.
NOT_RUN = {
    "cp .env.example": "CI has no Docker. tests/support/compose.py gives this file to the real Compose client.",
    "docker compose up": "CI has no Docker. A `canitrace serve` stands in for the service.",
    "docker compose exec gpu-worker": "CI has no GPU. `make test-gpu` runs the doctor on one.",
}
# The first would download a torch, and the second needs Docker.
STAND_INS = {"uv run ": f"{shlex.quote(sys.executable)} ", "docker compose exec -T web ": ""}
SERVER = "http://127.0.0.1:8000"


def releases_in(step):
    named = re.findall(r" (2\.\d+)\b", step.command) if step.command.startswith("canitrace") else []
    return {{"2.7": "2.7.1", "2.8": "2.8.0", "2.16": "2.16.0"}[series] for series in named}


def runnable(name):
    return [step for step in steps_of(PAGES[name].read_text()) if not step.command.startswith(tuple(NOT_RUN))]


def replaced(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def type_in(steps, tmp_path, **settings):
    home, folder, stand_ins = tmp_path / "home", tmp_path / "work", dict(STAND_INS)
    folder.mkdir()
    path = f"{Path(CANITRACE).parent}{os.pathsep}{os.environ['PATH']}"
    with ExitStack() as stack:
        if any(SERVER in step.command for step in steps):
            stand_ins[SERVER] = stack.enter_context(serving(home, slots=1, **settings)).url
        steps = [
            Step(replaced(step.command, stand_ins), [replaced(line, stand_ins) for line in step.shown])
            for step in steps
        ]
        # As for a user, each command takes over the warm process of the last. It ends with its folder.
        stack.callback(wait_for, lambda: not keepers_of(home), what="the warm process to end")
        stack.callback(shutil.rmtree, home / "warm", ignore_errors=True)
        follow(steps, folder, {**variables(home, slots=1, keep_warm_seconds=60, **settings), "PATH": path})


ON_ONE = {name: [step for step in runnable(name) if releases_in(step) <= {"2.8.0"}] for name in PAGES}
RELEASES = {name: sorted(set().union(*map(releases_in, runnable(name)))) for name in PAGES}


@pytest.mark.parametrize("name", [name for name, steps in ON_ONE.items() if any(step.shown for step in steps)])
def test_a_guide_gives_what_it_shows(name, tmp_path):
    added = canitrace("env", "add", sys.executable, "--name", "ours", home=tmp_path / "home")
    assert added.returncode == 0, added.stderr
    column = {"--env 2.8": "--env ours", '["2.8"]': '["ours"]'}
    versions = {"2.8.0": "...", "4.57.3": version("transformers"), "[2.8]": "[ours]"}
    steps = [
        Step(replaced(step.command, column), [replaced(line, versions) for line in step.shown]) for step in ON_ONE[name]
    ]
    type_in(steps, tmp_path)


@pytest.mark.releases
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs(*releases)) for name, releases in RELEASES.items() if releases[1:]]
)
def test_a_guide_on_two_releases_gives_what_it_shows(name, tmp_path):
    type_in(runnable(name), tmp_path, environments_dir=ENVIRONMENTS)


def test_no_command_of_a_guide_is_left_out_unnoticed():
    others = [block.content for path in GUIDES for block in blocks_of(path.read_text()) if block.info != "console"]
    titled = [block.content for path in GUIDES for block in blocks_of(path.read_text()) if "title=" in block.info]
    assert others == titled
    commands = [step.command for path in GUIDES for step in steps_of(path.read_text())]
    assert [start for start in NOT_RUN if not any(command.startswith(start) for command in commands)] == []
    assert [name for name in PAGES if not any(step.shown for step in ON_ONE[name]) and not RELEASES[name][1:]] == []


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        (["net  fx   wrong", "output is 3.9999933 at ..."], None),
        (["net  fx   pass"], "net  fx   pass"),
        (["net  fx"], "net  fx"),
        (["output is 4.1159639 at [1]"], "output is 4.1159639 at [1]"),
        (["output is ...", "net fx wrong"], "net fx wrong"),
    ],
)
def test_shown_lines_must_be_there_whole_and_in_order(shown, missing):
    assert first_missing(shown, "0/1 cells\nnet fx wrong\n    output is 3.999994 at [1]\n") == missing
