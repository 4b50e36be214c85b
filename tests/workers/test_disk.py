"""A home on a small disk, which only a sandbox of the test's own sees."""

import json
import subprocess
import sys

import pytest

from tests.support.processes import ROOT, variables
from tests.support.store import SCRIPT

SAVES = f"import torch\ntorch.save(torch.zeros(1_000_000), 'init.pt')\n{SCRIPT}"
# Its error names no disk, and is of no kind that the probe knows.
SAVES_QUIETLY = f"import os\nassert os.write(os.open('a', os.O_CREAT | os.O_WRONLY), bytes(4**11)) == 4**11\n{SCRIPT}"
FILLS = f"import torch\nfor step in range(100):\n    torch.save(torch.zeros(250_000), f'step{{step}}.pt')\n{SCRIPT}"
SERVES = """
import json, pathlib, shutil, sys
from tests.support.processes import serving

disk, steps = pathlib.Path(sys.argv[1]), json.loads(sys.argv[2])
with serving(disk / "home", slots=1) as server:
    for source, free in steps:
        (disk / "filler").unlink(missing_ok=True)
        if free:
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - free))
        job = {"models": [{"name": "model", "script": source}], "environments": [sys.executable], "backends": ["fx"]}
        (result,) = server.finished_results(server.submit(**job), 200)
        left = sum(file.stat().st_size for file in (disk / "home/scratch").rglob("*.pt"))
        print(json.dumps([result["verdict"], result["fault"], result["reused"], left, result["summary"]]))
"""

CHECKS = """
import json, pathlib, sys
from tests.support.processes import canitrace, keepers_of, results_of

disk, sources = pathlib.Path(sys.argv[1]), json.loads(sys.argv[2])
try:
    for source in sources:
        (disk / "net.py").write_text(source)
        arguments = ["check", disk / "net.py", "--env", "here", "--backend", "fx", "--fresh", "--json"]
        (result,) = results_of(canitrace(*arguments, home=disk / "home", sandbox="off", keep_warm_seconds=600))
        left = sum(file.stat().st_size for file in (disk / "home/scratch").rglob("*.pt"))
        print(json.dumps([result["verdict"], result["summary"], left, [it.pid for it in keepers_of(disk / "home")]]))
finally:
    for keeper in keepers_of(disk / "home"):
        keeper.kill()
"""


def on_a_small_disk(disk, program, steps):
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent", "--size", "60000000", "--tmpfs", disk]
    command = [*small_disk, sys.executable, "-c", program, disk, json.dumps(steps)]
    finished = subprocess.run(command, cwd=ROOT, env=variables(disk, sandbox="off"), capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return [json.loads(line) for line in finished.stdout.splitlines()]


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """One server takes each script in turn, with that many bytes free."""
    steps = [(FILLS, 0), (SCRIPT, 0), (SAVES, 3_000_000), (SAVES, 0), (SAVES_QUIETLY, 3_000_000), (SAVES_QUIETLY, 0)]
    return on_a_small_disk(tmp_path_factory.mktemp("disk"), SERVES, steps)


def test_a_cell_that_fills_the_disk_is_stopped_and_the_server_works_on(answers):
    filling, after = answers[:2]
    assert (filling[:4], "disk is full" in filling[4]) == (["error", "machine", False, 0], True)
    assert after[0] == "pass"


@pytest.mark.parametrize("first", [2, 4])
def test_a_write_that_finds_no_room_is_the_machines_fault_and_is_run_again_once_there_is(answers, first):
    short, roomy = answers[first : first + 2]
    assert (short[:2], "disk is full" in short[4]) == (["error", "machine"], True)
    assert roomy[:3] == ["pass", None, False]


def test_a_process_that_an_earlier_command_left_warm_is_held_to_the_disk_too(tmp_path):
    before, filling, after = on_a_small_disk(tmp_path, CHECKS, [SCRIPT, FILLS, SCRIPT])
    assert (filling[0], "disk is full" in filling[1], filling[2]) == ("error", True, 0)
    assert before[0] == after[0] == "pass"
    assert len(before[3]) == 1 and before[3] == filling[3] == after[3]
