"""`canitrace compare`: can I upgrade?"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from canitrace.app import logs
from canitrace.app.errors import BadInputError
from canitrace.app.rules.text import counted
from canitrace.app.services.compare import Comparison
from canitrace.app.services.compare.side_by_side import FollowUp, Scope
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.models.arguments import FORMS, ModelOptions, model_requests
from canitrace.app.services.projects import here
from canitrace.app.services.results.observations import Brief
from canitrace.app.services.validation import parse
from canitrace.app.settings import load_settings
from canitrace.cli import exit_codes
from canitrace.cli.options import AsJson, Backends, DeviceOption, Inputs, MaxCalls, Scenarios, Timeout, split
from canitrace.cli.progress import showing_progress
from canitrace.cli.terminal import console, print_gaps, show, table
from canitrace.client.compare import run_comparison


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
    as_json: AsJson = False,
) -> None:
    """Say what an upgrade would break or mend.

    Exits with 1 when a cell regresses, or worked and is no longer available, and with 3 when that is not known.
    """
    settings = load_settings()
    logs.configure(settings, logging.WARNING)
    before, after = here.resolve([before, after], Path.cwd())
    asked: JobRequest | Scope
    if models:
        options = {"backends": split(backends), "scenarios": split(scenarios), "device": device, "timeout": timeout}
        requests = model_requests(models, ModelOptions(max_calls=max_calls, inputs=inputs), settings)
        asked = parse(JobRequest, models=requests, environments=[before, after], **options)
    elif inputs is not None:
        raise BadInputError("--inputs goes with a MODEL. What is stored keeps the inputs that it came with.")
    elif max_calls is not None:
        raise BadInputError("--max-calls goes with a MODEL. What is stored keeps the limit that it came with.")
    else:
        only = {"backend": _at_most_one(backends), "scenario": _at_most_one(scenarios), "device": device}
        asked = parse(Scope, before=before, after=after, **only)
    with showing_progress() as tell:
        found = run_comparison(settings, asked, blame, timeout, tell)
    if as_json:
        typer.echo(found.model_dump_json())
    else:
        _print(found)
        print_gaps(found.not_known, found.not_known_count)
    raise typer.Exit(exit_codes.OF_ANSWER[found.all_clear])


def _at_most_one(values: list[str] | None) -> str | None:
    if len(words := split(values)) > 1:
        raise BadInputError("With no MODEL, --backend and --scenario take one name each.")
    return words[0] if words else None


def _with_caveats(side: Brief) -> str:
    return f"{side.verdict}, {counted(len(side.caveats), 'caveat')}" if side.caveats else side.verdict


def _print(found: Comparison) -> None:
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
    out.print(f"Can I upgrade from {found.before.name} to {found.after.name}? {found.answer}", soft_wrap=True)
    if (open_cells := found.to_run[FollowUp.BLAME]) and not blamed:
        advice = f"torch and transformers both differ. --blame says which changed the {counted(open_cells, 'cell')}."
        out.print(advice, soft_wrap=True)
