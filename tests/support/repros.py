"""Makes a cell's repro script, and runs it with nothing beside it in a fork of the bench's warm probe."""

import json
import os
import re
import subprocess
import textwrap
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from canitrace.app.rules.causes import generalise
from canitrace.app.rules.diagnosis import repros
from canitrace.app.rules.diagnosis.sameness import is_silent, repro_shows
from canitrace.app.services.diagnoses.repros import write
from canitrace.probe.contract import Device, Experiment, ModelKind, ModelSource, Scenario
from canitrace.workers.probing.batch import BatchPlan, Variation
from canitrace.workers.probing.limits import Limits
from canitrace.workers.probing.runner import CellRunner

_DESCRIBE = (
    "import importlib.metadata as m, json, platform;"
    "print(json.dumps([platform.python_version(), {d.name: d.version for d in m.distributions()}]))"
)


@cache
def _environment(python):
    return json.loads(subprocess.run([python, "-c", _DESCRIBE], capture_output=True, check=True).stdout)


def subject_of(bench, model, files=None):
    """`model` and `files` are as `CellBench.run` takes them."""
    files = {name: _as_bytes(content) for name, content in (files or {}).items()}
    if not isinstance(model, ModelSource):
        entry = model.name if isinstance(model, Path) else "script.py"
        files[entry] = _as_bytes(model)
        model = ModelSource(ModelKind.SCRIPT, entry=entry)
    return repros.Subject(model, files, *_environment(bench.python))


def _as_bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return content if isinstance(content, bytes) else textwrap.dedent(content).encode()


def repro_of(bench, model, outcome, files=None):
    assert outcome.repro, outcome.summary
    return write(subject_of(bench, model, files), "a test", outcome)


@contextmanager
def runner_on(bench, source, files, backends=(), seconds=600):
    # So that the one warm probe is free.
    bench.end_batch()
    plan = BatchPlan(source, files, list(backends), Device.CPU, Limits(seconds, 6000 << 20))
    with closing(CellRunner(bench.pool, bench.spec, plan, False, lambda: False)) as runner:
        yield runner


def run_repros(bench, scripts, backends=(), hub_id=None):
    """Scripts of one model share a batch, which imports its libraries once. Gives how each ended."""
    source = ModelSource(ModelKind.SCRIPT, entry="repro.py", hub_id=hub_id)
    imports = "\n".join(re.findall(r"^(?:import|from) [\w., ]+$", scripts[0], re.MULTILINE))
    with runner_on(bench, source, {"repro.py": imports.encode()}, backends) as runner:
        variations = (Variation(Experiment(script="repro.py"), None, {"repro.py": text.encode()}) for text in scripts)
        return [runner.vary("fx", Scenario.DEFAULT, variation) for variation in variations]


def disagreement(outcome, run):
    """How a repro's run fails to show the outcome that it was written for, or None."""
    if repro_shows(outcome, run.outcome, run.log):
        return None
    return f"the cell is {outcome.verdict} ({outcome.summary}); its repro: {run.outcome.summary}\n{run.log[-3000:]}"


def assert_reproduces(bench, script, outcome, folder):
    """Runs it as a user does, with plain Python in an empty folder. Gives the finished process."""
    (folder / "repro.py").write_text(script, encoding="utf-8")
    (folder / "tmp").mkdir()
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder / "tmp"), "TMPDIR": str(folder / "tmp")}
    ran = subprocess.run([bench.python, "repro.py"], cwd=folder, env=variables, capture_output=True, text=True)
    told, error = f"{outcome.summary}\n{script}\n{ran.stderr}", outcome.error
    if outcome.symptom is None:
        assert (ran.returncode, ran.stdout.endswith("No fault.\n")) == (0, True), told
    elif outcome.verdict == "crash":
        assert ran.returncode < 0, told
    elif is_silent(outcome):
        assert (ran.returncode, "in assert_same" in ran.stderr) == (1, True), told
    else:
        assert ran.returncode == 1, told
        if error.type not in ("ScriptError", "SystemExit", "ProcessExited", "SyntaxError"):
            first_line = generalise(error.message.partition("\n")[0])
            assert error.type in ran.stderr, told
            assert any(first_line in generalise(line) for line in ran.stderr.splitlines()), told
    return ran
