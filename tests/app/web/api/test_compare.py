from tests.support.store import submit
from tests.support.web import elements_of, text_of


def test_two_columns_are_compared_and_their_regressions_confirmed(web, lab):
    client, scope = web.client("submitter"), {"before": "ours", "after": "next"}
    lab.point("next", "2.8.0")
    lab.truth = {("relu", "2.8.0"): "fail"}
    job_id = submit(lab.database, lab.settings, environments=["ours", "next"], backends=["fx", "export"])
    lab.work()
    page = client.get("/api/v1/compare", params=scope | {"limit": 1}).json()
    assert (page["blocking"], page["cells"][0]["backend"], client.get(page["next"]).json()["next"]) == (
        2,
        "export",
        None,
    )
    assert client.get("/api/v1/compare", params=scope | {"after": "nxt"}).status_code == 404
    assert (page["drift_counts"], page["to_run"]["drift"]) == ({"not_run": 1}, 1)
    started = client.post("/compare", data=scope | {"run": "missing"})
    assert "Comparing ours and next</a>: 0 of 1 eager run compared." in started.text
    lab.work()
    assert client.post("/api/v1/compare", json=scope | {"run": "missing"}).json() == {"id": None}
    from_the_page = client.post("/compare", data=scope | {"run": "confirm", "backend": "fx"})
    assert "Confirming regressions between ours and next</a>: 0 of 1 cell" in from_the_page.text
    assert client.post(f"/api/v1/jobs/{job_id}/confirm", json={"results": [10**30]}).status_code == 422
    assert client.post(f"/api/v1/jobs/{job_id}/confirm", json={"results": [page["cells"][0]["after"]["id"]]}).is_success
    lab.work()
    assert [cell["confirmed"] for cell in client.get("/api/v1/compare", params=scope).json()["cells"]] == [True, True]


def test_the_page_leaves_the_numbers_out_on_request_and_offers_the_report(web, lab):
    client, scope = web.client("submitter"), {"before": "ours", "after": "next"}
    lab.point("next", "2.8.0")
    submit(lab.database, lab.settings, environments=["ours", "next"])
    lab.work()
    assert "Not known: eager's numbers were not compared" in text_of(client.get("/compare", params=scope))
    page = client.post("/compare", data=scope | {"drift": "false", "run": "measure"})
    assert "Yes: nothing gets worse in the 1 cell compared. Eager's numbers were not compared." in text_of(page)
    as_html, as_markdown = (client.get(each["href"]) for each in elements_of(page, "a") if "download" in each)
    assert as_html.headers["content-disposition"] == 'attachment; filename="upgrade-ours-to-next.html"'
    assert "Can I upgrade from ours to next? Yes: " in text_of(as_html)
    assert as_markdown.text.startswith("# Can I upgrade from `ours` to `next`?\n\n**Yes: ")
    assert client.get("/api/v1/compare/report", params=scope | {"format": "pdf"}).status_code == 422
    assert web.client().get("/api/v1/compare/report", params=scope).status_code == 401
