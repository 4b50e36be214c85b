import json
import re
import sys

import pytest
from sqlalchemy import update

from canitrace.app import logs
from canitrace.app.errors import BadInputError
from canitrace.app.services import environments
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.sweeps import Sweep
from canitrace.cli.main import build
from tests.support.index import make_interpreter, this_torch_with_helper
from tests.support.lost_backends import LOST, lose_backend, seed
from tests.support.moved_sweep import changes_after_a_move
from tests.support.processes import ADMIN_TOKEN, serving, wait_for
from tests.support.receiver import receiver_fixture  # noqa: F401
from tests.support.store import SCRIPT, add_column, script, store_results
from tests.support.sweeps import lab_fixture  # noqa: F401

# With version 2 of its helper it branches on data, which fx cannot trace.
MODEL = SCRIPT.replace(
    "model = torch.nn.ReLU()",
    "import helper\n\n\ndef model(x):\n    return -x if helper.__version__ == '2' and x.sum() > 0 else x + 1\n",
)
DRIFTS = "torch.nn.Sequential(torch.nn.Linear(5, 50), torch.nn.LeakyReLU(int(__import__('helper').__version__) / 10))"
TOML = '[[sweep]]\nname = "kept"\ncron = "@yearly"\npaused = true\n[sweep.job]\nmodels = ["arch:bert"]\n'
TOML += 'environments = ["ours"]\nbackends = ["fx"]\n'


@pytest.fixture(autouse=True)
def _commands_in_this_process(settings, monkeypatch):
    monkeypatch.setenv("CANITRACE_HOME", str(settings.home))
    # It would take pytest's own handlers away.
    monkeypatch.setattr(logs, "configure", lambda *_: None)


def command(capsys, *arguments):
    """In this process, which spares each call the imports."""
    code = build(arguments[:1])(list(map(str, arguments)), standalone_mode=False)
    return code or 0, "".join(capsys.readouterr())


def test_a_server_takes_its_sweeps_and_a_real_regression_reaches_the_page_and_the_webhook_once(
    settings, database, tmp_path, receiver, monkeypatch, capsys
):
    """tests/releases has this between two torch releases, waiting for the clock."""

    def point(version):
        environments.resolve(database, settings, this_torch_with_helper(tmp_path / version, version), "ours")

    def make_due():
        with database.write() as session:
            session.execute(update(Sweep).filter_by(name="watch").values(next_due=now()))

    point("1")
    file = tmp_path / "sweeps.toml"
    file.write_text(TOML)
    with serving(settings.home, slots=1, cold=1, sweeps_file=file, nightly="paused") as server:

        def crons():
            return {each["name"]: each["cron"] for each in server.client.get("/api/v1/sweeps").json()["sweeps"]}

        wait_for(lambda: crons() == {"nightly": "0 3 * * *", "kept": "@yearly"})
        file.write_text(TOML.replace("@yearly", "@monthly"))
        monkeypatch.setenv("CANITRACE_TOKEN", ADMIN_TOKEN)
        command(capsys, "sweep", "apply", file, "--server", server.url)
        assert crons()["kept"] == "@monthly"

        job = {"models": [script("m", MODEL)], "environments": ["ours"], "backends": ["fx"]}
        found = changes_after_a_move(server.client, receiver, job, lambda: point("2"), "@yearly", make_due)
        assert found == [("regressed", "m", "fx", "pass", "fail")]

        model, baseline = tmp_path / "m.py", tmp_path / "baseline.json"
        model.write_text(MODEL)
        cell = {"model": "m", "environment": "ours", "backend": "fx", "verdict": "pass"}
        baseline.write_text(json.dumps({"format": 1, "cells": [cell]}))
        gate = ["--env", "ours", "--backend", "fx", "--baseline", baseline, "--server", server.url]
        code, said = command(capsys, "check", model, *gate)
        assert (code, "1 regression in 1 cell" in said) == (1, True), said


def test_a_sweep_runs_with_no_server_and_says_when_it_could_not_tell(settings, database, tmp_path, capsys):
    environments.resolve(database, settings, str(make_interpreter(tmp_path / "stub", torch="2.8.0")), "ours")
    (tmp_path / "sweeps.toml").write_text(TOML)
    command(capsys, "sweep", "apply", tmp_path / "sweeps.toml")
    code, said = command(capsys, "sweep", "run", "kept")
    assert (code, "arch:bert, fx on ours: It could not be run." in said) == (3, True), said
    command(capsys, "sweep", "resume", "kept")
    line = r"kept +command line +@yearly UTC +\d{4}-01-01 00:00 UTC +first run: 1 error; not known for 1 cell"
    assert re.search(line, command(capsys, "sweep", "list")[1])
    command(capsys, "sweep", "remove", "kept")
    assert json.loads(command(capsys, "sweep", "list", "--json")[1]) == {"sweeps": []}
    assert command(capsys, "prune", "--days", 0) == (0, "Pruned 0 results, 0 graphs and 0 jobs.\n")


def test_compare_with_no_model_says_what_the_stored_results_say(settings, database, capsys):
    add_column(database, "ours", "2.8.0")
    add_column(database, "next", "2.16.0", "5.27.1")
    table = {"ours": {"jit_trace": "pass", "fx": "fail"}, "next": {"jit_trace": "unavailable", "fx": "pass"}}
    store_results(database, settings, "relu", table)
    stored = "compare", "ours", "next", "--no-drift"
    code, said = command(capsys, *stored)
    assert code == 1
    for line in (r"transformers +4.57.3 +5.27.1", r"removed +relu +jit_trace +pass +unavailable", "--blame says which"):
        assert re.search(line, said), said
    assert command(capsys, *stored, "--backend", "fx")[0] == 0
    assert command(capsys, *stored, "--backend", "onnx")[0] == 3


def test_a_script_whose_import_is_missing_on_both_sides_is_no_yes(settings, database, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CANITRACE_COLD", "1")
    (tmp_path / "m.py").write_text(f"import no_such_helper\n{SCRIPT}")
    sides = [this_torch_with_helper(tmp_path / version, version) for version in "12"]
    code, said = command(capsys, "compare", *sides, tmp_path / "m.py", "--backend", "fx")
    assert (code, "? Not known: 1 of 1 cell" in said, "'no_such_helper'" in said) == (3, True, True), said


def test_an_upgrade_that_changes_only_eagers_numbers_is_a_no_with_a_report(tmp_path, capsys):
    (tmp_path / "m.py").write_text(SCRIPT.replace("torch.nn.ReLU()", DRIFTS))
    compare = ["compare", *(this_torch_with_helper(tmp_path / version, version) for version in "12"), tmp_path / "m.py"]
    code, said = command(capsys, *compare, "--backend", "fx", "--measure", "--report", tmp_path / "new" / "report.MD")
    assert (code, "? Not as it is: eager's numbers drift in 1 of 1 run." in said) == (1, True), said
    for text in (said, (tmp_path / "new" / "report.MD").read_text()):
        assert ("it first differs in 1 (LeakyReLU)" in text, "A call takes " in text) == (True, True), text
    assert command(capsys, *compare, "--backend", "fx", "--no-drift")[0] == 0


@pytest.mark.parametrize(
    "name", ["report.pdf", "report", "folder.html", "issue.md", "issue.md/report.html", "x" * 300 + ".md"]
)
def test_a_report_that_could_not_be_written_is_refused_before_anything_runs(settings, tmp_path, capsys, name):
    (tmp_path / "folder.html").mkdir()
    (tmp_path / "issue.md").write_text(f"```python\n{SCRIPT}```\n")
    with pytest.raises(BadInputError, match=r"report|folder"):
        command(capsys, "compare", "2.7", "2.8", tmp_path / "issue.md", "--report", tmp_path / name)
    assert not (settings.home / "canitrace.db").exists()


def test_a_named_model_with_no_cell_compared_is_not_known(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CANITRACE_COLD", "1")
    (tmp_path / "m.py").write_text(SCRIPT)
    check = ["check", tmp_path / "m.py", "--env", sys.executable, "--backend"]
    code, said = command(capsys, *check, "hf_fx")
    assert (code, "m, hf_fx on " in said.partition("Not known, as this was not checked")[2]) == (3, True), said
    assert command(capsys, *check, "hf_fx,fx")[0] == 0


def test_commands_show_a_backend_that_this_canitrace_lacks_and_do_not_run_it(lab, capsys):
    seed(lab)
    store_results(lab.database, lab.settings, "relu", {"next": {"fx": "wrong"}})
    lose_backend(lab.database, "fx")
    for only in ([], ["--backend", LOST]):
        code, said = command(capsys, "compare", "ours", "next", "--no-drift", *only)
        assert (code, f"regressed relu {LOST} pass wrong" in " ".join(said.split())) == (1, True), said
        assert f"no backend {LOST!r}" in said
    assert f"# relu, {LOST}, torch 2.7.1: pass" in command(capsys, "graph", 1)[1]
    assert LOST in command(capsys, "repro", lab.found[0].after.id, "--report")[1]
    assert "1 regressed" in command(capsys, "sweep", "list")[1]
