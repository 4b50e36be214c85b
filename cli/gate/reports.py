"""A gate's outcome as JUnit XML, as Markdown, as JSON and for the terminal."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from app.rules.baselines import Standing
from app.rules.changes import ChangeKind
from app.rules.markdown import code, table
from app.rules.text import counted
from app.services.results import ResultView
from probe.contract import Device, Scenario, Verdict

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# GitHub drops a summary of over 1 MB.
_MOST_ROWS = 200


@dataclass(frozen=True)
class Case:
    standing: Standing
    result: ResultView
    fails: bool
    # It worked in the baseline, and this machine lacks something that it needs: the gate cannot vouch for it.
    unchecked: bool = False

    @property
    def not_run(self) -> bool:
        return self.unchecked or self.result.verdict is Verdict.ERROR

    @property
    def name(self) -> str:
        cell = self.standing.after
        unusual = [each for each in (cell.scenario, cell.device) if each not in (Scenario.DEFAULT, Device.CPU)]
        return " ".join([cell.backend, *unusual, f"[{cell.environment}]"])

    @property
    def label(self) -> str:
        standing = self.standing
        if standing.kind is None or self.unchecked:
            return "finding" if self.fails else "not run" if self.not_run else "same"
        return "new" if standing.before is None else standing.kind.replace("_", " ")

    @property
    def verdicts(self) -> str:
        before = self.standing.before
        return f"{before.verdict} → {self.result.verdict}" if before else self.result.verdict

    @property
    def explanation(self) -> str:
        """Names the packages that differ, and blames none: the model or canitrace may have changed as well."""
        before, after, difference = self.standing.before, self.standing.after, self.standing.difference
        if before is None or difference is None:
            return self.result.summary
        moved = [
            f"{package} {getattr(before, package)} → {getattr(after, package)}"
            for package in ("torch", "transformers")
            if getattr(before, package) not in (None, getattr(after, package))
        ]
        packages = f"Since the baseline: {', '.join(moved)}." if moved else "torch and transformers are as they were."
        return f"{difference.reason} {packages} Now: {self.result.summary}"


def notable(cases: Sequence[Case]) -> list[Case]:
    order = [*ChangeKind, None]
    return sorted((case for case in cases if case.label != "same"), key=lambda case: order.index(case.standing.kind))


def headline(cases: Sequence[Case], against_baseline: bool) -> str:
    if not against_baseline:
        return f"{counted(sum(case.fails for case in cases), 'finding')} in {counted(len(cases), 'cell')}"
    tally = Counter(case.label for case in notable(cases))
    regressions = tally.pop(ChangeKind.REGRESSED.value, 0)
    others = "".join(f", {count:,} {label}" for label, count in tally.items())
    worse = counted(regressions, "regression") if regressions else "No regression"
    return f"{worse} in {counted(len(cases), 'cell')}{others}"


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


def junit(cases: Sequence[Case]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="canitrace", tests=str(len(cases)))
    for case in cases:
        result = case.result
        test = ElementTree.SubElement(suite, "testcase", classname=result.model, name=case.name)
        test.set("time", f"{0 if result.reused else result.seconds:.3f}")
        words = f"{case.verdicts}: {case.explanation}"
        if tag := _junit_tag(case):
            outcome = ElementTree.SubElement(test, tag, message=words)
            outcome.text = f"{words}\n\n{result.error.traceback}" if result.error else words
        else:
            ElementTree.SubElement(test, "system-out").text = words
    for tag, attribute in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def markdown(cases: Sequence[Case], against_baseline: bool) -> str:
    lines, listed = [f"### canitrace: {headline(cases, against_baseline)}", ""], notable(cases)
    rows = []
    for case in listed[:_MOST_ROWS]:
        label = f"**{case.label}**" if case.fails else case.label
        rows.append([label, code(case.result.model), code(case.name), case.verdicts, code(case.explanation, 700)])
    if rows:
        lines.append(table(["Change", "Model", "Cell", "Verdict", "Details"], rows))
    if listed[_MOST_ROWS:]:
        lines += ["", f"And {len(listed) - _MOST_ROWS:,} more."]
    return "\n".join(lines) + "\n"


def _junit_tag(case: Case) -> str | None:
    """A finding that the baseline knows of is an expected failure, which JUnit has only `skipped` for."""
    if case.fails:
        return "failure"
    if case.not_run:
        return "error"
    return None if case.result.verdict in (Verdict.PASS, Verdict.PARTIAL) else "skipped"
