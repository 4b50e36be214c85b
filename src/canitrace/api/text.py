"""A check's results as text, which the command prints and a report is."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import humanize
from rich.table import Table
from rich.text import Text

from canitrace.api.printing import table
from canitrace.api.speed_text import speeds_as_text
from canitrace.app.rules.diagnosis import operators
from canitrace.app.rules.labels import call_of, caveat_line, way_of, where
from canitrace.app.rules.shrinking.findings import why_not_shrunk
from canitrace.app.rules.text import counted
from canitrace.app.services.diagnoses import DiagnosisView
from canitrace.app.services.gate import Gate, reports
from canitrace.app.services.jobs import JobView
from canitrace.app.services.results import ResultView
from canitrace.client.saving import Saved
from canitrace.probe.contract import FINDINGS, Verdict
from canitrace.probe.contract.backends import AS_WRITTEN, LOAD
from canitrace.probe.contract.saved import EXAMPLES

_MOST_CAPTURES = 12
_MOST_BREAKS = 5
_STYLES = {
    Verdict.PASS: "green",
    Verdict.PARTIAL: "yellow",
    Verdict.WRONG: "bold white on red",
    Verdict.FRAGILE: "bold magenta",
    Verdict.UNVERIFIED: "dim",
    Verdict.UNAVAILABLE: "dim",
    Verdict.BROKEN: "yellow",
    Verdict.ERROR: "yellow",
}


def results_as_text(job: JobView, results: Sequence[ResultView], server: str | None) -> Iterator[Table | Text]:
    yield _grid(job, results)
    # One missing backend or package makes many cells unavailable for the same reason, which is given once.
    reasons: set[str] = set()
    told: set[tuple[str, str]] = set()
    for result in results:
        notes = [note for note in _how_it_was_run(result) if (result.model, note) not in told]
        is_plain = result.verdict is Verdict.PASS and not (
            result.caveats or result.captures or notes or result.reference
        )
        if is_plain or result.summary in reasons:
            continue
        if result.verdict in (Verdict.UNAVAILABLE, Verdict.ERROR):
            reasons.add(result.summary)
        told.update((result.model, note) for note in notes)
        yield Text("\n") + _explanation(result, notes, server)
    yield from speeds_as_text(results)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in Counter(r.verdict for r in results).most_common())
    reused = f" {job.reused:,} from stored results (--fresh runs them again)." if job.reused else ""
    yield Text(f"\nJob {job.id}: {counted(len(results), 'result')}: {tally or 'none'}.{reused}")
    yield from (Text(line, "dim") for line in _next_steps(results, server))


def saved_as_text(saved: Sequence[Saved]) -> Iterator[Text]:
    without: defaultdict[str | None, dict[str, None]] = defaultdict(dict)
    for each in saved:
        result, artifact = each.result, each.result.artifact
        if each.path is None or artifact is None:
            without[each.why_not][way_of(result.backend, result.scenario)] = None
            continue
        size = humanize.naturalsize(sum(file.size for file in artifact.files if file.name not in EXAMPLES))
        text = Text(f"\n{'Already saved:' if each.was_there else 'Saved'} {each.path} ({size})")
        for warning in each.warnings:
            text.append(f"\n    {warning}", "bold yellow")
        yield text
    if without:
        yield Text("".join(f"\nNo file from {', '.join(ways)}. {why}" for why, ways in without.items()), "yellow")


def baseline_as_text(gate: Gate, report: reports.Report) -> Iterator[Text]:
    yield Text(f"\nAgainst {gate.files.baseline}: {reports.headline(report)}.")
    for case in reports.notable(report.cases):
        if case.standing.before and case.gap is None:
            heading = f"{case.label}  {case.result.model}, {case.name}: {case.verdicts}"
            yield Text(heading, "bold red" if case.fails else "")
            yield Text(f"    {case.explanation}")
    if gate.updates(report):
        kept = sum(not case.standing.after.side.is_answer for case in report.cases) + len(report.not_run)
        rest = " What could not be run stays as it was." * bool(kept)
        yield Text(f"Wrote {gate.files.baseline}.{rest}")


def _next_steps(results: Sequence[ResultView], server: str | None) -> Iterator[str]:
    findings = [result for result in results if result.is_finding]
    broken = [result for result in findings if result.verdict is Verdict.BROKEN]
    if any(result.error and result.error.type == "ModuleNotFoundError" for result in broken):
        yield "Add a missing package with --with PACKAGE, or code of your own with --include PATH."
    if findings:
        there = f" --server {shlex.quote(server)}" if server else ""
        backends = {result.backend for result in findings if result not in broken}
        may_diagnose = bool(backends - {LOAD}) and not any(result.diagnosis for result in findings)
        sought = "workarounds" if backends - {AS_WRITTEN, LOAD} else "the layer at fault"
        more = f"; --diagnose looks for {sought}" * may_diagnose
        yield f"`canitrace repro {findings[0].id}{there}` prints a stand-alone script{more}."
        if short := next((each for each in findings if not why_not_shrunk(each.verdict, each.backend)), None):
            yield f"`canitrace shrink {short.id}{there}` cuts it down to a few lines."
        if {result.backend for result in results} == backends == {AS_WRITTEN}:
            yield "To see what would work, try the script's model on another backend, as with --backend export."
    if passed := next((result for result in results if result.verdict is Verdict.PASS and result.graphs), None):
        yield f"The first pass is result {passed.id}. {_where_its_operators_are(passed, server)}"


def _where_its_operators_are(result: ResultView, server: str | None) -> str:
    if server:
        return f"{server.rstrip('/')}/results/{result.id} shows its operators."
    return f"`canitrace graph {result.id}` prints its operators."


def _grid(job: JobView, results: Sequence[ResultView]) -> Table:
    headings = {result.environment: _versions(result, "\n") for result in results}
    columns = [name for name in job.environments if name in headings]
    rows: defaultdict[tuple[str, str], dict[str | None, ResultView]] = defaultdict(dict)
    for result in results:
        rows[result.model, way_of(result.backend, result.scenario)][result.environment] = result
    grid, last_model = table("Model", "Backend", *(headings[name] for name in columns)), None
    for (model, how), row in rows.items():
        cells = (_with_caveats(row[name]) if name in row else Text("not run", "dim") for name in columns)
        grid.add_row(model if model != last_model else "", how, *cells)
        last_model = model
    return grid


def _how_it_was_run(result: ResultView) -> list[str]:
    """What was skipped, lent or cut short. Each is said once for a model."""
    return [*(f"skipped: {line}" for line in result.skipped), *result.adaptations * result.as_written]


def _explanation(result: ResultView, notes: Sequence[str], server: str | None) -> Text:
    text = Text.assemble(
        _word(result.verdict), f"  {result.model}, {way_of(result.backend, result.scenario)}, {_versions(result, ', ')}"
    )
    text.append(f" (result {result.id})", "dim")
    text.append(f"\n    {result.summary}")
    if result.verdict in FINDINGS and result.error and result.error.file:
        place = result.error.place or f"{result.error.file}:{result.error.line}"
        text.append(f"\n    {place}  {result.error.source.strip()}", "dim")
    for caveat in result.caveats:
        text.append(f"\n    caveat, {caveat_line(caveat)}", "yellow")
    text.append_text(_captures(result))
    for note in notes:
        text.append(f"\n    {note}", "dim")
    if result.verdict is Verdict.UNVERIFIED and result.graphs:
        text.append(f"\n    {_where_its_operators_are(result, server)}", "dim")
    if result.diagnosis:
        text.append_text(_diagnosis(result, result.diagnosis, server))
    return text


def _captures(result: ResultView) -> Text:
    text = Text()
    shown = sorted(result.captures, key=lambda capture: capture.verdict is Verdict.PASS)[:_MOST_CAPTURES]
    for capture in (each for each in result.captures if each in shown):
        text.append(f"\n    {call_of(capture.function, capture.options, capture.location)}: ")
        text.append_text(_word(capture.verdict))
        text.append(f" ({counted(capture.uses, 'use')}, {counted(len(capture.graphs), 'graph')})", "dim")
        if capture.summary not in result.summary:
            text.append(f"\n        {capture.summary}")
        if use := capture.differs_at:
            text.append(f"\n        first differs at {where(use)}  {use.source.strip()}")
    if more := len(result.captures) - len(shown):
        text.append(f"\n    and {counted(more, 'more capture')}, which --json lists", "dim")
    return text


def _diagnosis(result: ResultView, diagnosis: DiagnosisView, server: str | None) -> Text:
    text = _inside(diagnosis)
    for workaround in result.workarounds:
        outcome = "captured" if workaround.verdict is Verdict.UNVERIFIED else "passes"
        text.append(f"\n    {outcome} with: {workaround.name}", "green")
        for step in workaround.steps:
            text.append(f"\n        # {step.name}: {step.caveat}", "dim")
            text.append("".join(f"\n        {line}" for line in step.lines.splitlines()))
        if workaround.graphs and not result.graphs:
            text.append(f"\n    {_where_its_operators_are(result, server)}", "dim")
    if diagnosis.attempts and not result.workarounds and not diagnosis.breaks:
        text.append(f"\n    no workaround found in {counted(len(diagnosis.attempts), 'attempt')}")
    for fault in diagnosis.faults:
        part = f"{fault.path} ({fault.class_name})" if fault.path else "the model's own code, and no submodule"
        text.append(f"\n    culprit: {part}" if fault.original else f"\n    another fault: {part}: {fault.summary}")
        if fault.location and not fault.original:
            text.append(f"\n        {where(fault.location)}  {fault.location.source}", "dim")
    if diagnosis.confirmation and not diagnosis.confirmation.same_cause:
        text.append(f"\n    Its repro script was run, and does not show it: {diagnosis.confirmation.summary}", "yellow")
    for note in diagnosis.notes:
        text.append(f"\n    {note}", "yellow")
    return text


def _inside(diagnosis: DiagnosisView) -> Text:
    text = Text()
    if layer := diagnosis.layer:
        text.append(f"\n    layer at fault: {layer.title}")
        text.append(f"\n        {layer.summary}" * bool(layer.rungs[1:]), "dim")
    if first := diagnosis.operator:
        heading, *lines = operators.in_lines(first)
        text.append(f"\n    first operator: {heading}" + "".join(f"\n        {line}" for line in lines))
    for each in diagnosis.breaks[:_MOST_BREAKS]:
        place = each.split.location
        text.append(f"\n    break at {where(place)}  {place.source}" if place else "\n    break")
        text.append(f"\n        {each.summary}")
        text.append("".join(f"\n        {line.strip()}" for line in each.split.explanation.splitlines() if line), "dim")
        if removal := each.removed_by:
            text.append(
                f"\n        removed with: {removal.step.name} ({counted(removal.breaks_left, 'break')} left)", "green"
            )
            text.append("".join(f"\n            {line}" for line in removal.step.lines.splitlines()))
    if more := len(diagnosis.breaks[_MOST_BREAKS:]):
        text.append(f"\n    and {counted(more, 'more break')}, which --json lists", "dim")
    return text


def _with_caveats(result: ResultView) -> Text:
    caveats = f", {counted(len(result.caveats), 'caveat')}" if result.caveats else ""
    return Text.assemble(_word(result.verdict), (caveats, "yellow"))


def _word(verdict: Verdict) -> Text:
    return Text.assemble((verdict.value, _STYLES.get(verdict, "red")))


def _versions(result: ResultView, separator: str) -> str:
    transformers = f"{separator}transformers {result.transformers}" if result.transformers else ""
    return f"torch {result.torch or '?'}{transformers}"
