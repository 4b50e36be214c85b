"""What the hub refuses, on submission and on the worker: gates, tokens and rate limits."""

import time

import pytest
from huggingface_hub import constants

from canitrace.app.errors import BadInputError, CanitraceError, TooLargeError
from canitrace.app.services.models import hub as service
from canitrace.app.services.models import hub_refusals
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.hub_refusals import RateLimitedError
from canitrace.probe.contract import ModelKind, ModelSource
from tests.support.hub import LENT_CODE, Repository, as_json, borrowing_from, hub_for_this_process

FINE_GRAINED = "Please enable access to public gated repositories in your fine-grained token settings."


@pytest.fixture
def hub(monkeypatch, tmp_path):
    repositories = {"org/model": Repository(borrowing_from("org/lender")), "org/lender": Repository(LENT_CODE)}
    with hub_for_this_process(repositories) as hub:
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setattr(hub_refusals, "_paused_until", {})
        monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
        monkeypatch.setenv("HF_TOKEN", "hf_ours")
        yield hub


def submit(admin=True):
    return service.pin_model_code(service.pin("org/model", "main", admin), admin)


@pytest.fixture
def fetch(hub, tmp_path):
    def fetch(admin=True, real_weights=False):
        commit = hub.repositories["org/model"].commit
        source = ModelSource(ModelKind.HUB, hub_id="org/model", hub_commit=commit, real_weights=real_weights)
        service.fetch_for(Draft("model", source), tmp_path / "cache", admin)

    return fetch


@pytest.fixture(params=["submission", "worker"])
def ask(request, fetch):
    return submit if request.param == "submission" else fetch


def limit(seconds):
    return 429, {"RateLimit": f'"api";r=0;t={seconds}', "RateLimit-Policy": '"fixed window";"api";q=500;w=300'}


@pytest.mark.parametrize(
    ("admin", "token", "words"),
    [(False, "hf_theirs", "Only an admin's job"), (True, "hf_ours", "has no access yet"), (True, "", "set HF_TOKEN")],
)
def test_a_gate_is_named_with_the_way_through_it(hub, ask, monkeypatch, admin, token, words):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.repositories["org/model"].gated, hub.repositories["org/model"].token = True, "hf_theirs"
    with pytest.raises(BadInputError, match=f"org/model is gated.*{words}"):
        ask(admin)


@pytest.mark.parametrize(
    ("status", "message", "words"),
    [
        (403, FINE_GRAINED, "refuses access.*fine-grained"),
        (403, "Access to this resource is disabled.", "has disabled"),
        (401, "Invalid credentials in Authorization header", "does not accept HF_TOKEN"),
    ],
)
def test_a_refused_file_is_not_taken_for_a_network_fault(hub, ask, status, message, words):
    hub.refuse = lambda path: (status, {"X-Error-Message": message}) if "/resolve/" in path else None
    with pytest.raises(CanitraceError, match=words):
        ask()


def test_the_token_opens_borrowed_code_to_admins_only(hub):
    lender = hub.repositories["org/lender"]
    lender.token = "hf_ours"
    with pytest.raises(BadInputError, match=r"takes its code from another.*org/lender.*Only an admin's job"):
        submit(admin=False)
    assert {token for _, token in hub.requests} == {""}
    assert [*map(str, submit())] == [f"org/lender@main@{lender.commit}@code"]


def test_a_tokenizers_code_that_has_gone_does_not_stop_the_model(hub):
    hub.repositories["org/model"].push({"tokenizer_config.json": as_json(auto_map=["org/gone--t.T", None])})
    assert [each.repository for each in submit()] == ["org/lender"]


@pytest.mark.parametrize(
    ("config", "error", "words"),
    [
        (as_json(auto_map={"AutoModel": "../api/x--m.M"}), BadInputError, "is not a hub id"),
        (as_json(auto_map={str(n): f"org/r{n}--m.M" for n in range(9)}), BadInputError, "the limit is 8"),
        (b" " * 10_000_001, TooLargeError, "over 10 MB"),
    ],
    ids=["path", "many", "large"],
)
def test_a_config_cannot_send_us_far(hub, config, error, words):
    hub.repositories["org/model"].push({"config.json": config})
    with pytest.raises(error, match=words):
        submit()
    assert len(hub.requests) == 2


@pytest.mark.parametrize(("bucket", "requests"), [("/api/", 1), ("/resolve/", 2)])
def test_a_rate_limit_refuses_submissions_at_once_and_the_hub_is_left_alone(hub, bucket, requests):
    hub.refuse = lambda path: limit(200) if bucket in path else None
    for _ in range(3):
        with pytest.raises(RateLimitedError, match=r"rate limit.*Try again in \d+ s") as raised:
            submit(admin=False)
        assert 100 < raised.value.seconds <= 201
    assert len(hub.requests) == requests
    hub.refuse = lambda path: None
    assert submit(admin=True)


@pytest.mark.parametrize("bucket", ["/api/", "/resolve/"])
def test_a_worker_sits_out_a_rate_limit(hub, fetch, bucket):
    until = time.monotonic() + 0.9
    hub.refuse = lambda path: limit(0) if bucket in path and time.monotonic() < until else None
    fetch()
    assert ("config.json" in hub.downloads, len(hub.requests) < 12) == (True, True)


def test_a_fetch_that_was_refused_is_not_taken_for_whole(hub, fetch):
    fetch()
    hub.requests.clear()
    hub.refuse = lambda path: (429, {"Retry-After": 3000})
    for _ in range(2):
        with pytest.raises(RateLimitedError):
            fetch(real_weights=True)
    fetch()
    assert len(hub.requests) == 1
    hub.refuse = lambda path: None
    hub_refusals._paused_until.clear()
    fetch(real_weights=True)
    assert set(hub.downloads) == set(hub.repositories["org/model"].files)


def test_a_cache_that_cannot_be_written_is_not_taken_for_a_network_fault(fetch, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(CanitraceError, match="cannot be saved: Not a directory"):
        fetch()
