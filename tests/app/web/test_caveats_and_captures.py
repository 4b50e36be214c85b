"""They are shown wherever a verdict is, and change no answer."""

import csv
from dataclasses import replace

from sqlalchemy import update

from canitrace.api.printing import literal_console, rendered
from canitrace.api.text import results_as_text
from canitrace.app.services import jobs, results
from canitrace.app.services.gate import Gate, GateFiles, reports
from canitrace.app.store.tables.results import Result
from canitrace.probe.contract import Caveat, Location, Outcome, ScriptCapture, Verdict
from tests.support.graphs import captured, transformer
from tests.support.store import add_column, notebook, script, store_results
from tests.support.sweeps import Lab
from tests.support.web import elements_of, text_of

STRIDES = {"kind": "strides", "text": "output is <b>channels-last</b>"}


def passes(*kinds, text=STRIDES["text"]):
    return Outcome(Verdict.PASS, "Agrees.", caveats=[Caveat(kind, text) for kind in kinds])


def store(database, settings, **models):
    for name in ("2.7", "2.8"):
        add_column(database, name, f"{name}.0")
    for model, (old, new) in models.items():
        store_results(database, settings, model, {"2.7": {"fx": old, "export": "pass"}, "2.8": {"fx": new}})


def test_a_caveat_is_beside_its_verdict_and_filters_the_matrix(web, database, settings):
    store(database, settings, marked=(passes("strides"), passes()), clean=(passes(), passes()))
    get = web.client("reader").get
    for path, key in (("jobs/1/results", "results"), ("jobs/1/cells", "cells"), ("matrix.json?q=marked", "cells")):
        assert [each["caveats"] for each in get(f"/api/v1/{path}").json()[key]][:2] == [[STRIDES], []]
    (row,) = get("/api/v1/matrix?caveats=true").json()["rows"]
    assert (row["model"], row["cells"][0]["caveats"]) == ("marked", [STRIDES])
    exported = csv.DictReader(get("/api/v1/matrix.csv?caveats=true").text.splitlines())
    assert [each["caveats"] for each in exported] == [f"strides: {STRIDES['text']}", "", ""]
    page = get("/?caveats=true")
    assert [each["href"] for each in elements_of(page, "a") if each.get("class") == "pass caveat"] == ["/results/1"]
    assert "clean" not in text_of(page)
    for path in ("/?backend=fx", "/jobs/1", "/models/1", "/compare?before=2.7&after=2.8"):
        assert "caveat: strides" in text_of(get(path))
    for path in ("/results/1", "/results/1/preview", "/results/1/report"):
        assert STRIDES["text"] in text_of(get(path))

    with database.read() as session:
        job, found = jobs.view(session, 1), results.of_job(session, 1, 10).results
    printed = rendered(results_as_text(job, found, None), literal_console())
    report = Gate(GateFiles(None, False, None, None)).judge(found, [], list)
    assert report.answer == "yes" and "pass, 1 caveat" in printed
    for text in (printed, reports.junit(report), reports.markdown(report)):
        assert "caveat, strides: output is" in text
    assert web.client("admin").delete("/api/v1/models/1").is_success
    assert get("/api/v1/jobs/1/cells").json()["cells"][0]["caveats"] == [STRIDES]


def test_a_comparison_tells_the_kinds_that_come_and_go_and_still_says_yes(web, database, settings):
    store(
        database,
        settings,
        from_before=(passes(), passes("strides")),
        swaps=(passes("strides"), passes("signed zero")),
        reworded=(passes("strides"), passes("strides", text="otherwise")),
    )
    with database.write() as session:
        session.execute(update(Result).where(Result.id == 1).values(caveats=None))
    get = web.client("reader").get
    found = get("/api/v1/compare?before=2.7&after=2.8&backend=fx&drift=false").json()
    assert (found["all_clear"], found["same"], get("/api/v1/results/1").json()["caveats"]) == ("yes", 2, [])
    assert [(cell["model"], cell["kind"], cell["reason"]) for cell in found["cells"]] == [
        ("swaps", "changed", "New caveat: signed zero. It no longer has the caveat: strides.")
    ]


def test_a_sweep_tells_of_a_new_caveat_once(database, settings):
    lab = Lab(database, settings)
    lab.point("ours", "2.7.1")
    lab.truth = {("relu", "2.8.0"): passes("strides")}
    lab.make()
    lab.run()
    lab.point("ours", "2.8.0")
    assert lab.run() == [("changed", "relu", "2.7.1", "2.8.0")]
    assert (lab.found[0].reason, lab.last_run.all_clear) == ("New caveat: strides.", "yes")
    assert lab.run() == []


def test_each_capture_is_shown_with_its_line_its_graphs_and_its_first_difference(web, database, settings):
    made, used = Location("n.py", 3), Location("n.py", 9, "fast(y)", place="n.ipynb, cell 2, line 4")
    capture = ScriptCapture("torch.compile", made, "dynamic=True", Verdict.FRAGILE, "it is stale", 2, [0, 7], used)
    outcome = replace(captured(transformer(1)), verdict=Verdict.FRAGILE, captures=[capture], adaptations=["cut short"])
    add_column(database, "2.8", "2.8.0")
    store_results(database, settings, script("n", notebook("!ls\nx = 1")), {"2.8": {"as_written": outcome}})
    get = web.client("reader").get
    result = get("/api/v1/results/1").json()
    assert result["captures"][0]["graphs"] == result["graphs"]
    with database.read() as session:
        parts = results_as_text(jobs.view(session, 1), results.of_job(session, 1, 10).results, None)
    for text in (rendered(parts, literal_console()), text_of(get("/results/1"))):
        for words in ("torch.compile(dynamic=True) at n.py:3", "it is stale", used.place, "cut short", "line 1: !ls"):
            assert words in text
