"""A repro shows a side effect, shared memory or a lost gradient, and exits with 0 once the fault is gone."""

import re

import pytest

from canitrace.app.rules.causes import cause_of
from tests.probe.test_scenarios import HEADS
from tests.probe.test_side_effects import DOUBLED, LOST, SHARING
from tests.support.repros import assert_reproduces, disagreement, repro_of, run_repros
from tests.support.scripts import script

IN_A_CLOSURE = """
    def make():
        totals = {(1, 2): torch.zeros(2)}
        @torch.compiler.assume_constant_result
        def note():
            totals[1, 2] = totals[1, 2] + 1
            return 2
        return lambda x: x * note()
    model = make()
"""
DETACHED = "def model(x): return x * 3, (x.detach() if isinstance(x, torch.fx.Proxy) else x) * 2"
FINDINGS = {
    "dynamo: a side effect on a global or a class is lost or doubled": (LOST, "default"),
    "dynamo: a side effect on an attribute is lost or doubled": (DOUBLED, "default"),
    "dynamo: a side effect on an attribute is lost or doubled, in a closure": (IN_A_CLOSURE, "default"),
    "fx: an output shares memory with an argument": (SHARING["args[0]"], "default"),
    "fx: an output shares memory with another output": (SHARING["output[1]"], "default"),
    "fx: an output shares memory with state": (SHARING["parameter weight"], "default"),
    "fx: an output shares memory with state, in the program": (SHARING["an output of the call before"], "default"),
    "fx: an output loses requires_grad": (DETACHED, "train"),
    "aot_eager: with the loss from one output, a gradient is zeros, where eager has None": (HEADS, "train"),
}


@pytest.mark.parametrize("title", FINDINGS)
def test_a_finding_has_its_cause_and_its_repro(bench, title):
    (body, scenario), backend = FINDINGS[title], title.partition(":")[0]
    outcome = bench.run(script(body), backend, scenario)
    assert cause_of(outcome.verdict, backend, outcome.symptom).title == title.partition(", in ")[0]
    repro = repro_of(bench, script(body), outcome)
    shown, mended = run_repros(bench, [repro, re.sub(r"program = torch.*", "program = model", repro)])
    assert not disagreement(outcome, shown)
    assert mended.outcome.verdict == "pass", mended.log


def test_such_a_repro_needs_only_python(bench, tmp_path):
    source = script(SHARING["args[0]"])
    outcome = bench.run(source, "fx")
    assert "share memory" in assert_reproduces(bench, repro_of(bench, source, outcome), outcome, tmp_path).stderr
