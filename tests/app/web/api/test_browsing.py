"""What the pages show is in REST too."""

import sys

from tests.support import showcase
from tests.support.store import add_column, script, store_results
from tests.support.web import Web


def every_page(client, url, field):
    items = []
    while url:
        page = client.get(url).raise_for_status().json()
        assert len(page[field]) <= 2
        items, url = items + page[field], page["next"]
    return items


def test_following_next_gives_each_list_whole_and_once(database, settings):
    showcase.seed(database, settings)
    for number in range(3):
        store_results(database, settings, script("net", f"model = inputs = {number}"), {"2.8": {"fx": "fail"}})
    for _ in range(2):
        last = store_results(database, settings, "net", {"2.8": {"fx": "pass", "dynamo": "pass", "export": "fail"}})
    store_results(database, settings, "other", {"2.8": {"fx": "fail"}})
    newest = store_results(database, settings, "net", {"2.8": {"fx": "pass"}})["2.8", "fx"]
    reader = Web(settings, database).client("reader")
    result = reader.get(f"/api/v1/results/{last['2.8', 'fx']}").json()
    cause = reader.get("/api/v1/causes").json()["causes"][0]["key"]
    for path, field, count in [
        ("matrix", "rows", 15),
        ("models", "models", 15),
        (f"models/{result['model_id']}/revisions", "revisions", 4),
        (f"models/{result['model_id']}/history", "results", 10),
        (f"results/{result['id']}/history", "results", 3),
        ("causes", "causes", 9),
        (f"causes/{cause}", "blocked", 3),
        ("jobs/20/cells", "cells", 3),
    ]:
        whole = reader.get(f"/api/v1/{path}").json()
        assert (len(whole[field]), whole["next"]) == (count, None), path
        assert every_page(reader, f"/api/v1/{path}?limit=2", field) == whole[field], path
    assert reader.get(f"/api/v1/results/{result['id']}/history").json()["results"][0]["id"] == newest


def test_cells_are_run_notes_written_and_columns_changed_through_rest(database, settings):
    add_column(database, "2.8", "2.8.0")
    store_results(database, settings, "net", {"2.8": {"fx": "fail"}})
    admin = Web(settings, database).client("admin")
    job_id = admin.post("/api/v1/models/1/run", json={"column_id": 1, "backends": ["export"]}).json()["id"]
    (row,) = admin.get("/api/v1/matrix").json()["rows"]
    assert row["queued"] == [{"environment": "2.8", "backend": "export", "job_id": job_id}]
    assert admin.post("/api/v1/models/1/run", json={"column_id": 9, "backends": ["fx"]}).status_code == 422
    assert (
        admin.put(f"/api/v1/causes/{row['cells'][0]['cause']}/note", json={"note": "Known"}).json()["author"] == "admin"
    )
    assert admin.get("/api/v1/models/1").json()["cells"][0]["noted"]
    added = admin.post("/api/v1/environments", json={"spec": sys.executable, "name": "ours"}).json()
    assert (added["name"], added["kind"]) == ("ours", "adopted")
    assert admin.delete(f"/api/v1/environments/{added['id']}").status_code == 204
    assert [column["name"] for column in admin.get("/api/v1/matrix").json()["columns"]] == ["2.8"]
