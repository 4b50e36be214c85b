"""What is stored may name a backend that this canitrace lacks. All of it opens, and none of it runs."""

import hashlib
import re
from html import unescape

import pytest
from fastapi.routing import iter_route_contexts

from canitrace.app.services import jobs
from canitrace.app.services.bisect import reports
from canitrace.app.services.sweeps import runs, views
from canitrace.app.services.tokens import LOCAL_ADMIN
from tests.support.lost_backends import LOST, add_bisect, lose_backend, seed
from tests.support.web import Web, elements_of, form_on, text_of

REFUSAL = f"This canitrace has no backend {LOST!r}"


@pytest.fixture
def admin(lab):
    seed(lab)
    lose_backend(lab.database, "fx")
    return Web(lab.settings, lab.database).client("admin")


def test_every_route_opens_and_every_link_leads_somewhere(lab, admin):
    ids = {"key": admin.get("/api/v1/causes").json()["causes"][0]["key"], "name": "examples"}
    ids["digest"] = hashlib.sha256(b"weights").hexdigest()
    admin.put(f"/api/v1/files/{ids['digest']}", content=b"weights").raise_for_status()
    needed = {"new": "result=1"} | dict.fromkeys(["compare", "report"], "before=ours&after=next")
    needed |= dict.fromkeys(["diff", "diff.csv", "candidates"], "a=1&b=1")
    paths = [route.path for route in iter_route_contexts(admin.app.routes) if "GET" in (route.methods or ())]
    todo = [re.sub(r"{(\w+)(:\w+)?}", lambda found: ids.get(found[1], "1"), path) for path in paths]
    todo = [f"{path}?{needed.get(path.rpartition('/')[2], '')}" for path in todo]
    todo += [
        f"{path}&backend={LOST}" for path in todo if re.search(r"(/|matrix.*|causes.*|changes|compare|svg)\?", path)
    ]
    seen, failed, showing = set(), {}, set()
    while todo:
        path = todo.pop(0)
        # One of each shape: the same path with the same parameters, whatever their values.
        shape = re.sub(r"=[^&]*", "", path)
        if shape in seen or shape.count("&") > 3:
            continue
        seen.add(shape)
        response = admin.get(path)
        if response.status_code != 200:
            failed[path] = response.status_code, text_of(response)[-200:]
        elif LOST in unescape(response.text):
            showing.add(response.url.path)
            if "html" in response.headers["content-type"]:
                links = (each.get("href", "").partition("#")[0] for each in elements_of(response, "a"))
                todo += [link for link in links if link.startswith("/")]
    assert "makes no file" in failed.pop("/api/v1/results/1/artifact?")[1]
    assert "has not been shrunk" in failed.pop("/api/v1/results/1/shrink?")[1]
    assert failed == {}
    both = ["/results/1", "/models/1", "/sweeps/1", "/changes", "/bisects/1", "/compare", "/causes"]
    expected = {
        "/",
        "/jobs/1",
        "/api/v1/matrix",
        "/graphs/1",
        "/sweeps/1/edit",
        *both,
        *(f"/api/v1{path}" for path in both),
    }
    assert expected - showing == set()


def test_filters_take_its_name_and_still_refuse_a_typo(admin):
    for path in ("/", "/causes", "/changes", "/compare"):
        chosen = elements_of(admin.get(path, params={"backend": LOST}), "option")
        assert {"value": LOST, "selected": None} in chosen, path
    assert f"backend-{LOST}" in [each.get("id") for each in elements_of(admin.get("/models/1"), "tr")]
    lists = ["/causes", "/changes", "/compare", "/api/v1/matrix", "/api/v1/causes", "/api/v1/changes"]
    for path in ("/", *lists, "/api/v1/matrix.csv", "/api/v1/compare", "/badges/1.svg"):
        refused = admin.get(
            path,
            params={"backend": "exprot", "before": "ours", "after": "next"}
            if "compare" in path
            else {"backend": "exprot"},
        )
        assert (refused.status_code, "Did you mean 'export'?" in text_of(refused)) == (422, True), path


def test_each_way_to_run_it_again_is_refused(lab, admin):
    regressed, job_count = lab.found[0].after.id, len(lab.read(jobs.recent, 100))
    scope = {"before": "ours", "after": "next", "backend": LOST, "run": "missing"}
    for response in (
        *(
            admin.post(f"{root}/results/{regressed}/{verb}")
            for root in ("", "/api/v1")
            for verb in ("rerun", "diagnose")
        ),
        admin.post("/bisects/new", data={"result": regressed, "first": "2.7", "last": "2.8"}),
        admin.post("/api/v1/bisects", json={"result": regressed, "from": "2.7", "to": "2.8"}),
        admin.post("/api/v1/jobs/1/confirm", json={"results": [1]}),
        admin.post("/compare", data=scope),
        admin.post("/api/v1/compare", json=scope),
    ):
        assert (response.status_code, REFUSAL in text_of(response)) == (422, True), response.url
    # Its box is still ticked, so that saving does not drop it unseen.
    refused = admin.post("/sweeps/1/edit", data=form_on(admin.get("/sweeps/1/edit"), "/sweeps/1/edit"))
    assert (refused.status_code, "Unknown backend 'later'" in text_of(refused)) == (422, True)
    assert len(lab.read(jobs.recent, 100)) == job_count


def test_buttons_run_the_other_backends(lab, admin):
    page = admin.get("/")
    (cell,) = {each["value"] for each in elements_of(page, "button") if each.get("name") == "cell"}
    admin.post("/matrix/run", data=form_on(page, "/matrix/run") | {"cell": cell})
    admin.post("/compare", data={"before": "ours", "after": "next", "run": "missing"})
    assert [job.total for job in lab.read(jobs.recent, 2)] == [2, 1]
    assert admin.get("/api/v1/compare?before=ours&after=next").json()["all_clear"] == "no"


def test_a_sweep_runs_its_other_backends_and_is_never_clear(lab):
    lab.make(job={"backends": ["fx", "export"]})
    lab.make(name="alone")
    lab.run()
    lose_backend(lab.database, "fx")
    lab.point("ours", "2.8.0")
    lab.run()
    assert (lab.last_run.all_clear, [gap.backend for gap in lab.last_run.not_known]) == ("not_known", [LOST])
    assert [each.backend for each in lab.asked] == ["export"]
    lab.run("alone")
    assert (lab.last_run.state, lab.last_run.all_clear, REFUSAL in lab.last_run.problem) == (
        "failed",
        "not_known",
        True,
    )


def test_a_run_and_a_bisect_that_were_under_way_come_to_an_end(lab):
    lab.make()
    lab.run()
    lab.point("ours", "2.8.0")
    lab.truth = {("relu", "2.8.0"): "fail"}
    run_id = lab.write(runs.run_now, LOCAL_ADMIN, "watch").id
    lab.scheduler.advance_runs()
    lab.work()
    add_bisect(lab, 1)
    lose_backend(lab.database, "fx")
    lab.settle()
    run, bisect = lab.read(views.run_view, run_id), lab.read(reports.view, 1)
    assert (run.all_clear, REFUSAL in run.problem) == ("not_known", True)
    assert (bisect.state, REFUSAL in bisect.problem) == ("failed", True)
