"""`canitrace compare`: can I upgrade?"""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from canitrace.app import logs
from canitrace.app.errors import BadInputError, UnavailableError
from canitrace.app.rules import speed
from canitrace.app.rules.drift import Numbers
from canitrace.app.rules.text import counted
from canitrace.app.services.compare import Comparison
from canitrace.app.services.compare.report import ReportFormat
from canitrace.app.services.compare.side_by_side import FollowUp, Scope
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.models.arguments import FORMS, ModelOptions, model_requests
from canitrace.app.services.projects import here
from canitrace.app.services.results.observations import Brief
from canitrace.app.services.validation import parse
from canitrace.app.settings import load_settings
from canitrace.cli import exit_codes
from canitrace.cli.options import AsJson, Backends, DeviceOption, Inputs, MaxCalls, Measure, Scenarios, Timeout, split
from canitrace.cli.progress import showing_progress
from canitrace.cli.terminal import console, print_gaps, show, table
from canitrace.client.compare import Questions, run_comparison

_FORMATS = {
    ".html": ReportFormat.HTML,
    ".htm": ReportFormat.HTML,
    ".md": ReportFormat.MARKDOWN,
    ".markdown": ReportFormat.MARKDOWN,
}


def compare(
    before: Annotated[str, typer.Argument(help="The environment that you have, as for --env.", show_default=False)],
    after: Annotated[str, typer.Argument(help="The one that you would move to.", show_default=False)],
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL...]", help=f"Each is {FORMS}. None: what is stored.")
    ] = None,
    backends: Backends = None,
    scenarios: Scenarios = None,
    device: DeviceOption = "cpu",
    timeout: Timeout = None,
    max_calls: MaxCalls = None,
    inputs: Inputs = None,
    blame: Annotated[bool, typer.Option("--blame", help="Run the mixed pairs of torch and transformers.")] = False,
    no_drift: Annotated[bool, typer.Option("--no-drift", help="Do not compare eager's numbers.")] = False,
    measure: Measure = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one page, as .html or .md.")] = None,
    no_diagnose: Annotated[bool, typer.Option("--no-diagnose", help="Seek no workarounds for the report.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say what an upgrade would break or mend.

    Exits with 1 when a cell regresses or is no longer available, or eager's numbers change,
    and with 3 when that is not known.
    """
    settings = load_settings()
    logs.configure(settings, logging.WARNING)
    form = _format_of(report, models or []) if report else None
    before, after = here.resolve([before, after], Path.cwd())
    asked: JobRequest | Scope
    if models:
        options = {"backends": split(backends), "scenarios": split(scenarios), "device": device, "timeout": timeout}
        wishes = ModelOptions(max_calls=max_calls, inputs=inputs, outputs=[report] if report else [])
        requests = model_requests(models, wishes, settings)
        asked = parse(JobRequest, models=requests, environments=[before, after], measure=measure, **options)
    elif inputs is not None:
        raise BadInputError("--inputs goes with a MODEL. What is stored keeps the inputs that it came with.")
    elif max_calls is not None:
        raise BadInputError("--max-calls goes with a MODEL. What is stored keeps the limit that it came with.")
    else:
        only = {"backend": _at_most_one(backends), "scenario": _at_most_one(scenarios), "device": device}
        asked = parse(Scope, before=before, after=after, **only)
    questions = Questions(not no_drift, measure, blame, bool(report) and not no_diagnose, form)
    with showing_progress() as tell:
        found, page = run_comparison(settings, asked, questions, timeout, tell)
    if as_json:
        typer.echo(found.model_dump_json())
    else:
        _print(found, measure)
        print_gaps(found.not_known, found.not_known_count)
    if report and page:
        _write(report, page)
    raise typer.Exit(exit_codes.OF_ANSWER[found.all_clear])


def _format_of(report: Path, models: list[str]) -> ReportFormat:
    """Refuses now what could not be written once everything has run."""
    if (form := _FORMATS.get(report.suffix.lower())) is None:
        raise BadInputError(f"--report takes a file that ends in .html or .md, and {report.name!r} does not.")
    try:
        if report.is_dir():
            raise BadInputError(f"{report} is a folder. Name a file.")
        if report.exists() and any(os.path.exists(each) and report.samefile(each) for each in models):  # noqa: PTH110
            raise BadInputError(f"{report} is one of the models. Give the report a file of its own.")
        target = report.resolve()
        nearest = next(each for each in (target, *target.parents) if each.exists())
    except (OSError, RuntimeError) as error:
        raise BadInputError(f"The report cannot be written to {report}: {error}") from error
    if not os.access(nearest, os.W_OK) or not (nearest is target or nearest.is_dir()):
        raise BadInputError(f"The report cannot be written to {report}: {nearest} is no place to write.")
    return form


def _write(report: Path, page: str) -> None:
    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(page, encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        raise UnavailableError(f"The report could not be written to {report}: {error.strerror}.") from error
    console(stderr=True).print(f"Wrote {report}.", soft_wrap=True)


def _at_most_one(values: list[str] | None) -> str | None:
    if len(words := split(values)) > 1:
        raise BadInputError("With no MODEL, --backend and --scenario take one name each.")
    return words[0] if words else None


def _with_caveats(side: Brief) -> str:
    return f"{side.verdict}, {counted(len(side.caveats), 'caveat')}" if side.caveats else side.verdict


def _print(found: Comparison, measure: bool) -> None:
    out = console()
    if found.packages:
        packages = table("Package", found.before.name, found.after.name)
        cuda = [each for each in found.packages if each.name.startswith("nvidia-")]
        for each in found.packages:
            if each not in cuda:
                packages.add_row(each.name, each.before or "-", each.after or "-")
        if cuda:
            packages.add_row(f"and {counted(len(cuda), 'nvidia-* package')}")
        show(packages)
        out.print()
    listed = [cell for cell in found.cells if cell.before and cell.after]
    blamed = ["To blame"] if any(cell.blame for cell in listed) else []
    rows = table("Change", "Model", "Backend", found.before.name, found.after.name, *blamed, "")
    for cell in listed:
        verdicts = (_with_caveats(side) for side in (cell.before, cell.after) if side)
        rows.add_row(
            str(cell.kind).replace("_", " "), cell.model, cell.how, *verdicts, *[cell.blame] * len(blamed), cell.reason
        )
    if listed:
        show(rows)
        out.print()
    _print_drift(found)
    if measure:
        _print_speed(found)
    out.print(f"Can I upgrade from {found.before.name} to {found.after.name}? {found.answer}", soft_wrap=True)
    if (changes := found.to_run[FollowUp.BLAME]) and not blamed and not any(each.blame for each in found.drift):
        advice = f"torch and transformers both differ. --blame says which is behind the {counted(changes, 'change')}."
        out.print(advice, soft_wrap=True)


def _print_drift(found: Comparison) -> None:
    out = console()
    for each in (each for each in found.drift if each.state is Numbers.DRIFTED):
        out.print(f"regressed  {each.model}, {each.how}: its numbers drift", style="bold red", soft_wrap=True)
        for line in filter(None, [each.summary, each.origin, each.blame and f"To blame: {each.blame}.", *each.notes]):
            out.print(f"    {line}", soft_wrap=True)
        out.print()


def _print_speed(found: Comparison) -> None:
    out = console()
    rows = table("Speed", "Model", "Backend", found.before.name, found.after.name, "")
    for each in found.speed:
        calls = (side.call_seconds.as_time if side else "-" for side in (each.before, each.after))
        rows.add_row(each.pace.in_words, each.model, each.how, *calls, each.summary)
    if found.speed:
        show(rows)
    nothing = "No cell that can be timed is right on both sides, so speed was not compared."
    out.print(speed.tally(found.speed_counts) if found.speed_counts else nothing, soft_wrap=True)
    out.print()
