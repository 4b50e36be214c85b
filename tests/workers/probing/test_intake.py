import json

import pytest

from canitrace.probe.contract import Stage, Verdict
from canitrace.workers.probing.intake import MAX_CAPTURES, MAX_CAVEATS, MAX_TEXT, Intake
from canitrace.workers.probing.process import EventReader

NODE = {"name": "x", "kind": "input", "operator": "x"}


def take_in(*events, limit=1_000_000, piece=7):
    stream = b"".join((e if isinstance(e, bytes) else json.dumps(e).encode()) + b"\n" for e in events)
    reader, intake = EventReader(limit), Intake(limit)
    for start in range(0, len(stream), piece):
        for event in reader.feed(stream[start : start + piece]):
            intake.take(event)
    return intake


def outcome(**fields):
    return {"event": "outcome", "outcome": {"verdict": "pass", "summary": "Fine.", **fields}}


def test_what_postgres_refuses_is_cleaned_on_the_way_in():
    mismatch = {"path": "p", "kind": "values", "eager": "1", "captured": "2", "error": float("nan")}
    checks = [{"name": "c", "status": "failed", "mismatch": mismatch}]
    taken = take_in(outcome(summary="a\x00b\n\ud800 \x1b[31mred", checks=checks, warnings=["w" * 90_000])).outcome
    assert taken.summary == "a\ufffdb \ufffd red"
    assert taken.checks[0].mismatch.error is None
    assert len(taken.warnings[0]) == MAX_TEXT


@pytest.mark.parametrize(
    "event", [outcome(verdict="great"), outcome(checks=3), {"event": "outcome"}, {"event": "stage"}]
)
def test_an_answer_of_the_wrong_form_is_our_error(event):
    assert take_in(event).outcome.verdict is Verdict.ERROR


def test_caveats_and_captures_are_bounded_and_lose_no_kind_and_no_finding():
    caveats = [*({"kind": "strides", "text": f"{n}\n" * 900} for n in range(50)), {"kind": "a\0\nb", "text": "t"}]
    fine = {"function": "f", "location": None, "options": "a\nb", "verdict": "pass", "summary": ""}
    taken = take_in(outcome(caveats=caveats * 2, captures=[fine] * 150 + [fine | {"verdict": "wrong"}]), piece=999)
    caveats, captures = taken.outcome.caveats, taken.outcome.captures
    assert (len(set(caveats)), caveats[-1].kind, len(caveats[0].text)) == (MAX_CAVEATS, "a\ufffd b", 600)
    assert (len(captures), captures[-1].verdict, captures[0].options) == (MAX_CAPTURES, Verdict.WRONG, "a b")


def test_lines_that_are_no_events_are_passed_over():
    intake = take_in(b'{"event": "sta', b"\xff\xfe", b"[1]", b"[" * 100_000, {"event": "stage", "stage": "run"})
    assert (intake.stage, intake.outcome) == (Stage.RUN, None)


def test_a_graph_over_the_limit_is_dropped_and_the_verdict_kept():
    graphs = [{"event": "graph", "graph": {"nodes": [NODE] * count}} for count in (2, 500)]
    taken = take_in(outcome(), *graphs, limit=2000).outcome
    assert (taken.verdict, [len(graph.nodes) for graph in taken.graphs]) == (Verdict.PASS, [2])
    assert "CANITRACE_MAX_GRAPH_MB" in taken.warnings[0]
