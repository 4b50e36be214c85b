"""One web process and one worker with one slot serve all of these, as a warm probe is slow to start."""

import http.client
import json
import socket
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from canitrace.probe.contract import Scenario
from canitrace.probe.contract.backends import BACKENDS
from tests.support.cluster import ENDLESS, Cluster, new_scripts
from tests.support.processes import ADMIN_TOKEN, canitrace, results_of, wait_for
from tests.support.projects import LARGE, write
from tests.support.store import SCRIPT


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.worker = cluster.start_worker()
        cluster.start_web()
        cluster.first_job = cluster.submit(new_scripts(), backends=["fx", "export"])
        cluster.finished_results(cluster.first_job)
        yield cluster


def verdicts(cluster, job_id):
    return [result["verdict"] for result in cluster.finished_results(job_id)]


def wait_for_a_job_through_celery(cluster):
    """The worker also looks for work by itself, and may get there first."""

    def came_through_celery():
        job_id = cluster.submit()
        assert verdicts(cluster, job_id) == ["pass"]
        return cluster.worker.events(job=job_id, via="celery")

    # Celery waits ever longer between its attempts to reconnect, so this may take a few.
    assert any(came_through_celery() for _ in range(40))


def test_a_workers_results_and_graphs_reach_the_web_process_through_postgres(cluster):
    results = cluster.finished_results(cluster.first_job)
    assert [(each["backend"], each["verdict"]) for each in results] == [("fx", "pass"), ("export", "pass")]
    for result in results:
        assert "relu" in json.dumps(cluster.api(f"graphs/{result['graphs'][0]['id']}"))
    assert not list(cluster.folder.rglob("*.db"))


def test_celery_wakes_the_worker(cluster):
    wait_for_a_job_through_celery(cluster)


def test_the_worker_reports_itself(cluster):
    report = cluster.report_of(cluster.worker)
    torch = cluster.finished_results(cluster.first_job)[0]["torch"]
    assert (report["device"], report["slots"], report["gpus"], report["alive"]) == ("cpu", 1, [], True)
    assert (report["sandboxed"], report["isolation"]) == (True, "bubblewrap")
    assert report["free_disk_bytes"] > 0
    assert any(f"torch {torch}" in label for label in report["environments"])
    wait_for(lambda: cluster.report_of(cluster.worker)["heartbeat_at"] != report["heartbeat_at"])


def test_a_job_for_a_device_that_no_worker_has_says_so_and_waits(cluster):
    job_id = cluster.submit(device="cuda")
    assert verdicts(cluster, cluster.submit()) == ["pass"]
    job = cluster.job(job_id)
    assert (job["state"], job["waiting"]) == ("queued", "No worker for cuda is running. The job waits for one.")
    cluster.cancel(job_id)


def test_a_job_waits_for_its_interpreter_and_is_taken_when_that_appears(cluster, tmp_path):
    python = tmp_path / "later" / "bin" / "python"
    job_id = cluster.submit(environments=[str(python)])
    assert f"has the interpreter {python}" in wait_for(lambda: cluster.job(job_id)["waiting"])
    assert cluster.job(job_id)["state"] == "queued"
    (tmp_path / "staged" / "bin").mkdir(parents=True)
    (tmp_path / "staged" / "bin" / "python").symlink_to("/bin/false")
    (tmp_path / "staged").rename(tmp_path / "later")
    [result] = cluster.finished_results(job_id)
    assert result["verdict"] == "error"
    assert "not a working Python" in result["summary"]


def test_a_cell_is_reused_unless_it_is_run_again(cluster):
    models = new_scripts()
    [first] = cluster.finished_results(cluster.submit(models))
    [second] = cluster.finished_results(cluster.submit(models))
    [third] = cluster.finished_results(cluster.api(f"results/{first['id']}/rerun", "POST")["id"])
    assert (second["id"], second["reused"]) == (first["id"], True)
    assert (third["id"] > first["id"], third["reused"], third["verdict"]) == (True, False, "pass")


def test_check_runs_on_the_server(cluster, tmp_path):
    (tmp_path / "branchy.py").write_text(SCRIPT.replace("torch.nn.ReLU()", "lambda x: x if x.sum() > 0 else -x"))
    arguments = ["check", tmp_path / "branchy.py", "--env", sys.executable, "--backend", "fx", "--json"]
    finished = canitrace(*arguments, "--server", cluster.url, home=tmp_path / "home", token=ADMIN_TOKEN)
    [result] = results_of(finished)
    assert (finished.returncode, result["model"], result["verdict"]) == (1, "branchy", "fail")
    assert cluster.api(f"results/{result['id']}")["summary"] == result["summary"]
    assert not (tmp_path / "home").exists()


def test_a_worker_fetches_the_uploaded_files_of_a_project_and_no_repro_has_the_hidden_one(cluster, tmp_path):
    reads = f"assert (len(open('weights/best.pt').read()), len(open('.env').read())) == ({len(LARGE)}, 6)\n"
    files = {"pyproject.toml": "", ".gitignore": "weights", "weights/best.pt": LARGE, "weights/empty.txt": ""}
    write(tmp_path, {**files, ".env": "SECRET", "checks/loads.py": f"{reads}open('weights/empty.txt')\n{SCRIPT}"})
    arguments = ["check", "checks/loads.py", "--env", sys.executable, "--backend", "fx", "--server", cluster.url]
    arguments += ["--include", "weights", "--include", ".env", "--json"]
    [result] = results_of(canitrace(*arguments, home=tmp_path / "home", cwd=tmp_path, token=ADMIN_TOKEN))
    assert result["verdict"] == "pass", result["summary"]
    fetched = Path(cluster.worker.environment["CANITRACE_HOME"]).glob("files/*/content")
    assert {path.read_bytes() for path in fetched} == {LARGE, b"SECRET", b""}
    assert "SECRET" not in cluster.call("GET", f"/api/v1/results/{result['id']}/repro").text


def test_check_says_when_the_server_refuses_its_token(cluster, tmp_path):
    finished = canitrace("check", "arch:bert", "--server", cluster.url, home=tmp_path, token="not-a-token")
    assert finished.returncode == 2
    assert "The server refused" in finished.stderr


def test_a_warm_environment_goes_before_an_older_cold_one(cluster, tmp_path):
    (tmp_path / "other").symlink_to(sys.prefix)
    other = tmp_path / "other" / Path(sys.executable).relative_to(sys.prefix)
    assert verdicts(cluster, cluster.submit()) == ["pass"]
    with cluster.worker.frozen():
        cold = cluster.submit(environments=[str(other)])
        warm = cluster.submit()
    wait_for(lambda: cluster.worker.events(job=cold, attempt=1))
    cluster.cancel(cold)
    assert [event["job"] for event in cluster.worker.events(attempt=1)][-2:] == [warm, cold]


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_a_job_is_accepted_and_run_without_redis_and_celery_comes_back(cluster, fault):
    with getattr(cluster.redis, fault)():
        assert verdicts(cluster, cluster.submit()) == ["pass"]
        cluster.call("GET", "/readyz")
    wait_for_a_job_through_celery(cluster)


def test_celery_comes_back_after_a_task_has_ended_while_redis_was_down(cluster):
    def task_outlasted_redis():
        job_id = cluster.submit(new_scripts(3))
        taken = wait_for(lambda: cluster.worker.events(job=job_id, attempt=1))
        with cluster.redis.stopped():
            was_running = cluster.unfinished_batches(job_id)
            assert verdicts(cluster, job_id) == ["pass"] * 3
        wait_for_a_job_through_celery(cluster)
        return was_running and taken[0]["via"] == "celery"

    assert any(task_outlasted_redis() for _ in range(10))


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_requests_get_503_without_postgres_and_all_goes_on_after(cluster, fault):
    with getattr(cluster.postgres, fault)():
        for path in ["/readyz", "/api/v1/jobs", "/metrics", "/", f"/sign-in?token={ADMIN_TOKEN}"]:
            response = cluster.client.get(path)
            assert response.status_code == 503
            assert "The database is not available" in response.text
            assert cluster.postgres.password not in response.text
        job = {"models": new_scripts(), "environments": [sys.executable]}
        assert cluster.client.post("/api/v1/jobs", json=job).status_code == 503
        assert cluster.client.get("/healthz").status_code == 200
    assert verdicts(cluster, cluster.submit()) == ["pass"]


def test_metrics_count_the_queue_the_workers_and_the_results(cluster):
    job_id = cluster.submit(new_scripts(3), device="cuda")
    families = text_string_to_metric_families(cluster.call("GET", "/metrics").text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    cluster.cancel(job_id)
    assert values["canitrace_batches", "cuda", "queued"] == 3
    assert (values["canitrace_workers", "cpu"], values["canitrace_workers", "cuda"]) == (1, 0)
    assert values["canitrace_slots", "cpu", "busy"] + values["canitrace_slots", "cpu", "free"] == 1
    assert values["canitrace_latest_results", "pass"] >= 2
    assert values["canitrace_oldest_job_seconds",] > 0
    assert (values["canitrace_stuck_jobs",], values["canitrace_workers_without_sandbox",]) == (1, 0)
    assert values["canitrace_free_disk_bytes", socket.gethostname()] > 0
    assert httpx.get(f"{cluster.url}/metrics").status_code in (401, 503)


def test_a_persons_job_overtakes_twenty_thousand_cells(cluster):
    bulk = cluster.submit(new_scripts(5000), backends=["fx", "jit_trace"], scenarios=["default", "bf16"])
    wait_for(lambda: cluster.worker.events(job=bulk))
    small = cluster.submit()
    taken_by_then = sum(attempt > 0 for _, attempt, *_ in cluster.batches(bulk))
    wait_for(lambda: cluster.job(small)["state"] == "done")
    order = [event["job"] for event in cluster.worker.events(attempt=1) if event["job"] in (bulk, small)]
    job = cluster.cancel(bulk)
    # One more may have been chosen, and not yet claimed, as the small job came in.
    assert order.index(small) <= taken_by_then + 1
    assert (job["state"], job["total"]) == ("cancelled", 20_000)
    assert 0 < job["done"] < 20_000


def test_cancelling_ends_a_running_cell_and_frees_its_slot(cluster):
    job_id = cluster.submit(new_scripts(2, ENDLESS), timeout=3600)
    wait_for(lambda: cluster.worker.events(job=job_id) and cluster.report_of(cluster.worker)["busy"] == 1)
    assert cluster.cancel(job_id)["state"] == "cancelled"
    wait_for(lambda: cluster.report_of(cluster.worker)["busy"] == 0)
    assert (cluster.job(job_id)["done"], len(cluster.worker.events(job=job_id))) == (0, 1)


def test_a_request_over_the_limit_is_refused_before_its_body_is_sent(cluster):
    with closing(http.client.HTTPConnection("127.0.0.1", cluster.port, timeout=120)) as connection:
        connection.request("POST", "/api/v1/jobs", headers={"Content-Length": str(10**9)})
        response = connection.getresponse()
        assert (response.status, b"CANITRACE_MAX_REQUEST_MB" in response.read()) == (413, True)


def test_a_job_over_the_limit_is_refused_before_its_environments_are_looked_up(cluster):
    job = {"models": new_scripts(100), "backends": list(BACKENDS), "scenarios": list(Scenario)}
    job["environments"] = [f"/nowhere/{number}/python" for number in range(100)]
    response = cluster.answer("POST", "/api/v1/jobs", json=job)
    assert (response.status_code, "CANITRACE_MAX_CELLS_PER_JOB" in response.text) == (413, True)
    assert not cluster.sql("SELECT FROM tracks WHERE name LIKE %s", "/nowhere/%")


def test_every_log_line_is_json_and_holds_no_secret(cluster):
    assert cluster.web.events(logger="canitrace.app.requests", method="POST", path="/api/v1/jobs", status=202)
    assert cluster.worker.events(level="info", backend="export", verdict="pass")
    for node in (cluster.web, cluster.worker):
        assert all({"time", "level", "logger", "message"} <= event.keys() for event in node.events())
        assert ADMIN_TOKEN not in node.log.read_text()
        assert cluster.redis.password not in node.log.read_text()
