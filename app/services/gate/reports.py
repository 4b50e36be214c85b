"""A gate's outcome as JUnit XML, as Markdown and as JSON."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from canitrace.app.rules.all_clear import AllClear, Gap, in_lines
from canitrace.app.rules.baselines import Entry, Standing
from canitrace.app.rules.changes import WORKING, ChangeKind
from canitrace.app.rules.labels import caveat_line, way_of
from canitrace.app.rules.markdown import code, table
from canitrace.app.rules.text import counted
from canitrace.app.services.results import ResultView
from canitrace.probe.contract import Device, Scenario

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# GitHub drops a summary of over 1 MB.
_MOST_ROWS = 200
_NOT_KNOWN = "not known"


@dataclass(frozen=True)
class Case:
    standing: Standing
    result: ResultView
    fails: bool
    # Why the answer is not known of it.
    gap: str | None

    @property
    def name(self) -> str:
        cell = self.standing.after
        return f"{way_of(cell.backend, cell.scenario, cell.device)} [{cell.environment}]"

    @property
    def label(self) -> str:
        standing = self.standing
        if self.gap is not None:
            return _NOT_KNOWN
        if standing.kind is None:
            return "finding" if self.fails else "same"
        return "new" if standing.before is None else standing.kind.replace("_", " ")

    @property
    def caveats(self) -> list[str]:
        """With what was left out of a notebook, which a reader must know of just as much."""
        lines = [f"caveat, {caveat_line(caveat)}" for caveat in self.result.caveats]
        return lines + [f"skipped, {line}" for line in self.result.skipped]

    @property
    def verdicts(self) -> str:
        before = self.standing.before
        return f"{before.verdict} → {self.result.verdict}" if before else self.result.verdict

    @property
    def explanation(self) -> str:
        """Names the packages that differ, and blames none: the model or canitrace may have changed as well."""
        before, after, difference = self.standing.before, self.standing.after, self.standing.difference
        if self.gap is not None:
            return f"{self.gap} {self.result.summary}"
        if before is None or difference is None:
            return self.result.summary
        moved = [
            f"{package} {getattr(before, package)} → {getattr(after, package)}"
            for package in ("torch", "transformers")
            if getattr(before, package) not in (None, getattr(after, package))
        ]
        packages = f"Since the baseline: {', '.join(moved)}." if moved else "torch and transformers are as they were."
        return f"{difference.reason} {packages} Now: {self.result.summary}"


@dataclass(frozen=True)
class Report:
    answer: AllClear
    cases: Sequence[Case]
    not_run: Sequence[Gap]
    against_baseline: bool
    # The files that were asked for and not written.
    unsaved: Sequence[Gap] = ()

    @property
    def gaps(self) -> list[Gap]:
        place = {"model", "environment", "backend", "scenario", "device"}
        open_cases = (case for case in self.cases if case.gap is not None)
        return [
            *self.not_run,
            *self.unsaved,
            *(Gap(**case.standing.after.model_dump(include=place), why=case.explanation) for case in open_cases),
        ]


def notable(cases: Sequence[Case]) -> list[Case]:
    """What fails comes first, and then what is not known."""
    order = [*ChangeKind, None]
    listed = (case for case in cases if case.label != "same")
    return sorted(listed, key=lambda case: (not case.fails, case.gap is None, order.index(case.standing.kind)))


def headline(report: Report) -> str:
    noun = "regression" if report.against_baseline else "finding"
    cells, failing = counted(len(report.cases) + len(report.not_run), "cell"), sum(c.fails for c in report.cases)
    tally = Counter(case.label for case in notable(report.cases) if not case.fails)
    tally += Counter({_NOT_KNOWN: len(report.not_run)})
    if report.unsaved:
        tally["with no file saved"] = len(report.unsaved)
    if report.answer is AllClear.NOT_KNOWN and (tally[_NOT_KNOWN] or not report.unsaved):
        opening = f"Not known for {tally.pop(_NOT_KNOWN, 0):,} of {cells}"
    elif report.answer is AllClear.NO:
        opening = f"{counted(failing, noun)} in {cells}"
    elif ChangeKind.REGRESSED in tally:
        opening = f"Accepted {cells}"
    else:
        opening = f"No {noun} in {cells}"
    return opening + "".join(f", {count:,} {label}" for label, count in tally.items())


def as_json(cases: Sequence[Case]) -> list[dict[str, Any]]:
    return [
        {
            "kind": case.standing.kind,
            "reason": case.standing.difference.reason,
            "before": case.standing.before and case.standing.before.model_dump(mode="json"),
            "after": case.result.model_dump(mode="json"),
        }
        for case in notable(cases)
        if case.standing.difference
    ]


def junit(report: Report) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="canitrace")
    for case in report.cases:
        result = case.result
        test = ElementTree.SubElement(suite, "testcase", classname=result.model, name=_junit_name(case.standing.after))
        test.set("time", f"{0 if result.reused else result.seconds:.3f}")
        words = f"{case.verdicts}: {case.explanation}"
        text = "\n".join([words, *case.caveats])
        if tag := _junit_tag(case):
            outcome = ElementTree.SubElement(test, tag, message=words)
            outcome.text = f"{text}\n\n{result.error.traceback}" if result.error else text
        else:
            ElementTree.SubElement(test, "system-out").text = text
    for gap in [*report.not_run, *report.unsaved]:
        name = _junit_name(gap) + " saved" * (gap in report.unsaved)
        test = ElementTree.SubElement(suite, "testcase", classname=gap.model or "canitrace", name=name, time="0.000")
        ElementTree.SubElement(test, "error", message=gap.why).text = gap.why
    suite.set("tests", str(len(suite)))
    for tag, attribute in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def markdown(report: Report) -> str:
    lines, listed = [f"### canitrace: {headline(report)}", ""], notable(report.cases)
    if lacking := [*report.not_run, *report.unsaved]:
        lines += [*(f"- {code(line)}" for line in in_lines(lacking, _MOST_ROWS)), ""]
    rows = []
    for case in listed[:_MOST_ROWS]:
        label = f"**{case.label}**" if case.fails else case.label
        rows.append([label, code(case.result.model), code(case.name), case.verdicts, code(case.explanation, 700)])
    if rows:
        lines.append(table(["Change", "Model", "Cell", "Verdict", "Details"], rows))
    if listed[_MOST_ROWS:]:
        lines += ["", f"And {len(listed) - _MOST_ROWS:,} more."]
    return "\n".join([*lines, *_caveats(report)]) + "\n"


def _caveats(report: Report) -> list[str]:
    cells: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for case in report.cases:
        for line in case.caveats:
            cells[case.result.model, line].append(case.name)
    rows = [[code(model), code(", ".join(names)), code(line, 700)] for (model, line), names in cells.items()]
    more = ["", f"And {len(rows) - _MOST_ROWS:,} more."] if rows[_MOST_ROWS:] else []
    return ["", table(["Model", "Cells", "Also worth knowing"], rows[:_MOST_ROWS]), *more] if rows else []


def _junit_tag(case: Case) -> str | None:
    """A finding that the baseline knows of is an expected failure, which JUnit has only `skipped` for."""
    if case.fails:
        return "failure"
    if case.gap is not None:
        return "error"
    return None if case.result.verdict in WORKING else "skipped"


def _junit_name(cell: Entry | Gap) -> str:
    """CI systems key a test's history on this, so it must never change with the labels that people read."""
    unusual = [each for each in (cell.scenario, cell.device) if each not in (Scenario.DEFAULT, Device.CPU)]
    return " ".join(
        filter(None, [cell.backend or "every cell", *unusual, cell.environment and f"[{cell.environment}]"])
    )
