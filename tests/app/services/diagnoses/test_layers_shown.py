"""A stored layer, operator and breaks, wherever they are shown."""

import pytest
from sqlalchemy import update

from canitrace.api import text
from canitrace.app.services import results
from canitrace.app.store.tables.diagnoses import Diagnosis
from canitrace.probe.contract import Outcome, Verdict
from tests.support.diagnoses import store_diagnosis
from tests.support.layers import MARKUP, WRONG, breaks_found, fault_found
from tests.support.store import add_column, store_results
from tests.support.web import Web, elements_of, text_of

TITLE = f"inductor, lowerings: {MARKUP}"


@pytest.fixture
def ids(database, settings):
    add_column(database, "2.8", "2.8.0")
    table = {
        "compile": WRONG,
        "inductor": WRONG,
        "aot_eager": WRONG,
        "dynamo_breaks": Outcome(Verdict.PARTIAL, "1 break"),
    }
    return {backend: found for (_, backend), found in store_results(database, settings, "net", {"2.8": table}).items()}


@pytest.fixture
def web(database, settings):
    return Web(settings, database).browser("reader")


def test_the_layer_is_shown_with_a_cause_that_keeps_its_key(database, ids, web):
    [before] = web.get("/api/v1/causes").json()["causes"]
    store_diagnosis(database, ids["compile"], fault_found())
    store_diagnosis(database, ids["inductor"], fault_found(layer=None))
    [cause] = web.get("/api/v1/causes").json()["causes"]
    assert cause == before | {"layers": [{"title": TITLE, "cells": 1, "example_result_id": ids["compile"]}]}
    [model] = web.get(f"/api/v1/causes/{cause['key']}").json()["blocked"]
    assert {cell["backend"]: cell["layer"] for cell in model["cells"]} == {
        "aot_eager": None,
        "compile": TITLE,
        "inductor": None,
    }
    for page in ("/causes", f"/causes/{cause['key']}"):
        assert f"{TITLE} in 1 cell; not known in 2 cells" in text_of(web.get(page))


def test_the_result_the_report_and_the_command_give_the_layer_and_the_operator(database, ids, web):
    store_diagnosis(database, ids["compile"], fault_found())
    address = f"/results/{ids['compile']}"
    result = web.get(f"/api/v1{address}").json()
    assert (result["verdict"], result["layer"], result["diagnosis"]["operator"]["mark"]["node"]) == ("wrong", TITLE, 2)
    with database.read() as session:
        view = results.detail(session, ids["compile"])
    printed = text._diagnosis(view, view.diagnosis, None).plain
    for shown in (text_of(web.get(address)), web.get(f"/api/v1{address}/report").text, printed):
        for words in (TITLE, "aten.mul(float32[3], 2)", "net.py:4", "return x.sin() * 2", "4 at [2]"):
            assert words in shown


def test_the_drawing_marks_the_operator_for_that_result_alone(database, ids, web):
    store_diagnosis(database, ids["compile"], fault_found())
    [graph] = web.get(f"/api/v1/results/{ids['compile']}").json()["graphs"]

    def marks(backend, file=""):
        page = web.get(f"/graphs/{graph['id']}{file}?result={ids[backend]}")
        return sum(each.get("class") == "differs" for each in elements_of(page, "rect"))

    assert (marks("compile"), marks("compile", "/drawing.svg"), marks("inductor")) == (1, 1, 0)


def test_a_partial_is_diagnosed_and_its_breaks_are_shown(database, ids, web):
    store_diagnosis(database, ids["dynamo_breaks"], breaks_found())
    page = text_of(web.get(f"/results/{ids['dynamo_breaks']}"))
    for words in ("Ends 3 of the 4 graph runs", MARKUP, "with capture scalar outputs, which leaves 0 breaks"):
        assert words in page


def test_a_diagnosis_that_was_stored_without_them_still_opens(database, ids, web):
    store_diagnosis(database, ids["compile"], "no cache")
    with database.write() as session:
        session.execute(update(Diagnosis).values(findings={"notes": ["From before."], "faults": [], "repros": {}}))
    assert web.get(f"/api/v1/results/{ids['compile']}").json()["layer"] is None
    assert "From before." in text_of(web.get(f"/results/{ids['compile']}"))
    assert web.get("/api/v1/causes").json()["causes"][0]["layers"] == []
