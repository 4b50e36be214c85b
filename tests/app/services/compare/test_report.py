import base64
import re
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from canitrace.app.rules import archives
from canitrace.app.rules.diagnosis.findings import FaultyPart, Findings, Step, Workaround
from canitrace.app.rules.drift import Finding
from canitrace.app.services import compare, diagnoses, queue
from canitrace.app.services.compare import follow_ups, report
from canitrace.app.services.compare.report import ReportFormat
from canitrace.app.services.compare.side_by_side import FollowUp, Scope
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.probe.contract import Drift, Fault, Outcome, Verdict
from tests.support.speeds import timed
from tests.support.store import claim_next
from tests.support.sweeps import DRIFTED
from tests.support.web import elements_of, text_of

SCOPE = Scope(before="ours", after="next")
MARKUP = "<script>x</script> <img src=x> [a](http://b) **c** `d` | e \\| @f\n# g ```"
PROGRAM = {"program": "net.pt2", "archive": base64.b64encode(archives.pack({"net.pt2": b"PK"})).decode()}
SECTIONS = [
    "What regressed",
    "What was not checked",
    "Do the numbers change?",
    "Do saved files still load?",
    "Is it slower?",
    "What else changed",
    "Packages that differ",
]


def pages(lab):
    """The Markdown as a reader's browser gets it."""
    html, markdown = (lab.read(report.write, SCOPE, form) for form in ReportFormat)
    return SimpleNamespace(text=html), SimpleNamespace(text=MarkdownIt().enable("table").render(markdown))


def follow_up(lab, what):
    return follow_ups.start(lab.database, lab.settings, LOCAL_ADMIN, SCOPE, FollowUp(what))


def test_a_report_of_nothing_says_that_nothing_was_checked(lab):
    lab.point("next", "2.8.0")
    for page in pages(lab):
        assert re.findall("<h2>(.*)</h2>", page.text) == SECTIONS
        for words in (
            "next? Not known: ",
            "No cell has run.",
            "were not compared.",
            "No saved file was",
            "not measured.",
        ):
            assert words in text_of(page)


@pytest.mark.parametrize(
    ("before", "after", "answer", "words"),
    [
        ("pass", "pass", "yes", "1 cell compared. The saved files load, and give the right values."),
        ("fail", "pass", "yes", "The saved file now loads"),
        ("pass", "wrong", "no", "The saved file now gives other values."),
        ("pass", "unavailable", "no", "The saved file can no longer be loaded."),
        ("fail", "fail", "not known", "The saved file works on neither side"),
        ("wrong", "wrong", "not known", "The saved file works on neither side"),
        ("wrong", "fail", "not known", "The saved file works on neither side"),
    ],
)
def test_a_saved_file_is_a_yes_only_if_it_works_after_the_upgrade(lab, before, after, answer, words):
    lab.point("next", "2.8.0")
    for torch, verdict in (("2.7.1", before), ("2.8.0", after)):
        lab.truth["net.pt2", torch] = Outcome(Verdict(verdict), "So it is.", fault=Fault.BACKEND)
    lab.submit(PROGRAM, environments=["ours", "next"], backends=None)
    lab.work()
    assert lab.read(compare.compare, SCOPE, (), None).all_clear == answer.replace(" ", "_")
    assert [follow_up(lab, what) for what in ("drift", "diagnose", "measure")] == [None] * 3
    for said in map(text_of, pages(lab)):
        assert re.search(" ?".join(["net.pt2", answer, before, after, "So it is."]), said)
        assert words in said
        assert "Eager's numbers" not in said
        assert "Workaround" not in said


@pytest.mark.parametrize("named", [["fx"], ["fx", "load"]])
def test_beside_other_models_a_saved_file_is_loaded_whichever_backends_are_named(lab, named):
    lab.point("next", "2.8.0")
    lab.submit(PROGRAM, "relu", environments=["ours", "next"], backends=named)
    lab.work()
    follow_up(lab, "drift")
    lab.work()
    assert {(each.model, each.backend) for each in lab.asked} == {("net.pt2", "load"), ("relu", "fx")}
    answer = "2 cells compared. Eager's numbers stay the same. The saved files load, and give the right values."
    assert answer in text_of(pages(lab)[0])


def test_a_long_workaround_comes_after_the_answers(lab):
    lab.point("next", "2.8.0")
    lab.truth = {("relu", "2.8.0"): "fail"}
    lab.submit("relu", environments=["ours", "next"])
    lab.work()
    follow_up(lab, "diagnose")
    claim = claim_next(lab.database)
    (result,) = lab.read(diagnoses.due, claim)
    steps = [Step(name="long", lines="mend()\n" * 80, caveat="It is slow.")]
    fault = FaultyPart(path="2", class_name="Scale", original=True, verdict="fail", summary="")
    found = Findings(workarounds=[Workaround(name="long", verdict="pass", summary="", steps=steps)], faults=[fault])
    lab.write(diagnoses.record, claim, result.id, found, [])
    for said in map(text_of, pages(lab)):
        parts = ["2 (Scale)", "See listing 1", "It is slow.", "Packages that differ", "Listing 1: long", "mend()"]
        assert sorted(parts, key=said.index) == parts


def test_a_report_has_each_answer_and_what_others_wrote_stays_text(lab):
    lab.point("next", "2.8.0")
    lab.truth = {
        ("breaks", "2.8.0"): Outcome(Verdict.FAIL, MARKUP),
        ("slows", "2.7.1"): Outcome(Verdict.PASS, "Agrees.", timed=timed(0.002)),
        ("slows", "2.8.0"): Outcome(Verdict.PASS, "Agrees.", timed=timed(0.004)),
    }
    findings = {"moves": DRIFTED, "slows": Finding(drift=Drift(unknown=[MARKUP], notes=[MARKUP]))}
    lab.numbers = lambda model, _: findings.get(model)
    lab.submit("breaks", "moves", "slows", environments=["ours", "next"])
    for step in ("drift", "measure"):
        lab.work()
        follow_up(lab, step)
    lab.work()
    assert "Workaround: none has been looked for." in text_of(pages(lab)[0])
    follow_up(lab, "diagnose")
    claim = claim_next(lab.database)
    (result,) = lab.read(diagnoses.due, claim)
    fix = Workaround(name="a", verdict="pass", summary="", steps=[Step(name="a", lines=MARKUP, caveat=MARKUP)])
    lab.write(diagnoses.record, claim, result.id, Findings(workarounds=[fix]), [])
    lab.write(queue.finish, claim)
    assert follow_up(lab, "diagnose") is None

    found = lab.read(compare.compare, SCOPE, (), None)
    assert (found.speed_counts, found.speed[0].ratio, found.blocking) == ({"slower": 1, "not_measured": 1}, 2, 2)
    for page in pages(lab):
        said = text_of(page)
        assert f"to next? {found.answer}" in said
        assert said.count(" ".join(MARKUP.split())) == 6
        for words in ("breaks, fx agreed with eager.", "first differs in norm (Norm)", "A call takes 2.00x as long"):
            assert words in said
        assert not any(elements_of(page, tag) for tag in ("script", "img", "a", "link", "iframe"))
