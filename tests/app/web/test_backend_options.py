"""A backend with options is a backend wherever one is named."""

from sqlalchemy import select

from canitrace.app.store.tables.jobs import Cell, Lane
from tests.support.store import SCRIPT, add_column
from tests.support.web import Web, text_of

STORED = "compile[dynamic=True,options={'a':1,'b':2}]"
TYPED = 'compile[options={"b": 2, "a": 1}, dynamic=true]'


def test_two_spellings_are_one_cell_that_the_pages_show_filter_by_and_run(settings, database):
    add_column(database, "2.7", "2.7.1")
    add_column(database, "2.8", "2.8.0")
    admin = Web(settings, database).client("admin")
    asked = {"models": [{"name": "net", "script": SCRIPT}], "environments": ["2.8"], "backends": [TYPED, STORED]}
    admin.post("/api/v1/jobs", json=asked).raise_for_status()
    assert admin.get("/api/v1/jobs/1").json()["total"] == 1
    assert STORED in text_of(admin.get("/"))
    assert admin.get("/api/v1/matrix", params={"backend": TYPED}).json()["backends"] == [STORED]
    assert STORED in text_of(admin.get("/badges/1.svg", params={"backend": TYPED}))
    refused = admin.get("/api/v1/matrix", params={"backend": "compile[dynamc=True]"})
    assert (refused.status_code, "Did you mean 'dynamic'?" in refused.text) == (422, True)
    cell = {"cell": f"1:1:{STORED}", "backends": STORED, "scenario": "default", "device": "cpu"}
    admin.post("/matrix/run", data=cell)
    with database.read() as session:
        assert session.scalars(select(Cell.backend)).all() == [STORED, STORED]


def test_text_in_a_submitters_inductor_settings_needs_a_sandbox(settings, database):
    add_column(database, "2.8", "2.8.0")
    submitter = Web(settings, database).client("submitter")
    for backend in (STORED, "compile[options={'cpp.cxx':('g++',)}]"):
        asked = {"models": [{"architecture": "bert"}], "environments": ["2.8"], "backends": [backend]}
        submitter.post("/api/v1/jobs", json=asked).raise_for_status()
    with database.read() as session:
        assert session.scalars(select(Lane.needs_sandbox).order_by(Lane.id)).all() == [False, True]
