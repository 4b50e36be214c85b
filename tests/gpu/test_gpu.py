"""What only a real card can show. With TEST_DEVICE=cpu the same tests run without one."""

import json
import subprocess

import pytest

from canitrace.probe.contract import NO_ANSWER, Device, Experiment, Verdict
from canitrace.workers import machine
from canitrace.workers.probing.batch import Variation
from tests.probe.test_drift import CARRIED, blocks
from tests.releases.test_founding_cases import TABLE
from tests.support.drift import drift_of
from tests.support.processes import EXAMPLES, canitrace, serving, variables, wait_for
from tests.support.services import Redis
from tests.support.store import SCRIPT, script

pytestmark = pytest.mark.gpu

ALIASED = """
import torch

def model(x, y):
    assert x.device.type == "DEVICE" and x is y and x.marker == "kept"
    return x @ y

def inputs():
    x = torch.randn(256, 256)
    x.marker = "kept"
    return (x, x), {}
"""
TOO_LARGE = """
import torch

def model(x):
    return x + torch.ones(1 << 40, device=x.device).sum()

def inputs():
    return (torch.ones(3),), {}
"""
BUSY = """
import torch

@torch._dynamo.disable
def nothing_is_under_way(x):
    assert not x.is_cuda or torch.cuda.current_stream().query()

def model(x):
    nothing_is_under_way(x)
    return x @ x @ x

def inputs():
    return (torch.randn(2048, 2048),), {}
"""
BAD_INDEX = """
import torch

def model(table, ids):
    return table[ids]

def inputs():
    return (torch.ones(5, 4), torch.tensor([99])), {}
"""


def test_the_doctor_finds_nothing_amiss(program, python, device, tmp_path, capsys):
    finished = canitrace("doctor", "--env", python, "--device", device, "--json", home=tmp_path, program=program)
    assert finished.stdout, finished.stderr
    checks = json.loads(finished.stdout)["checks"]
    # It names the card, the driver and the build, which a report of this run needs.
    with capsys.disabled():
        print("".join(f"\n{check['ok']!s:5} {check['name']}: {check['detail']}" for check in checks))
    assert ([check["name"] for check in checks if not check["ok"]], finished.returncode) == ([], 0)


def test_a_fork_of_the_warm_process_can_use_the_device(bench, device):
    outcome = bench.run(SCRIPT, "inductor", device=device, attempts=1)
    assert outcome.verdict is Verdict.PASS, outcome.summary


def test_inputs_reach_the_device_with_their_attributes_and_aliasing(bench, device):
    outcome = bench.run(ALIASED.replace("DEVICE", device), "dynamo_breaks", device=device)
    assert outcome.verdict in (Verdict.PASS, Verdict.PARTIAL), outcome.summary
    assert ((outcome.peak_device_bytes or 0) >= 2 * 256 * 256 * 4) is (device is Device.CUDA)


def test_running_out_of_gpu_memory_is_oom(bench, device):
    outcome = bench.run(TOO_LARGE, "dynamo", device=device)
    assert outcome.verdict is (Verdict.OOM if device is Device.CUDA else Verdict.BROKEN), outcome.summary


def test_a_device_side_assert_harms_no_other_cell(bench, device):
    outcomes = [bench.run(text, "dynamo", device=device) for text in (BAD_INDEX, BAD_INDEX.replace("99", "4"))]
    assert [each.verdict for each in outcomes] == [Verdict.BROKEN, Verdict.PASS], [each.summary for each in outcomes]


@pytest.mark.parametrize("case", sorted({case for _, case, *_ in TABLE}))
def test_a_founding_case_gets_the_verdicts_that_it_gets_on_the_cpu(bench, device, torch_version, case):
    backends = sorted({"dynamo", *(backend for _, name, backend, *_ in TABLE if name == case)})
    here, on_cpu = (
        {backend: bench.run(EXAMPLES / f"{case}.py", backend, device=each) for backend in backends}
        for each in (device, Device.CPU)
    )
    said = {backend: (here[backend].summary, on_cpu[backend].summary) for backend in backends}
    verdicts = {backend: outcome.verdict for backend, outcome in here.items()}
    assert verdicts == {backend: outcome.verdict for backend, outcome in on_cpu.items()}, said
    # Two cells that both did not run agree too.
    assert not any(each.fault in NO_ANSWER or each.verdict is Verdict.BROKEN for each in here.values()), said
    measured = {
        backend: verdict for torch, name, backend, verdict, _ in TABLE if (torch, name) == (torch_version, case)
    }
    assert measured.items() <= verdicts.items(), said


def test_a_job_goes_through_a_celery_worker(program, python, device, tmp_path):
    """On SQLite, so that a GPU machine needs no Postgres."""
    log = tmp_path / "worker.log"
    with Redis() as redis, log.open("w") as output:
        shared = {"database_url": f"sqlite:///{tmp_path}/shared.db", "broker_url": redis.url()}
        command = [program, "worker", "--device", device, "--slots", "1"]
        worker = subprocess.Popen(command, env=variables(tmp_path / "worker", **shared), stdout=output, stderr=output)
        try:
            with serving(tmp_path / "web", program=program, **shared) as server:

                def reports():
                    assert worker.poll() is None, log.read_text()
                    return server.client.get("/api/v1/workers").json()["workers"]

                (report,) = wait_for(reports, 60, "the worker's report")
                assert [check["detail"] for check in report["checks"] if check["stops"]] == []
                where = {"environments": [str(python)], "device": device}
                jobs = [
                    server.submit(models=[script("small", SCRIPT)], backends=["inductor", "export"], **where),
                    server.submit(
                        models=[{"architecture": "gpt2"}], backends=["dynamo"], scenarios=["default", "bf16"], **where
                    ),
                ]
                results = [result for job in jobs for result in server.finished_results(job, 180)]
        finally:
            worker.terminate()
            worker.wait(60)
    assert [result["verdict"] for result in results] == ["pass"] * 4, [result["summary"] for result in results]
    card = machine.gpus()[0].name if device is Device.CUDA else None
    assert {(result["device"], result["gpu"], result["reused"]) for result in results} == {(device, card, False)}
    assert worker.returncode == 0, log.read_text()


def test_a_measurement_waits_for_the_card_between_calls(bench, device):
    timed = bench.run(BUSY, "dynamo_breaks", device=device, variation=Variation(Experiment(measure=True))).timed
    # Two products of 16 MiB, in the card's own memory.
    assert (len(timed.program) >= 7, timed.eager_peak_bytes >= 24 << 20) == (True, True)


def test_weights_and_inputs_are_carried_to_the_card_and_a_drift_is_found_there(bench, device):
    assert drift_of(bench, CARRIED, device=device).state == "same"
    assert drift_of(bench, blocks("(x * (1 + NEW)).tanh()"), device=device).drift.submodule == "1.inner"
