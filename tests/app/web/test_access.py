"""Who may do what, and from where."""

import base64
import re
import sys

import pytest
from sqlalchemy import select

from canitrace.app.rules.archives import pack
from canitrace.app.services.environments import resolve
from canitrace.app.store.tables.tokens import Token
from tests.support.store import script
from tests.support.web import Web

JOB = {"models": [script()], "environments": ["ours"], "backends": ["fx"]}


@pytest.fixture
def web(settings, database):
    resolve(database, settings, sys.executable, name="ours")
    return Web(settings, database)


def routes(web):
    for path, operations in web.app.openapi()["paths"].items():
        for method in operations:
            yield method.upper(), re.sub(r"\{\w+\}", "1", path)


def signed_in_browser(web, role="submitter"):
    browser = web.client()
    browser.get("/sign-in", params={"token": web.secret(role)})
    return browser


def test_every_route_but_the_health_checks_needs_a_token(web):
    anyone = web.client()
    open_routes = {path for method, path in routes(web) if anyone.request(method, path).status_code != 401}
    assert open_routes == {"/healthz", "/readyz"}
    assert [anyone.get(path).status_code for path in ("/", "/jobs/1", "/results/1")] == [401] * 3


def test_a_reader_can_change_nothing(web):
    reader = web.client("reader")
    assert reader.get("/api/v1/matrix").status_code == 200
    changing = [(method, path) for method, path in routes(web) if method != "GET"]
    assert {route: status for route in changing if (status := reader.request(*route).status_code) != 403} == {}


def test_a_public_dashboard_can_be_read_by_anyone_but_not_changed(web, settings):
    settings.public = True
    anyone = web.client()
    assert [anyone.get(path).status_code for path in ("/", "/api/v1/matrix", "/api/v1/tokens")] == [200, 200, 403]
    assert anyone.post("/api/v1/jobs", json=JOB).status_code == 401


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"environments": [sys.executable]}, "use a Python by its path"),
        ({"environments": ["torch==2.8.0,requests==2.0"]}, "install requests"),
        ({"models": [{**script(), "requirements": ["Requests"]}]}, "install requests"),
        (
            {"models": [script(text='# /// script\n# dependencies = ["requests"]\n# ///\nmodel = inputs = 1')]},
            "requests",
        ),
        (
            {
                "models": [
                    {
                        **script(),
                        "requirements": ["timm-1.0-py3-none-any.whl"],
                        "archive": base64.b64encode(pack({"timm-1.0-py3-none-any.whl": b""})).decode(),
                    }
                ]
            },
            "a wheel of your own",
        ),
    ],
)
def test_only_an_admin_chooses_what_is_installed(web, change, words):
    response = web.client("submitter").post("/api/v1/jobs", json=JOB | change)
    assert (response.status_code, words in response.json()["detail"]) == (403, True)


@pytest.mark.parametrize(
    "text", ["--index-url=http://127.0.0.1:9", "timm @ http://127.0.0.1:9/t.whl", "timm\n-e .", "./timm"]
)
def test_a_requirement_is_never_an_option_or_an_address(web, text):
    job = JOB | {"models": [{**script(), "requirements": [text]}]}
    assert web.client("admin").post("/api/v1/jobs", json=job).status_code == 422


def test_a_submitter_cancels_and_removes_only_their_own(web):
    one, other = web.client("submitter", "one"), web.client("submitter", "other")
    job_id = one.post("/api/v1/jobs", json=JOB).json()["id"]
    assert other.post(f"/api/v1/jobs/{job_id}/cancel").status_code == 403
    assert other.delete("/api/v1/models/1").status_code == 403
    assert one.post(f"/api/v1/jobs/{job_id}/cancel").json()["state"] == "cancelled"
    assert one.delete("/api/v1/models/1").status_code == 204


def test_tokens_are_stored_hashed_and_revoking_one_ends_its_sessions(web, database):
    admin = web.client("admin")
    made = admin.post("/api/v1/tokens", json={"name": "laptop", "role": "reader"}).json()
    with database.read() as session:
        assert made["secret"] not in str(session.execute(select(Token.__table__)).all())
    browser = web.client()
    assert browser.get("/sign-in", params={"token": made["secret"]}).status_code == 200
    admin.delete(f"/api/v1/tokens/{made['id']}")
    assert browser.get("/api/v1/matrix").status_code == 401
    assert browser.get("/api/v1/matrix", headers={"Authorization": f"Bearer {made['secret']}"}).status_code == 401


def test_a_session_cookie_alone_submits_nothing(web):
    browser = signed_in_browser(web)
    assert browser.post("/api/v1/jobs", json=JOB).status_code == 403
    assert browser.post("/api/v1/jobs", json=JOB, headers={"X-CSRF-Token": "guess"}).status_code == 403
    proof = re.search(r'name="csrf_token" value="(\w+)"', browser.get("/").text)[1]
    assert browser.post("/api/v1/jobs", json=JOB, headers={"X-CSRF-Token": proof}).status_code == 202


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_sites_page_submits_nothing(web, headers):
    assert web.client("admin").post("/api/v1/jobs", json=JOB, headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("127.0.0.1:8000", 200),
        ("[::1]:8000", 200),
        ("other.example", 400),
        ("localhost.other.example", 400),
        ("a@localhost", 400),
    ],
)
def test_only_known_host_names_are_answered(web, host, status):
    assert web.client("reader").get("/api/v1/matrix", headers={"Host": host}).status_code == status


def test_guessing_tokens_is_cut_off_without_locking_out_those_at_work(settings, database):
    settings.max_failed_sign_ins = 3
    web = Web(settings, database)
    at_work, new = web.client("reader", "at work"), web.client("reader", "new")
    assert at_work.get("/api/v1/jobs").status_code == 200
    guesses = [web.client().get("/api/v1/jobs", headers={"Authorization": f"Bearer {n}"}) for n in range(4)]
    assert [guess.status_code for guess in guesses] == [401, 401, 401, 429]
    assert (at_work.get("/api/v1/jobs").status_code, new.get("/api/v1/jobs").status_code) == (200, 429)
