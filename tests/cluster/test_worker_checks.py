"""A worker's quick checks, and the work that they keep from it."""

import shutil
from collections import namedtuple

import pytest

from canitrace.app.services.workers import Checkup
from canitrace.probe.contract.backends import BACKENDS, DEFAULT_BACKENDS
from canitrace.workers import quick_checks
from tests.support.cluster import Cluster


def test_a_worker_with_no_compiler_leaves_inductor_to_one_that_has(monkeypatch):
    with Cluster(cold=1) as cluster:
        with monkeypatch.context() as patch:
            patch.setenv("CXX", "/no/such/g++")
            lacking = cluster.start_worker()
        cluster.start_web()
        checks = {check["name"]: (check["ok"], check["stops"]) for check in cluster.report_of(lacking)["checks"]}
        compiling = ["inductor", "compile", "aot_inductor"]
        assert checks == {"disk": (True, []), "compiler": (False, compiling), "sandbox": (True, [])}
        # The older job would go first.
        compiled, traced = cluster.submit(backends=["inductor"]), cluster.submit()
        assert [result["verdict"] for result in cluster.finished_results(traced)] == ["pass"]
        job = cluster.job(compiled)
        assert (job["state"], "CXX names /no/such/g++" in job["waiting"]) == ("queued", True)
        page = cluster.call("GET", "/workers").text
        assert "It takes no job with inductor or compile or aot_inductor." in page
        assert "The job waits for a worker that passes the compiler check" in page
        assert len([each for each in lacking.events(level="warning") if "compiler" in each["message"]]) == 1
        cluster.start_worker()
        assert [result["verdict"] for result in cluster.finished_results(compiled)] == ["pass"]


@pytest.mark.parametrize(
    ("backends", "waits"),
    [(DEFAULT_BACKENDS, False), (["compile[backend=eager]"], False), (["fx", "dynamo[backend=inductor]"], True)],
)
def test_a_job_waits_for_a_compiler_only_if_it_named_a_backend_that_needs_one(backends, waits):
    lacking = Checkup(name="compiler", ok=False, detail="", stops=quick_checks.COMPILING)
    assert lacking.stops_job_with(backends) is waits


@pytest.mark.parametrize(("free", "ok", "stops"), [(2e9, True, []), (5e8, False, []), (5e7, False, list(BACKENDS))])
def test_a_worker_stops_only_when_its_disk_is_all_but_full(settings, monkeypatch, free, ok, stops):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(free))
    check = quick_checks.disk(settings)
    assert (check.ok, check.stops) == (ok, stops)
