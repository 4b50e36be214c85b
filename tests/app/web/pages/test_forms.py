"""What the pages' forms do."""

import codecs
import re

import pytest

from canitrace.app.rules.archives import pack
from canitrace.app.store.tables.environments import Pin
from tests.support import showcase
from tests.support.showcase import MARKUP
from tests.support.store import SCRIPT, add_column, notebook, submit
from tests.support.web import Web, elements_of, form_on, text_of

FORM = {"kind": "script", "name": "net", "environments": "2.8", "backends": ["fx", "export"], "scenarios": "default"}


@pytest.fixture
def web(settings, database):
    add_column(database, "2.8", "2.8.0")
    return Web(settings, database)


def filled_in(response):
    inputs = [each for each in elements_of(response, "input") if each.get("value")]
    chosen = [each for each in inputs if each.get("type") not in ("checkbox", "radio") or "checked" in each]
    return {(each["name"], each["value"]) for each in chosen}


def test_a_script_is_the_same_revision_pasted_or_uploaded_however_it_was_saved(web):
    submitter, windows = web.client("submitter"), SCRIPT.replace("\n", "\r\n")
    assert submitter.post("/submit", data=FORM | {"script": windows}).url.path == "/jobs/1"
    for content in (codecs.BOM_UTF8 + windows.encode(), windows.encode("utf-16")):
        response = submitter.post("/submit", data=FORM | {"name": ""}, files={"script_file": ("net.py", content)})
        assert response.url.path.startswith("/jobs/")
    config = ("tiny.json", '{"model_type": "bert"}'.encode("utf-16"))
    submitter.post("/submit", data=FORM | {"kind": "config", "name": ""}, files={"config_file": config})
    submitter.post("/submit", data=FORM | {"kind": "architecture", "architecture": "vit, gpt2", "script": "ignored"})
    models = submitter.get("/api/v1/models").json()["models"]
    assert [model["name"] for model in models] == ["net", "tiny", "arch:gpt2", "arch:vit"]
    assert len(submitter.get("/api/v1/models/1/revisions").json()["revisions"]) == 1
    assert submitter.get("/api/v1/models/1").json()["text"] == SCRIPT


def test_a_notebook_or_an_issue_is_run_as_written_pasted_or_uploaded(web):
    submitter = web.client("submitter")
    form = form_on(submitter.get("/submit"), "/submit") | {"name": "", "max_calls": "7"}
    for name, text in {"demo.ipynb": notebook("%time x = 1"), "bug.md": "See:\n```\nimport torch\n```"}.items():
        pasted = {"name": name.partition(".")[0], "script": text.replace("\n", "\r\n")}
        submitter.post("/submit", data=form | pasted)
        job = submitter.post("/submit", data=form, files={"script_file": (name, text.encode("utf-16"))}).url.path
        (cell,) = submitter.get(f"/api/v1{job}/cells").json()["cells"]
        source = submitter.get(f"/api/v1/models/{cell['model_id']}").json()["source"]
        assert (cell["backend"], source["origin"], source["max_calls"]) == ("as_written", name, 7)
        assert cell["revision_id"] == cell["model_id"]
    assert "holds no Python" in text_of(submitter.post("/submit", data=form, files={"script_file": ("a.md", b"Hi")}))


def test_a_refused_form_names_the_cause_and_keeps_what_was_typed_and_uploaded(web):
    submitter = web.client("submitter")
    typed = FORM | {"script": SCRIPT, "timeout": "90", "fresh": "true"}
    for change, status, words in [
        ({"script": " "}, 422, "Paste a script"),
        ({"name": ""}, 422, "Give the model a name"),
        ({"script": "model = 1\ndef input(): ..."}, 422, "does not define `inputs`"),
        ({"backends": []}, 422, "at least one backend"),
        ({"more_environments": "latets"}, 422, "Did you mean 'latest'?"),
        ({"timeout": "soon"}, 422, "“Seconds for each cell” must be a number"),
        ({"requirements": "requests"}, 403, "CANITRACE_ALLOWED_PACKAGES"),
    ]:
        response = submitter.post("/submit", data=typed | change)
        assert (response.status_code, words in text_of(response)) == (status, True), change
        assert ("fresh", "true") in filled_in(response)

    broken = f"# {MARKUP}\ndef (:\n"
    files = {"script_file": ("net.py", broken.encode()), "archive_file": ("more.zip", pack({"helper.py": b"x = 1"}))}
    response = submitter.post("/submit", data=typed, files=files)
    assert "net.py, line 2: SyntaxError" in text_of(response)
    assert f"# {MARKUP} def (:" in text_of(response)
    kept = filled_in(response)
    assert {value for name, value in kept if name == "backends"} == {"fx", "export"}
    assert submitter.get("/api/v1/jobs").json()["jobs"] == []
    submitter.post("/submit", data=typed | {"archive": dict(kept)["archive"]})
    assert submitter.get("/api/v1/models/1", params={"file": "helper.py"}).json()["text"] == "x = 1"


def test_the_estimate_counts_cells_and_downloads_and_stores_nothing(web, database):
    with database.write() as session:
        session.add(Pin(environment_id=1, variant="linux", python="3.11", packages={}, sizes={"torch": 2 * 10**8}))
    submitter = web.client("submitter")
    form = FORM | {"kind": "suite", "suite": "examples", "more_environments": "2.9", "requirements": "einops"}
    for response in (
        submitter.post("/submit/estimate", data=form),
        submitter.post("/submit", data=form | {"preview": 1}),
    ):
        for words in ("44 cells", "torch 2.8.0 with transformers 4.57.3 (200 MB)", "the environment 2.9", "einops"):
            assert words in text_of(response)
    job = {"models": [{"hub": "some/model"}, {"suite": "transformers"}], "environments": ["2.8"]}
    estimate = submitter.post("/api/v1/jobs/estimate", json=job).json()
    assert (estimate["cells"], estimate["every_architecture"]) == (10, True)
    assert estimate["downloads"][1]["what"] == "the config of some/model, from the hub"
    assert len(submitter.get("/api/v1/environments").json()["environments"]) == 1
    assert submitter.get("/api/v1/models").json()["total"] == 0


def test_a_token_is_shown_once_and_an_environment_in_use_is_not_removed(web, database, settings):
    admin = web.client("admin")
    made = admin.post("/tokens", data={"name": "laptop", "role": "reader"})
    (secret,) = set(re.findall(r"cit_\w+", made.text))
    assert made.headers["cache-control"] == "no-store"
    assert secret not in admin.get("/tokens").text
    assert "is taken" in text_of(admin.post("/tokens", data={"name": "laptop"}))
    theirs = {"Authorization": f"Bearer {secret}"}
    assert admin.get("/jobs", headers=theirs).status_code == 200
    admin.post("/tokens/2/revoke")
    assert admin.get("/jobs", headers=theirs).status_code == 401

    refused = admin.post("/environments", data={"spec": "1.9", "name": "old"})
    assert ("too old" in text_of(refused), ("name", "old") in filled_in(refused)) == (True, True)
    job_id = submit(database, settings, environments=["2.8"])
    assert f"Job {job_id} still has cells" in text_of(admin.post("/environments/1/remove"))
    assert "cancelled" in text_of(admin.post(f"/jobs/{job_id}/cancel"))
    assert "There are no environments yet" in text_of(admin.post("/environments/1/remove"))


def test_every_form_needs_its_role_and_proof_that_it_came_from_our_page(web, database, settings):
    cause = showcase.seed(database, settings)["cause"]
    admins = ["/tokens", "/tokens/1/revoke", "/environments", "/environments/1/remove", "/models/1/remove"]
    admins += ["/jobs/1/cancel"]
    submitters = ["/submit", "/submit/estimate", "/matrix/run", "/results/1/rerun", cause]
    browser = web.client()
    browser.get("/sign-in", params={"token": web.secret("admin")})
    for client, paths in [
        (browser, admins + submitters),
        (web.client("reader"), admins + submitters),
        (web.client("submitter"), admins),
    ]:
        assert {path: client.post(path).status_code for path in paths} == dict.fromkeys(paths, 403)
