"""Nothing here asserts on a time."""

import sys
import threading

import pytest

import canitrace
from canitrace.probe.contract import Experiment
from canitrace.workers.measuring import Cores
from canitrace.workers.probing.batch import Variation
from canitrace.workers.probing.process import StoppedError
from tests.support.processes import wait_for
from tests.support.web import Web, text_of

# The judge calls a program a few times, and a measurement many.
MODEL = """
import os, torch

class Net(torch.nn.Module):
    def forward(self, x):
        return (x * 2).relu()

class Tired(Net):
    calls = 0
    def __call__(self, x):
        Tired.calls += 1
        if Tired.calls > 30:
            os.abort()
        return self.forward(x)

model = MODEL()

def inputs():
    return (torch.randn(1024, 1024),), {}
"""
GROWS = """
import torch

class Net(torch.nn.Linear):
    def forward(self, x, past):
        assert len(past) == 1 and x.max() < 3
        past.append(x.add_(1))
        return super().forward(x)

model = Net(4, 4)

def inputs():
    return (torch.ones(2, 4), [torch.ones(1)]), {}
"""


def test_a_pass_gets_a_speed_once_and_a_crash_while_timing_leaves_the_verdict(
    settings, database, tmp_path, monkeypatch
):
    monkeypatch.setenv("CANITRACE_HOME", str(settings.home))
    monkeypatch.setenv("CANITRACE_SLOTS", "1")
    (tmp_path / "net.py").write_text(MODEL.replace("MODEL", "Net"))
    (tmp_path / "tired.py").write_text(MODEL.replace("MODEL", "Tired").replace("1024, 1024", "3"))

    def check(name, **options):
        return canitrace.check(tmp_path / name, envs=sys.executable, backends="fx,hf_fx", **options)

    assert [result.speed for result in check("net.py").results] == [None, None]
    measured, not_captured = (report := check("net.py", measure=True)).results
    assert (measured.reused, not_captured.reused, not_captured.speed) == (False, True, None)
    assert (measured.speed.rounds >= 7, measured.speed.threads, measured.speed.shrunk) == (True, 1, False)
    # Two tensors of 4 MiB.
    assert 6e6 < measured.speed.eager_peak_bytes < 12e6
    assert "Speed of net on " in str(report)
    again = check("net.py", measure=True).results[0]
    assert (again.reused, again.speed) == (True, measured.speed)

    client = Web(settings, database).client("submitter")
    assert measured.speed.summary in text_of(client.get(f"/results/{measured.id}"))
    assert measured.speed.ratio in text_of(client.get(f"/models/{measured.model_id}"))
    assert client.get(f"/api/v1/results/{measured.id}").json()["speed"]["noisy"] is measured.speed.noisy

    report = check("tired.py", measure=True)
    assert (report.ok, report.results[0].verdict, report.results[0].speed) == (True, "pass", None)
    assert "fx: It could not be timed. The backend killed the process with SIGABRT" in str(report)


def test_a_model_that_writes_to_its_arguments_gets_new_ones_for_each_call(bench):
    outcome = bench.run(GROWS, "dynamo_breaks", "train", variation=Variation(Experiment(measure=True)))
    assert len(outcome.timed.program) == len(outcome.timed.eager) >= 7, outcome.summary


def test_a_measurement_waits_for_running_cells_and_later_ones_wait_for_it(tmp_path):
    events, asked = [], {"measurement": threading.Event(), "later cell": threading.Event()}

    def take(name):
        # It is asked whether to stop only while it waits.
        with Cores(tmp_path, lambda: asked[name].set()).taken(alone=name == "measurement"):
            events.append(name)

    threads = {name: threading.Thread(target=take, args=[name]) for name in asked}
    with Cores(tmp_path, lambda: True).taken(), Cores(tmp_path, lambda: True).taken():
        for name, thread in threads.items():
            thread.start()
            wait_for(asked[name].is_set)
        with pytest.raises(StoppedError), Cores(tmp_path, lambda: True).taken():
            pass
        assert events == []
    for thread in threads.values():
        thread.join()
    assert events == ["measurement", "later cell"]
