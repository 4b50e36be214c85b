"""Hub models, through the real client library against a hub on loopback."""

import json
import sys

import pytest

from tests.support.hub import LENT_CODE, Repository, borrowing_from, local_hub
from tests.support.processes import free_port, serving
from tests.support.store import script

TINY = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
DECLARING = """
# /// script
# [tool.canitrace]
# hub = ["org/weights"]
# ///
import torch
from transformers import AutoModel

model = AutoModel.from_pretrained("org/weights")


def inputs():
    return (torch.arange(6)[None],), {}
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    from transformers import BertConfig, BertModel

    saved = tmp_path_factory.mktemp("saved")
    BertModel(BertConfig(**TINY)).save_pretrained(saved)
    weights = {path.name: path.read_bytes() for path in saved.iterdir()} | {"pytorch_model.bin": b"a pickle"}
    config = {"config.json": weights["config.json"]}
    repositories = {
        "org/weights": Repository(weights),
        "org/moving": Repository(weights),
        "org/private": Repository(config, token="hf_ours"),
        "org/gated": Repository(config, token="hf_theirs", gated=True),
        "org/closing": Repository(weights),
        "org/lender": Repository(LENT_CODE | weights),
        "org/borrower": Repository(borrowing_from("org/lender") | {"consolidated.safetensors": b"a copy"}),
        "org/own": Repository(borrowing_from("org/own") | LENT_CODE),
        "org/voices": Repository({"voice.onnx": b""}),
    }
    with local_hub(repositories) as hub:
        yield hub


@pytest.fixture(scope="module")
def server(hub, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ENDPOINT", hub.url)
        patch.setenv("HF_TOKEN", "hf_ours")
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hf")))
        with serving(tmp_path_factory.mktemp("home"), slots=1) as server:
            yield server


def run(server, model):
    job_id = server.submit(models=[model], environments=[sys.executable], backends=["export"])
    (result,) = server.finished_results(job_id)
    return result


def refusal(server, repository):
    job = {"models": [{"hub": repository}], "environments": [sys.executable]}
    response = server.client.post("/api/v1/jobs", json=job)
    return response.status_code, response.json()["detail"]


def test_a_hub_model_needs_only_its_config_and_is_pinned_to_a_commit(server, hub):
    hub.downloads.clear()
    first = run(server, {"hub": "https://huggingface.co/org/moving/tree/main"})
    assert (first["model"], first["verdict"], set(hub.downloads)) == ("hub:org/moving", "pass", {"config.json"})
    assert run(server, {"hub": "org/moving"})["reused"]
    hub.repositories["org/moving"].push({"config.json": json.dumps({"model_type": "electra", **TINY}).encode()})
    moved = run(server, {"hub": "org/moving"})
    assert (moved["reused"], moved["recipe"]["model_class"].startswith("Electra")) == (False, True)


def test_real_weights_and_a_scripts_declared_repository_come_as_safetensors_only(server, hub):
    hub.downloads.clear()
    assert run(server, {"hub": "org/weights", "real_weights": True})["verdict"] == "pass"
    assert run(server, script("declaring", DECLARING))["verdict"] == "pass"
    # Each submission reads the config too.
    assert sorted(hub.downloads) == [*["config.json"] * 3, "model.safetensors"]


def test_code_from_another_repository_is_pinned_in_the_revision(server, hub):
    model, lender = {"hub": "org/borrower", "remote_code": True, "real_weights": True}, hub.repositories["org/lender"]
    hub.downloads.clear()
    first = run(server, model)
    assert (first["verdict"], first["recipe"]["model_class"]) == ("pass", "LentModel"), first["summary"]
    assert set(hub.downloads) == {*LENT_CODE, *borrowing_from("org/lender")}
    assert run(server, model)["reused"]
    pinned = lender.commit
    lender.push({"modeling_lent.py": LENT_CODE["modeling_lent.py"] + b"raise ValueError('moved on')"})
    moved = run(server, model)
    assert (moved["verdict"], "moved on" in moved["summary"]) == ("broken", True)
    for result, commit in ((first, pinned), (moved, lender.commit)):
        assert commit in server.client.get(f"/api/v1/results/{result['id']}/repro").text
    lender.push(LENT_CODE)


def test_a_repository_that_names_itself_runs_the_code_of_its_own_commit(server, hub):
    own = hub.repositories["org/own"]
    earlier = own.commit
    own.push({"modeling_lent.py": b"raise ValueError"})
    assert run(server, {"hub": f"org/own@{earlier}", "remote_code": True})["verdict"] == "pass"


def test_a_scripts_declared_repository_brings_the_code_that_it_borrows(server):
    text = DECLARING.replace('("org/weights")', '("org/weights", trust_remote_code=True)')
    result = run(server, script("borrowing", text.replace("org/weights", "org/borrower")))
    assert result["verdict"] == "pass", result["summary"]


def test_a_repository_gated_after_submission_is_the_machines_fault_until_access_is_given(server, hub):
    hub.repositories["org/later"] = later = Repository(hub.repositories["org/weights"].files)
    server.client.put("/api/v1/suites/later", json={"models": [{"hub": "org/later"}]}).raise_for_status()
    later.gated, later.token = True, "hf_theirs"
    refused = run(server, {"suite": "later"})
    assert (refused["verdict"], refused["fault"], "is gated" in refused["summary"]) == ("error", "machine", True)
    later.token = "hf_ours"
    assert run(server, {"suite": "later"})["verdict"] == "pass"


def test_a_rate_limit_on_the_worker_is_the_machines_fault_and_is_not_reused(server, hub, monkeypatch):
    hub.repositories["org/busy"] = busy = Repository(hub.repositories["org/weights"].files)
    # Only the worker asks for the list of a commit's files.
    listing = f"/revision/{busy.commit}"
    monkeypatch.setattr(hub, "refuse", lambda path: (429, {"Retry-After": 0}) if listing in path else None)
    refused = run(server, {"hub": "org/busy"})
    assert (refused["verdict"], refused["fault"], "rate limit" in refused["summary"]) == ("error", "machine", True)
    monkeypatch.undo()
    assert run(server, {"hub": "org/busy"})["verdict"] == "pass"


def test_the_hub_token_serves_admins_only(server):
    assert run(server, {"hub": "org/private"})["verdict"] == "pass"
    secret = server.client.post("/api/v1/tokens", json={"name": "colleague"}).json()["secret"]
    job = {"models": [{"hub": "org/private"}], "environments": ["2.8"]}
    response = server.client.post("/api/v1/jobs", json=job, headers={"Authorization": f"Bearer {secret}"})
    assert (response.status_code, "Only an admin's job may use HF_TOKEN" in response.text) == (422, True)


def test_the_hub_token_fetches_nothing_for_a_submitters_script_in_an_admins_job(server, hub):
    secret = server.client.post("/api/v1/tokens", json={"name": "author"}).json()["secret"]
    suite = {"models": [script("closing", DECLARING.replace("org/weights", "org/closing"))]}
    headers = {"Authorization": f"Bearer {secret}"}
    server.client.put("/api/v1/suites/theirs", json=suite, headers=headers).raise_for_status()
    hub.repositories["org/closing"].token = "hf_ours"
    hub.downloads.clear()
    assert (run(server, {"suite": "theirs"})["verdict"], hub.downloads) == ("error", [])


@pytest.mark.parametrize(
    ("repository", "words"),
    [
        ("org/missing", "does not exist, or is private"),
        ("org/gated", "is gated"),
        ("org/weights@v9", "no such revision"),
        ("org/voices", "has no config.json"),
    ],
)
def test_a_repository_that_cannot_be_used_is_refused_with_the_cause(server, repository, words):
    status, detail = refusal(server, repository)
    assert (status, words in detail) == (422, True), detail


def test_a_hub_that_cannot_be_reached_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    with serving(tmp_path) as server:
        status, detail = refusal(server, "org/weights")
    assert (status, "The hub cannot be reached for org/weights" in detail) == (503, True)
