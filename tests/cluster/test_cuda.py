"""The first test stands a script in for nvidia-smi, so it runs anywhere. The others need a card."""

import os
from contextlib import suppress

import psutil
import pytest

from probe.contract import Verdict
from tests.support.cluster import Cluster, new_scripts
from tests.support.processes import EXAMPLES, wait_for
from workers import machine

needs_a_gpu = pytest.mark.skipif(not machine.gpus(), reason="needs a CUDA GPU")
BACKENDS = ["dynamo", "inductor", "export", "jit_trace"]

ALIASED = """
import torch

def model(x, y):
    assert x.is_cuda and not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.allow_tf32
    assert x is y and x.marker == "kept"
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
BAD_INDEX = """
import torch

def model(table, ids):
    return table[ids]

def inputs():
    return (torch.ones(5, 4), torch.tensor([99])), {}
"""


def test_a_cuda_worker_gives_each_slot_a_card_and_puts_card_and_driver_on_the_result(tmp_path, monkeypatch):
    listing = "GPU-0aa1, NVIDIA H20, 570.86\nGPU-1bb2, NVIDIA H100, 570.86"
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with Cluster(cold=1) as cluster:
        worker = cluster.start("worker", "--device", "cuda")
        cluster.start_web()
        report = cluster.report_of(worker)
        assert (report["device"], report["slots"], report["gpus"]) == ("cuda", 2, ["NVIDIA H20", "NVIDIA H100"])
        on_cpu, on_cuda = cluster.submit(), cluster.submit(new_scripts(2), device="cuda")
        cards_shown = set()

        def both_probes_seen():
            for child in psutil.Process(worker.process.pid).children():
                with suppress(psutil.Error):
                    cards_shown.add(child.environ().get("CUDA_VISIBLE_DEVICES"))
            return cards_shown - {None} == {"GPU-0aa1", "GPU-1bb2"}

        wait_for(both_probes_seen, what="a probe on each card")
        results = cluster.finished_results(on_cuda)
        assert {(each["device"], each["gpu"], each["driver"], each["verdict"]) for each in results} == {
            ("cuda", "NVIDIA H20", "570.86", "unavailable"),
            ("cuda", "NVIDIA H100", "570.86", "unavailable"),
        }
        assert cluster.job(on_cpu)["state"] == "queued"


@needs_a_gpu
@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_the_examples_get_the_same_verdicts_on_a_gpu_as_on_the_cpu(bench, example):
    on_gpu, on_cpu = (
        [bench.run(example, backend, device=device).verdict for backend in BACKENDS] for device in ("cuda", "cpu")
    )
    assert on_gpu == on_cpu


@needs_a_gpu
def test_inputs_reach_the_gpu_with_their_attributes_and_aliasing_and_tf32_is_off(bench):
    outcome = bench.run(ALIASED, "dynamo_breaks", device="cuda")
    assert outcome.verdict in (Verdict.PASS, Verdict.PARTIAL), outcome.summary
    assert outcome.peak_device_bytes >= 2 * 256 * 256 * 4


@needs_a_gpu
def test_running_out_of_gpu_memory_is_oom(bench):
    assert bench.run(TOO_LARGE, "dynamo", device="cuda").verdict is Verdict.OOM


@needs_a_gpu
def test_a_device_side_assert_harms_no_other_cell(bench):
    assert bench.run(BAD_INDEX, "dynamo", device="cuda").verdict is Verdict.BROKEN
    assert bench.run(BAD_INDEX.replace("99", "4"), "dynamo", device="cuda").verdict is Verdict.PASS
