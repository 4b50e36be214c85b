"""A result as Markdown, ready to paste into an issue. Whatever a model wrote stays text in it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from canitrace.app.rules.diagnosis import operators
from canitrace.app.rules.diagnosis.findings import Findings
from canitrace.app.rules.diagnosis.neighbours import Known, release_of
from canitrace.app.rules.labels import call_of, caveat_line, way_of, where
from canitrace.app.rules.markdown import code, fenced, table
from canitrace.app.rules.shrinking.findings import Shrunk
from canitrace.app.rules.text import clean, one_line
from canitrace.app.rules.verdicts import LOAD_WORDING, WORDING
from canitrace.probe.contract import CheckStatus, Outcome, Scenario, Verdict
from canitrace.probe.contract.backends import LOAD

# GitHub takes 65,536 characters for a whole issue.
_LONGEST_MESSAGE = 3_000
_LONGEST_TRACEBACK = 12_000
_MOST_CAPTURES = 20


@dataclass(frozen=True)
class Case:
    model: str
    scenario: Scenario
    own: Known
    outcome: Outcome
    script: str
    culprit_script: str | None
    findings: Findings | None
    known: Sequence[Known]
    facts: Mapping[str, str]
    packages: Mapping[str, str]
    shrunk: Shrunk | None = None


def write(case: Case) -> str:
    sections: tuple[Callable[[Case], Iterator[str]], ...]
    sections = (_opening, _evidence, _captures, _caveats, _layer, _operator, _breaks, _culprits)
    sections += (_workarounds, _versions, _environment)
    return "\n\n".join(block for section in sections for block in section(case)) + "\n"


def _opening(case: Case) -> Iterator[str]:
    own, wording = case.own, (LOAD_WORDING if case.own.backend == LOAD else WORDING)[case.own.verdict]
    way = way_of(f"`{own.backend}`", case.scenario)
    yield f"# {way} on torch {code(own.torch)}, {code(case.model)}: {wording.headline.lower()}"
    yield f"{wording.meaning}\n\n{code(own.summary)}"
    yield "## To reproduce"
    whole = f"Save this as `repro.py`, and run `uv run repro.py`.\n\n{fenced(case.script, 'python')}"
    shrunk = case.shrunk
    if shrunk is None or shrunk.script is None:
        yield whole
        return
    beside = " beside the model's other files" * shrunk.needs_files
    yield f"This is the shortest script that was found{beside}. In a new process it gives: {code(shrunk.summary)}"
    yield fenced(shrunk.script, "python")
    # The evidence below is the whole model's.
    yield _folded("The whole model, which the rest of this report is about", whole) if shrunk.shows_alone else whole


def _evidence(case: Case) -> Iterator[str]:
    error = case.outcome.error
    if error:
        yield "## Error"
        yield fenced(f"{error.type}: {clean(error.message, _LONGEST_MESSAGE)}")
        if error.location:
            yield f"At {code(where(error.location))}: {code(error.location.source)}"
        if error.traceback:
            yield _folded("Traceback", fenced(clean(error.traceback, _LONGEST_TRACEBACK)))
    failed = [check for check in case.outcome.checks if check.status is CheckStatus.FAILED]
    rows = [(check.name, found.path, found.eager, found.captured) for check in failed if (found := check.mismatch)]
    if rows:
        yield "## What differs"
        yield _table(("Call", "Value", "Eager", "Captured"), rows)


def _captures(case: Case) -> Iterator[str]:
    rows = [
        (call_of(it.function, it.options, it.location), it.verdict, it.summary, where(use) if use else "")
        for it in case.outcome.captures[:_MOST_CAPTURES]
        for use in [it.differs_at]
    ]
    if rows:
        yield "## Captures"
        yield _table(("Call", "Verdict", "Summary", "First use that differs"), rows)


def _caveats(case: Case) -> Iterator[str]:
    if case.outcome.caveats:
        yield "## Caveats"
        yield "\n".join(f"- {code(caveat_line(caveat))}" for caveat in case.outcome.caveats)


def _layer(case: Case) -> Iterator[str]:
    if found := case.findings and case.findings.layer:
        yield "## The layer at fault"
        yield f"{code(found.title)}: {code(found.summary)}"
        if found.rungs[1:]:
            yield _table(("Run up to", "The fault", "Detail"), [(it.name, it.fault, it.detail) for it in found.rungs])


def _operator(case: Case) -> Iterator[str]:
    if first := case.findings and case.findings.operator:
        yield "## The first operator that differs"
        yield fenced("\n".join(operators.in_lines(first)))


def _breaks(case: Case) -> Iterator[str]:
    rows = [
        (where(place) if place else "", it.summary, it.split.reason, it.removed_by.step.lines if it.removed_by else "")
        for it in (case.findings.breaks if case.findings else ())
        for place in [it.split.location]
    ]
    if rows:
        yield "## Graph breaks"
        yield _table(("Line", "How much it splits", "Reason", "Removed with"), rows)


def _culprits(case: Case) -> Iterator[str]:
    faults = case.findings.faults if case.findings else []
    if faults:
        yield "## Where"
    for fault in faults:
        part = f"{code(fault.path)} ({code(fault.class_name)})" if fault.path else "the model's own code"
        line = f", at {code(where(fault.location))}" if fault.location else ""
        if fault.original:
            yield f"The smallest part that shows it is {part}{line}."
        else:
            yield f"Captured alone, {part} shows another fault{line}: {code(fault.summary)}"
    if case.culprit_script:
        yield _folded("A script for that submodule alone", fenced(case.culprit_script, "python"))


def _workarounds(case: Case) -> Iterator[str]:
    for workaround in case.findings.workarounds if case.findings else ():
        yield "## Workaround"
        yield f"With these lines the verdict is `{workaround.verdict}`: {code(workaround.summary)}"
        commented = (f"# {one_line(f'{step.name}: {step.caveat}')}\n{step.lines}" for step in workaround.steps)
        yield fenced("\n".join(commented), "python")


def _versions(case: Case) -> Iterator[str]:
    own = case.own
    same_versions = (own.torch, own.transformers)
    runs = {(each.backend, each.torch, each.transformers): each for each in [*case.known, own]}.values()
    ordered = sorted(runs, key=lambda each: (release_of(each.torch), release_of(each.transformers), each.backend))
    yield "## Versions tried"
    rows = [
        (each.torch, each.transformers, each.verdict, each.summary) for each in ordered if each.backend == own.backend
    ]
    yield _table(("torch", "transformers", "Verdict", "Summary"), rows)
    others = [each for each in ordered if each.backend != own.backend and each.verdict is not Verdict.UNAVAILABLE]
    if beside := [f"`{it.backend}` {it.verdict}" for it in others if (it.torch, it.transformers) == same_versions]:
        yield f"Other backends on torch {code(own.torch)}: {', '.join(beside)}."


def _environment(case: Case) -> Iterator[str]:
    yield "## Environment"
    facts = {"torch": case.own.torch, "transformers": case.own.transformers, **case.facts}
    yield "\n".join(f"- {name}: {code(value)}" for name, value in facts.items() if value)
    pins = "\n".join(f"{name}=={version}" for name, version in sorted(case.packages.items()))
    yield _folded("Installed packages", fenced(pins))


def _folded(heading: str, block: str) -> str:
    return f"<details><summary>{heading}</summary>\n\n{block}\n\n</details>"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str | None]]) -> str:
    return table(headings, [list(map(code, row)) for row in rows])
