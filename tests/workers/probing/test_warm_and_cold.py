"""What is done ahead of the fork saves time, and a cell cannot tell."""

from contextlib import closing

import pytest

from canitrace.probe.contract import CheckStatus, Device, ModelKind, ModelSource, Scenario, Verdict
from canitrace.workers.probing.batch import BatchPlan
from canitrace.workers.probing.limits import Limits
from canitrace.workers.probing.runner import CellRunner
from tests.support.cells import source_and_files
from tests.support.store import SCRIPT

REPORTS_ITS_INTERPRETER = f"""
import gc, sys, torch
print("SEEN", gc.isenabled(), gc.get_threshold(), sys.getrecursionlimit(), torch.get_num_threads())
print("SEEN", torch.is_grad_enabled(), torch.get_default_dtype(), torch.are_deterministic_algorithms_enabled())
{SCRIPT}
"""
ABORTS_ONLY_WHEN_WARM = """
import os, sys, torch

def model(x):
    if "transformers" in sys.modules:
        os.abort()
    return x + 1

def inputs():
    return (torch.ones(2),), {}
"""


def test_a_script_finds_the_same_interpreter_settings(bench):
    def seen(cold):
        assert bench.run(REPORTS_ITS_INTERPRETER, "fx", cold=cold).verdict is Verdict.PASS
        return {line for line in bench.last_log.splitlines() if line.startswith("SEEN")}

    warm = seen(cold=False)
    assert len(warm) == 2
    assert warm == seen(cold=True)


def test_a_cell_finds_inductor_imported_only_if_its_own_batch_needs_it(bench):
    def finds(backends):
        script = f"import sys\nprint('FOUND', 'torch._inductor.codegen.halide' in sys.modules)\n{SCRIPT}"
        source, files = source_and_files(script)
        plan = BatchPlan(source, files, backends, Device.CPU, Limits(300, 6000 << 20), kernels=bench.kernels)
        with closing(CellRunner(bench.pool, bench.spec, plan, False, lambda: False)) as runner:
            run = runner.run("fx", Scenario.DEFAULT)
        assert run.outcome.verdict is Verdict.PASS
        return "FOUND True" in run.log

    bench.end_batch()
    batches = [["fx", "compile"], ["fx", "inductor"], ["fx"]]
    assert [finds(backends) for backends in batches] == [True, True, False]


def test_an_architecture_gives_the_same_checks_and_graph(bench):
    model = ModelSource(ModelKind.ARCHITECTURE, architecture="distilbert")
    warm, cold = (bench.run(model, "export", cold=cold) for cold in (False, True))
    assert warm.verdict is Verdict.PASS
    assert (warm.summary, warm.checks, warm.recipe) == (cold.summary, cold.checks, cold.recipe)
    assert warm.graphs[0].nodes == cold.graphs[0].nodes


def test_a_model_that_dies_only_in_a_forked_process_is_not_called_broken(bench):
    outcome = bench.run(ABORTS_ONLY_WHEN_WARM, "fx")
    assert outcome.verdict is Verdict.PASS
    assert (outcome.checks[-1].name, outcome.checks[-1].status) == ("new process", CheckStatus.NOTED)
    assert "SIGABRT" in outcome.checks[-1].detail
    assert not bench.last_is_reusable


@pytest.mark.parametrize("backend", ["dynamo", "export"])
def test_a_model_that_recurses_without_end_is_broken_and_no_crash(bench, backend):
    script = "import torch\nmodel = lambda x: model(x)\ninputs = lambda: ((torch.ones(2),), {})\n"
    outcome = bench.run(script, backend)
    assert (outcome.verdict, outcome.error.type) == (Verdict.BROKEN, "RecursionError")


def test_a_step_of_a_diagnosis_that_the_fork_broke_is_tried_in_a_new_process(bench):
    assert bench.run(ABORTS_ONLY_WHEN_WARM, "fx", as_a_step=True).verdict is Verdict.PASS
