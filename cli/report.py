"""Shows a job in the terminal: its progress while it runs, then its results."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from app.rules.text import counted
from app.services.diagnoses import DiagnosisView
from app.services.jobs import JobView
from app.services.results import ResultView
from cli.local import console, show, table
from probe.contract import FINDINGS, Scenario, Verdict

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
# A worker that has only just started has not reported yet.
_WAITING_GRACE_SECONDS = 2.0


def follow(view: Callable[[], JobView]) -> JobView:
    """Until the job ends. On stderr; without a terminal, as a line now and then."""
    out, started = console(stderr=True), time.monotonic()
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    said, said_at = "", 0.0
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        while not (job := view()).finished:
            elapsed = time.monotonic() - started
            waiting = job.waiting if elapsed > _WAITING_GRACE_SECONDS else None
            # Only a diagnosis keeps a job running once every cell has its result.
            is_diagnosing = 0 < job.done == job.total and any(verdict in FINDINGS for verdict in job.verdicts)
            note = waiting or "; ".join(job.building) or "diagnosing" * is_diagnosing
            bar.update(task, completed=job.done, total=job.total, description=note)
            line = f"{job.done}/{job.total} cells  {note}".rstrip()
            if not out.is_terminal and line != said and elapsed - said_at > 2:
                out.print(line)
                said, said_at = line, elapsed
            time.sleep(min(0.03 + elapsed / 20, 0.5))
    return job


def print_results(job: JobView, results: Sequence[ResultView]) -> None:
    _print_grid(job, results)
    out = console()
    # One missing backend or package makes many cells unavailable for the same reason, which is given once.
    reasons: set[str] = set()
    for result in results:
        if result.verdict is Verdict.PASS or result.summary in reasons:
            continue
        if result.verdict in (Verdict.UNAVAILABLE, Verdict.ERROR):
            reasons.add(result.summary)
        out.print()
        out.print(_explanation(result), soft_wrap=True)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in Counter(r.verdict for r in results).most_common())
    reused = f" {job.reused:,} from stored results (--fresh runs them again)." if job.reused else ""
    out.print(f"\nJob {job.id}: {counted(len(results), 'result')}: {tally or 'none'}.{reused}", soft_wrap=True)
    if findings := [result for result in results if result.is_finding]:
        more = "" if any(result.diagnosis for result in findings) else "; --diagnose looks for workarounds"
        out.print(f"`canitrace repro {findings[0].id}` prints a stand-alone script{more}.", style="dim", soft_wrap=True)


def _print_grid(job: JobView, results: Sequence[ResultView]) -> None:
    headings = {result.environment: _versions(result, "\n") for result in results}
    columns = [name for name in job.environments if name in headings]
    rows: defaultdict[tuple[str, str], dict[str | None, Verdict]] = defaultdict(dict)
    for result in results:
        rows[result.model, _how(result)][result.environment] = result.verdict
    grid, last_model = table("Model", "Backend", *(headings[name] for name in columns)), None
    for (model, how), verdicts in rows.items():
        cells = (_word(verdicts[name]) if name in verdicts else Text("not run", "dim") for name in columns)
        grid.add_row(model if model != last_model else "", how, *cells)
        last_model = model
    show(grid)


def _explanation(result: ResultView) -> Text:
    text = Text.assemble(_word(result.verdict), f"  {result.model}, {_how(result)}, {_versions(result, ', ')}")
    text.append(f" (result {result.id})", "dim")
    text.append(f"\n    {result.summary}")
    if result.verdict in FINDINGS and result.error and result.error.file:
        text.append(f"\n    {result.error.file}:{result.error.line}  {result.error.source.strip()}", "dim")
    if result.verdict is Verdict.UNVERIFIED and result.graphs:
        text.append(f"\n    `canitrace graph {result.id}` prints its operators.", "dim")
    if result.diagnosis:
        text.append_text(_diagnosis(result, result.diagnosis))
    return text


def _diagnosis(result: ResultView, diagnosis: DiagnosisView) -> Text:
    text = Text()
    for workaround in result.workarounds:
        outcome = "captured" if workaround.verdict is Verdict.UNVERIFIED else "passes"
        text.append(f"\n    {outcome} with: {workaround.name}", "green")
        for step in workaround.steps:
            text.append(f"\n        # {step.name}: {step.caveat}", "dim")
            text.append("".join(f"\n        {line}" for line in step.lines.splitlines()))
        if workaround.graphs and not result.graphs:
            text.append(f"\n    `canitrace graph {result.id}` prints its operators.", "dim")
    if diagnosis.attempts and not result.workarounds:
        text.append(f"\n    no workaround found in {counted(len(diagnosis.attempts), 'attempt')}")
    for fault in diagnosis.faults:
        part = f"{fault.path} ({fault.class_name})" if fault.path else "the model's own code, and no submodule"
        text.append(f"\n    culprit: {part}" if fault.original else f"\n    another fault: {part}: {fault.summary}")
        if fault.location and not fault.original:
            text.append(f"\n        {fault.location.file}:{fault.location.line}  {fault.location.source}", "dim")
    if diagnosis.confirmation and not diagnosis.confirmation.same_cause:
        text.append(f"\n    Its repro script was run, and does not show it: {diagnosis.confirmation.summary}", "yellow")
    for note in diagnosis.notes:
        text.append(f"\n    {note}", "yellow")
    return text


def _word(verdict: Verdict) -> Text:
    return Text.assemble((verdict.value, _STYLES.get(verdict, "red")))


def _how(result: ResultView) -> str:
    return str(result.backend) if result.scenario is Scenario.DEFAULT else f"{result.backend} ({result.scenario})"


def _versions(result: ResultView, separator: str) -> str:
    transformers = f"{separator}transformers {result.transformers}" if result.transformers else ""
    return f"torch {result.torch or '?'}{transformers}"
