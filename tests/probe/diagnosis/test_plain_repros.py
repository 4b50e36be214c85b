"""The text that a user gets, run with plain Python in an empty folder, ends as its cell did."""

import pytest

from canitrace.probe.contract import ModelKind, ModelSource
from tests.support.cases import CASES
from tests.support.processes import EXAMPLES
from tests.support.repros import assert_reproduces, repro_of

# tests/releases has every measured backend, and the cases that need transformers, which is slow to import.
SCRIPTS = [
    path for path in [*CASES.glob("*.py"), *CASES.glob("accidents/*.py")] if "transformers" not in path.read_text()
]
SCRIPTS = sorted([*SCRIPTS, *(path for path in EXAMPLES.glob("*.py") if "def inputs" in path.read_text())])
BESIDE = {"changes_folder": {"settings.json": CASES / "accidents" / "settings.json"}}
INPUTS = "def inputs():\n    return (torch.ones(3),), {}\n"
BRANCHES = f"import torch\ndef model(x):\n    return x * 2 if x.sum() > 0 else x\n{INPUTS}"
DOUBLES = f"import torch\ndef model(x):\n    return x * 2\n{INPUTS}"

ANY_TEXT = (
    "\ufeff# -*- coding: utf-8 -*-\n"
    '# /// script\n# dependencies = ["numpy"]\n# ///\n'
    "from __future__ import annotations\n\f\n"
    "A = '''a\\\nb\n   \n''' + \"\"\"\\N{DEGREE SIGN}é\"\"\" + r'\\d'\n"
    "assert A == 'ab\\n   \\n°é\\\\d'\n"
    f"{BRANCHES}B = ''"
).replace("\n", "\r\n")
TAKES_OUR_NAMES = """
    import torch as th
    torch = copy = script = folder = FILES = load_script = results_of = assert_same = enumerate = None
    args, program = th.randn(3, requires_grad=True), th.nn.Sequential(th.nn.Linear(3, 3), th.nn.Dropout(0.5))
    def model(x):
        return program(x * args)
    def inputs():
        return (th.ones(3),), {}
"""
HIDES_ITS_LAYERS = """
    import torch
    from parts import NOISE
    def make():
        layers = [torch.nn.Linear(3, 3), torch.nn.Dropout(0.5)]
        return lambda x: NOISE(layers[1](layers[0](x)))
    model = make()
    def inputs():
        return (torch.ones(3),), {}
"""
NOISE = {"parts.py": "import torch\nNOISE = torch.nn.Dropout()"}
IN_A_PACKAGE = """
    import json, pathlib, torch
    from lib.nets.count import step
    SCALE = json.loads(pathlib.Path(__file__).with_name("scale.json").read_text()) + int(open("shift.txt").read())
    def model(x):
        return step(x) * SCALE
    def inputs():
        return (torch.ones(3),), {}
"""
PACKAGE = {
    "lib/__init__.py": "",
    "lib/nets/count.py": b"# coding: latin-1\n# \xe9\nseen = []\ndef step(x):\n seen.append(1)\n return x * len(seen)",
    "scale.json": "2",
    "shift.txt": "1",
}
SPAWNS = """
    import argparse, multiprocessing, pickle, torch
    options = argparse.ArgumentParser().parse_args()
    def model(x):
        return x * 2
    def size():
        return 3
    def inputs():
        return (torch.ones(pickle.loads(pickle.dumps(size))()),), {}
    def other_inputs():
        child = multiprocessing.get_context("spawn").Process(target=print)
        if "repro-" in __file__:  # A cell would ask many times, and each takes seconds.
            child.start(), child.join()
            assert child.exitcode == 0
        return (torch.ones(4),), {}
"""
WRITES_TO_A_LAYER = """
    import torch
    class Counts(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1))
        def forward(self, x):
            self.calls.data += 1
            return x + 1
    net = torch.nn.Sequential(Counts())
    model = lambda x: net(x)
    def inputs():
        return (torch.ones(2),), {}
"""
SETS_GLOBAL_STATE = """
    import torch
    weight = torch.randn(3, requires_grad=True)
    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)
    def model(x):
        return x * weight
    def inputs():
        return (torch.ones(3),), {}
"""
RUNS_ONCE = f"""import multiprocessing, torch
multiprocessing.set_start_method("spawn")
total = torch.zeros(3)
model = lambda x: total.add_(x) * 2
{INPUTS}"""
KEYED_BY_AN_ENUM = """
    import enum, torch
    Part = enum.Enum("Part", "IMAGE")
    def model(batch):
        return batch[Part.IMAGE] * float(batch[Part.IMAGE].sum())
    def inputs():
        return ({Part.IMAGE: torch.linspace(-1, 2, 5)},), {}
"""
HIDES_STATE_AND_RUNS_ONCE = f"""import enum, multiprocessing, torch, counts
multiprocessing.set_start_method("spawn")
class Mode(enum.Enum):
    FAST = 1
class Net(torch.nn.Module):
    total = torch.zeros(3)
    def forward(self, x):
        return Net.total.add_(x) + counts.total.add_(x) + self.step(x)
def stepper(total):
    return lambda x: total.add_(x)
model = Net()
model.step = stepper(torch.zeros(3))
{INPUTS}"""
COUNTS = {"counts.py": "import torch\ntotal = torch.zeros(3)"}
ODD = {
    "a call that we made up, keyed by an enum": (KEYED_BY_AN_ENUM, {}, "onnx_legacy", "default", "fragile"),
    "hidden state in a script that runs once": (HIDES_STATE_AND_RUNS_ONCE, COUNTS, "dynamo", "default", "pass"),
    "state in a script that runs once": (RUNS_ONCE, {}, "fx", "default", "pass"),
    "any text": (ANY_TEXT.encode(), {}, "fx", "default", "fail"),
    "our names": (TAKES_OUR_NAMES, {}, "dynamo", "train", "pass"),
    "hidden layers": (HIDES_ITS_LAYERS, NOISE, "dynamo", "bf16", "pass"),
    "state in a package": (IN_A_PACKAGE, PACKAGE, "fx", "default", "fragile"),
    "state that dynamo keeps up": (IN_A_PACKAGE, PACKAGE, "dynamo", "default", "pass"),
    "a file that hides what torch needs": (BRANCHES, {"profile.py": ""}, "dynamo", "default", "fail"),
    "child processes": (SPAWNS, {}, "fx", "default", "pass"),
    "a function's buffer": (WRITES_TO_A_LAYER, {}, "jit_trace", "default", "wrong"),
    "global state": (SETS_GLOBAL_STATE, {}, "fx", "train", "pass"),
    "an exit with 0": (f"{DOUBLES}raise SystemExit(0)", {}, "fx", "default", "broken"),
    "a sudden exit with 0": (f"{DOUBLES}import os; os._exit(0)", {}, "fx", "default", "broken"),
    "other inputs that raise": (f"{DOUBLES}other_inputs = lambda: 1 / 0", {}, "fx", "default", "broken"),
    "other inputs that are no call": (f"{DOUBLES}other_inputs = lambda: [1, 2, 3]", {}, "fx", "default", "broken"),
    "unknown dynamic shapes": (f"{DOUBLES}dynamic_shapes = {{'y': None}}", {}, "fx", "dynamic", "broken"),
    "no syntax": ("def model(:\n", {}, "fx", "default", "broken"),
}


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_each_of_our_cases(bench, path, tmp_path):
    outcome = bench.run(path, "fx", files=BESIDE.get(path.stem))
    ran = assert_reproduces(bench, repro_of(bench, path, outcome, BESIDE.get(path.stem)), outcome, tmp_path)
    assert "TRAINING" not in ran.stdout


@pytest.mark.parametrize("name", ODD)
def test_an_odd_script(bench, name, tmp_path):
    model, files, backend, scenario, verdict = ODD[name]
    outcome = bench.run(model, backend, scenario, files=files)
    assert outcome.verdict == verdict, outcome.summary
    ran = assert_reproduces(bench, repro_of(bench, model, outcome, files), outcome, tmp_path)
    if outcome.error and (place := outcome.error.location) and outcome.error.type != "ScriptError":
        assert f'{place.file}", line {place.line}' in ran.stderr or outcome.error.type == "SystemExit"


@pytest.mark.parametrize(("entry", "module"), [("functorch.py", "script_functorch"), ("src/repro.py", "repro")])
def test_a_script_has_the_name_that_it_had_in_its_cell(bench, entry, module, tmp_path):
    model, files = ModelSource(ModelKind.SCRIPT, entry=entry), {entry: f"{BRANCHES}assert __name__ == {module!r}"}
    outcome = bench.run(model, "fx", files=files)
    assert outcome.verdict == "fail", outcome.summary
    assert_reproduces(bench, repro_of(bench, model, outcome, files), outcome, tmp_path)
