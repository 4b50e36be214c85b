"""`canitrace bisect`: find the releases at which a verdict changes."""

import logging
from typing import Annotated

import typer

from canitrace.app import logs
from canitrace.app.services.bisect import BisectRequest
from canitrace.app.services.bisect.ranges import other_than
from canitrace.app.services.bisect.reports import BisectView
from canitrace.app.services.models.arguments import ModelOptions, model_requests
from canitrace.app.services.validation import parse
from canitrace.app.settings import load_settings
from canitrace.cli.options import BACKEND_HELP, AsJson, DeviceOption, Inputs, MaxCalls, Timeout
from canitrace.cli.progress import showing_progress
from canitrace.cli.terminal import console, show, table
from canitrace.client.bisect import run_bisect
from canitrace.probe.contract import Scenario


def bisect(
    model: Annotated[str, typer.Argument(help="A script, a file or a name as for check.", show_default=False)],
    backend: Annotated[str, typer.Option(metavar="B", help=BACKEND_HELP)],
    first: Annotated[str, typer.Option("--from", metavar="VERSION", help="2.3.0, or 2.3 for its last patch release.")],
    last: Annotated[str, typer.Option("--to", metavar="VERSION", help="The same, or latest.")],
    package: Annotated[str, typer.Option(help="torch or transformers.")] = "torch",
    hold: Annotated[str | None, typer.Option(metavar="VERSION", help="Keep the other package at this.")] = None,
    scenario: Annotated[str, typer.Option(metavar="S", help=f"{', '.join(Scenario)}.")] = "default",
    device: DeviceOption = "cpu",
    timeout: Timeout = None,
    max_calls: MaxCalls = None,
    inputs: Inputs = None,
    as_json: AsJson = False,
) -> None:
    """Find the release at which a verdict changes.

    It names the two adjacent releases, of torch or of transformers, on either side of each change.
    """
    settings = load_settings()
    logs.configure(settings, logging.WARNING)
    (named,) = model_requests([model], ModelOptions(max_calls=max_calls, inputs=inputs), settings)
    cell = {"model": named, "backend": backend, "scenario": scenario}
    releases = {"package": package, "from": first, "to": last, "hold": hold}
    request = parse(BisectRequest, **cell, **releases, device=device, timeout=timeout)
    with showing_progress() as tell:
        found = run_bisect(settings, request, tell)
    if as_json:
        typer.echo(found.model_dump_json())
    else:
        _print(found)


def _print(found: BisectView) -> None:
    rows, out = table(found.package, other_than(found.package), "Verdict", ""), console()
    for step in found.steps:
        rows.add_row(step.release, step.other, step.verdict or "not installed", step.summary)
    show(rows)
    lines = [f"{turn.summary} (results {turn.before.id} and {turn.after.id})" for turn in found.changes]
    lines = lines or ["The verdict is the same on every release that was run."]
    if found.skipped:
        lines.append(f"Could not be run: {', '.join(found.skipped)}.")
    if found.not_run:
        lines.append(f"Not run, so not known: {', '.join(found.not_run)}.")
    out.print("\n" + "\n".join(lines), soft_wrap=True)
