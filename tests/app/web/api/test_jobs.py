import json
import sys

import pytest

from canitrace.probe.contract import Failure, Graph, Location, Node, Outcome, Stage, Verdict
from canitrace.probe.contract.backends import DEFAULT_BACKENDS
from tests.support.store import SCRIPT, answer_all, script
from tests.support.web import Web

JOB = {"models": [script()], "environments": [sys.executable], "backends": ["fx"]}


@pytest.fixture
def admin(settings, database):
    return Web(settings, database).client("admin")


def post(client, **changes):
    return client.post("/api/v1/jobs", content=json.dumps(JOB | changes), headers={"Content-Type": "application/json"})


def test_a_job_that_names_no_backend_gets_the_default_ones_and_waits_for_a_worker(admin):
    response = post(admin, backends=None)
    assert response.status_code == 202
    job = admin.get(response.headers["Location"]).json()
    assert (job["state"], job["done"], job["total"]) == ("queued", 0, len(DEFAULT_BACKENDS))
    assert "No worker for cpu" in job["waiting"]


def test_a_result_has_the_fields_of_the_contract(admin, database):
    job_id = post(admin).json()["id"]
    failure = Failure(Stage.CAPTURE, "TraceError", "No.", Location("relu.py", 3, "x = y"))
    graph = Graph([Node("x", "input", "x")])
    answer_all(database, lambda *_: Outcome(Verdict.FAIL, "TraceError: No.", failure, graphs=[graph]))
    (result,) = admin.get(f"/api/v1/jobs/{job_id}/results").json()["results"]
    expected = {"model": "relu", "backend": "fx", "scenario": "default", "device": "cpu", "verdict": "fail"}
    expected |= {"summary": "TraceError: No.", "reused": False, "workarounds": [], "culprits": []}
    assert {name: result[name] for name in expected} == expected
    assert [result["error"][name] for name in ("type", "message", "file", "line")] == [
        "TraceError",
        "No.",
        "relu.py",
        3,
    ]
    assert result["torch"].startswith("2.") and result["transformers"]
    assert admin.get(f"/api/v1/results/{result['id']}").json()["error"] == result["error"]
    assert result["graphs"] == [{"id": 1, "nodes": 1}]
    assert admin.get("/api/v1/graphs/1").json()["nodes"][0]["name"] == "x"


def test_results_come_in_pages(admin, database):
    job_id = post(admin, models=[script(name) for name in "abcde"]).json()["id"]
    answer_all(database)
    pages, url = [], f"/api/v1/jobs/{job_id}/results?limit=2"
    while url:
        page = admin.get(url).json()
        pages.append("".join(result["model"] for result in page["results"]))
        url = page["next"]
    assert pages == ["ab", "cd", "e"]


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"backends": ["dinamo"]}, 422, "Unknown backend 'dinamo'. Did you mean 'dynamo'?"),
        ({"scenarios": ["trian"]}, 422, "Did you mean 'train'?"),
        ({"device": "gpu"}, 422, "Choose from: cpu, cuda"),
        ({"timeout": 0}, 422, "timeout: Input should be greater than 0"),
        ({"timeout": float("nan")}, 422, "timeout"),
        ({"backend": ["fx"]}, 422, "backend: Extra inputs"),
        ({"models": []}, 422, "models: List should have at least 1"),
        ({"models": [{"name": "m"}]}, 422, "exactly one of"),
        ({"models": [{"script": SCRIPT}]}, 422, "needs a `name`"),
        ({"models": [script("a\x00b")]}, 422, "NUL"),
        ({"models": [script("a\ud800")]}, 422, "name"),
        ({"models": [script("good"), script("bad", "x = (\n")]}, 422, "bad.py, line 1: SyntaxError"),
        ({"models": [script(text="model = 1\ndef input(): ...")]}, 422, "does not define `inputs`"),
        ({"models": [script(), script(text=SCRIPT + "#\n")]}, 422, "Two different models are named 'relu'"),
        ({"models": [{**script(), "archive": "?"}]}, 422, "not valid base64"),
        ({"models": [{**script(), "real_weights": True}]}, 422, "`real_weights` does not apply to a script"),
        ({"models": [{"name": "c", "config": {"tokenizer_class": "T"}}]}, 422, "a tokenizer's config"),
        ({"models": [{"suite": "popolar"}]}, 422, "Did you mean 'popular'?"),
        ({"environments": ["/no/such/python"]}, 422, "no Python interpreter at /no/such/python"),
    ],
)
def test_a_bad_job_is_refused_with_its_cause_and_leaves_nothing(admin, changes, status, words):
    response = post(admin, **changes)
    assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text
    assert admin.get("/api/v1/jobs").json()["jobs"] == []
    assert admin.get("/api/v1/matrix").json()["rows"] == []


@pytest.mark.parametrize(
    ("setting", "value", "status"),
    [
        ("max_request_mb", 0.0001, 413),
        ("max_script_mb", 0.00001, 413),
        ("max_cells_per_job", 1, 413),
        ("max_queued_cells", 1, 429),
    ],
)
def test_a_limit_is_refused_by_name(settings, database, setting, value, status):
    setattr(settings, setting, value)
    response = post(Web(settings, database).client("admin"), backends=["fx", "export"])
    assert (response.status_code, f"CANITRACE_{setting.upper()}" in response.json()["detail"]) == (status, True)


def test_a_body_that_declares_no_length_meets_the_same_limit(settings, database):
    settings.max_request_mb = 0.001
    response = Web(settings, database).client("admin").post("/api/v1/jobs", content=iter([b" " * 600] * 2))
    assert response.status_code == 413


def test_the_quota_frees_up_as_cells_finish(admin, settings, database):
    settings.max_queued_cells = 2
    assert [post(admin).status_code for _ in range(3)] == [202, 202, 429]
    answer_all(database)
    assert post(admin).status_code == 202


@pytest.mark.parametrize(
    ("path", "status"), [("jobs/7", 404), ("results/7", 404), ("graphs/7", 404), (f"jobs/{2**70}", 422)]
)
def test_what_does_not_exist_gets_the_same_error_format(admin, path, status):
    response = admin.get(f"/api/v1/{path}")
    assert (response.status_code, type(response.json()["detail"])) == (status, str)


def test_a_saved_suite_stands_for_its_models(admin):
    saved = admin.put("/api/v1/suites/ours", json={"models": [script("b"), {"architecture": "bert"}]}).json()
    assert saved["models"] == ["arch:bert", "b"]
    job_id = post(admin, models=[{"suite": "ours"}, {"suite": "examples"}]).json()["id"]
    assert admin.get(f"/api/v1/jobs/{job_id}").json()["total"] == 2 + 11
    assert admin.delete("/api/v1/suites/ours").status_code == 204
    assert admin.put("/api/v1/suites/popular", json={"models": [script()]}).status_code == 422
