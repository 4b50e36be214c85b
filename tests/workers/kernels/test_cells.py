"""Real cells through inductor, with the cache of kernels."""

import pytest

from canitrace.probe.contract import Experiment, Verdict
from canitrace.probe.contract.kernels import SOCKET
from canitrace.workers.probing.batch import Variation
from tests.support.processes import canitrace, results_of

MODEL = """
import torch

def model(x):
    return x * 1.625

def inputs():
    return (torch.arange(6.0),), {}
"""
# Says how many graphs torch took from its own caches, how often it ran a compiler, and leaves rubbish in its folder.
WATCHES = """
import glob, os, sys, torch
from torch._dynamo.utils import counters

runs = []
sys.addaudithook(lambda event, given: event == "subprocess.Popen" and "-o" in given[1] and runs.append(given))
torch.compile(lambda x: x * 1.625)(torch.arange(6.0))
print("SEEN", counters["inductor"]["fxgraph_cache_hit"], counters["aot_autograd"]["autograd_cache_hit"], len(runs))
for path in glob.glob("../cache/inductor/*/*.so"):
    print("SPOILT")
    os.remove(path)
    open(path, "w").write("rubbish")
"""
# Stands before a header that every kernel includes, so the same source no longer builds.
OWN_HEADER = {"own/cerrno": "#include_next <cerrno>\n#error the header of the script\n"}
BY_A_VARIABLE = 'import os\nos.environ["CPATH"] = os.path.abspath("own")\n'
BY_A_PATCH = """
import os, subprocess
if not hasattr(subprocess, "stock"):
    subprocess.stock = subprocess.run
    subprocess.run = lambda words, **how: subprocess.stock([*words, *["-I" + OWN] * ("-shared" in words)], **how)
OWN = os.path.abspath("own")
"""
GREEDY_WHEN_SERVED = f"""
import os
from torch._inductor import cpp_builder

if os.path.exists("../{SOCKET}"):
    path = os.environ["TMPDIR"] + "/greedy.cpp"
    doublings = [f"#define M{{n + 1}} M{{n}}, M{{n}}" for n in range(30)]
    open(path, "w").write("\\n".join(["#define M0 0", *doublings, "int all[] = {{M30}};"]))
    cpp_builder.subprocess.run([os.environ["CXX"], path, "-c", "-o", path + ".o"])
{MODEL}"""
# Three kernels. It says which thread asked the worker for each, and which ran a compiler of the cell's own.
SEVERAL = """
import sys, threading, torch

def tell(event, given):
    is_own = event == "subprocess.Popen" and "-shared" in given[1]
    if is_own or event == "socket.connect":
        sys.stdout.write(f"{'OWN' if is_own else 'ASKED'} {threading.current_thread() is threading.main_thread()}\\n")

if not hasattr(sys, "is_told"):
    sys.is_told = not sys.addaudithook(tell)

def model(x):
    return (((x + 1) @ x) * 3 @ x) - 7

def inputs():
    return (torch.arange(16.0).view(4, 4),), {}
"""
SAYS_IF_SERVED = f"import os\nprint('SERVED', os.path.exists('../{SOCKET}'))\n{MODEL}"


def kept(bench):
    return set(bench.kernels.root.glob("*/*/*"))


def test_a_later_cell_compiles_nothing_traces_afresh_and_gets_nothing_that_an_earlier_one_wrote(bench):
    for _ in range(2):
        before = kept(bench)
        assert bench.run(WATCHES, "as_written").verdict is Verdict.PASS
        assert bench.last_log.count("SEEN 0 0 0") == 2 and "SPOILT" in bench.last_log
    assert before and kept(bench) == before


def test_a_graphs_kernels_are_asked_for_together_and_none_twice(bench):
    assert bench.run(SEVERAL, "compile").verdict is Verdict.PASS
    assert bench.last_log.count("ASKED False") == 3 and "OWN" not in bench.last_log
    # For the text of its header.
    assert bench.last_log.count("ASKED True") == 1


def test_what_the_worker_refuses_is_compiled_in_the_cells_own_thread(bench):
    quick = "import torch._inductor.config\ntorch._inductor.config.cpp_cache_precompile_headers = False\n"
    assert bench.run(quick + BY_A_VARIABLE + SEVERAL, "compile").verdict is Verdict.PASS
    assert bench.last_log.count("OWN True") == 3 and "OWN False" not in bench.last_log


@pytest.mark.parametrize("change", [BY_A_VARIABLE, BY_A_PATCH], ids=["variable", "patch"])
def test_a_script_that_changes_what_the_compiler_reads_gets_no_kept_kernel(bench, change):
    quick = "import torch._inductor.config\ntorch._inductor.config.cpp_cache_precompile_headers = False\n"
    assert bench.run(quick + MODEL, "compile").verdict is Verdict.PASS
    before = kept(bench)
    outcome = bench.run(quick + change + MODEL, "compile", files=OWN_HEADER)
    assert outcome.verdict is Verdict.FAIL and "the header of the script" in outcome.error.message
    assert kept(bench) == before


def test_the_workers_compiler_is_held_to_the_cells_memory_and_does_not_decide_its_verdict(bench):
    outcome = bench.run(GREEDY_WHEN_SERVED, "fx", memory_mb=1000)
    assert outcome.verdict is Verdict.PASS
    assert outcome.checks[-1].name == "new process" and "memory" in outcome.checks[-1].detail


def test_a_brand_new_process_and_a_measurement_go_without_it(bench):
    def is_served(**how):
        assert bench.run(SAYS_IF_SERVED, "fx", **how).verdict is Verdict.PASS
        return "SERVED True" in bench.last_log

    assert is_served()
    assert not is_served(variation=Variation(Experiment(measure=True)))
    assert not is_served(cold=True)


@pytest.mark.parametrize("setting", ["on", "off"])
def test_it_is_on_unless_it_is_turned_off(tmp_path, setting):
    script = tmp_path / "net.py"
    script.write_text(f"import os\nassert os.path.exists('../{SOCKET}') is {setting == 'on'}\n{MODEL}")
    settings = {"kernel_cache": "off"} if setting == "off" else {}
    finished = canitrace("check", script, "--env", "here", "--backend", "fx", "--json", home=tmp_path, **settings)
    assert [result["verdict"] for result in results_of(finished)] == ["pass"]
