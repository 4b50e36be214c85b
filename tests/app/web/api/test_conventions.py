"""What holds across the whole REST API."""

import pytest

from canitrace.app.settings import Settings
from canitrace.app.web.server import create_app
from tests.support.web import Web

MISSING_SUITE = {"models": [{"suite": "missing"}]}


@pytest.fixture(scope="module")
def document():
    return create_app(Settings(), None, None).openapi()


def test_no_two_schemas_share_a_name_so_generated_clients_hold_none_of_our_paths(document):
    assert [name for name in document["components"]["schemas"] if not name.isalpha()] == []


def test_every_body_refuses_a_misspelt_field(document):
    bodies = {
        operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        for operations in document["paths"].values()
        for operation in operations.values()
        if "application/json" in operation.get("requestBody", {}).get("content", {})
    }
    schemas = document["components"]["schemas"]
    assert {schemas[name].get("additionalProperties") for name in bodies} == {False}


def test_something_missing_that_a_body_names_is_no_404(settings, database):
    admin = Web(settings, database).client("admin")
    answers = [
        admin.post("/api/v1/jobs", json=MISSING_SUITE),
        admin.post("/api/v1/jobs/estimate", json=MISSING_SUITE),
        admin.put("/api/v1/suites/ours", json=MISSING_SUITE),
        admin.post("/api/v1/sweeps", json={"name": "ours", "cron": "@daily", "job": MISSING_SUITE}),
        admin.post("/api/v1/bisects", json={"result": 7, "from": "2.7", "to": "2.8"}),
        admin.post("/api/v1/compare", json={"before": "missing", "after": "2.8", "run": "missing"}),
        admin.post("/api/v1/environments", json={"spec": "missing"}),
    ]
    assert [answer.status_code for answer in answers] == [422] * len(answers)


def test_the_commonest_slips_with_curl_are_named(settings, database):
    admin = Web(settings, database).client("admin")

    def refusal(body, media_type="application/json"):
        return admin.post("/api/v1/jobs", content=body, headers={"Content-Type": media_type}).json()["detail"]

    assert "`Content-Type: application/json`" in refusal('{"models": []}', "application/x-www-form-urlencoded")
    assert refusal('{"models": [}') == "The body is not valid JSON: Expecting value, at character 12."
    assert refusal('{"models": ["arch:bert"]}') == 'models.0: A model is an object, such as {"architecture": "bert"}.'
