"""`canitrace check`: run models, and say what came of it."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from canitrace.app import logs
from canitrace.app.services.gate import Gate, GateFiles, reports
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.models.arguments import FORMS, ModelOptions, model_requests
from canitrace.app.services.projects.defaults import Choices, settle
from canitrace.app.services.validation import parse
from canitrace.app.settings import load_settings
from canitrace.cli import exit_codes, report
from canitrace.cli.options import AsJson, Backends, DeviceOption, MaxCalls, Scenarios, Timeout, repeatable, split
from canitrace.cli.progress import showing_progress
from canitrace.cli.terminal import print_gaps
from canitrace.client.checks import run_check


def check(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL...]", help=f"Each is {FORMS}.", show_default=False)
    ] = None,
    environments: Annotated[
        list[str] | None,
        repeatable(
            "--env", "E", "2.8, latest (the default), here, torch==2.8.0,transformers==4.57.3 or a Python's path."
        ),
    ] = None,
    backends: Backends = None,
    scenarios: Scenarios = None,
    device: DeviceOption = "cpu",
    timeout: Timeout = None,
    max_calls: MaxCalls = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no stored result.")] = False,
    diagnose: Annotated[bool, typer.Option("--diagnose", help="Try workarounds, and find the culprit.")] = False,
    as_json: AsJson = False,
    server: Annotated[str | None, typer.Option(metavar="URL", help="Run on this server, with CANITRACE_TOKEN.")] = None,
    name: Annotated[str | None, typer.Option(help="The model's name in the matrix.")] = None,
    requirements: Annotated[list[str] | None, repeatable("--with", "PACKAGE", "An extra requirement or wheel.")] = None,
    includes: Annotated[list[Path] | None, repeatable("--include", "PATH", "A file or folder for a script.")] = None,
    head: Annotated[str | None, typer.Option(help="A task such as causal-lm, or a transformers class.")] = None,
    real_weights: Annotated[bool, typer.Option("--real-weights", help="Load a hub model's safetensors.")] = False,
    remote_code: Annotated[bool, typer.Option("--remote-code", help="Run a hub repository's own code.")] = False,
    baseline: Annotated[Path | None, typer.Option(metavar="FILE", help="Fail only on what is worse than this.")] = None,
    update_baseline: Annotated[bool, typer.Option("--update-baseline", help="Write the results to it.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    summary: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary in Markdown.")] = None,
) -> None:
    """Capture models, and compare each captured program with eager.

    What is left out comes from the table tool.canitrace in the project's pyproject.toml.

    Exits with 0 when all is well, 1 on a finding, 2 on a bad call and 3 when that is not known.
    With --baseline, only a regression is a finding.
    """
    settings = load_settings()
    logs.configure(settings, logging.WARNING)
    given = Choices(models or (), environments or (), split(backends), split(scenarios), baseline)
    chosen = settle(given, Path.cwd(), server, update_baseline)
    outputs = [path for path in (chosen.baseline, junit, summary) if path]
    options = ModelOptions(
        name, head, real_weights, remote_code, requirements or (), includes or (), max_calls, outputs
    )
    request = parse(
        JobRequest,
        environments=chosen.environments or ["latest"],
        backends=chosen.backends,
        scenarios=chosen.scenarios,
        device=device,
        timeout=timeout,
        fresh=fresh,
        diagnose=diagnose,
        models=model_requests(chosen.models, options, settings),
    )
    files = GateFiles(chosen.baseline, update_baseline, junit, summary, chosen.environment_names)
    gate = Gate(files, backends_named=bool(request.backends))
    with showing_progress() as tell:
        checked = run_check(settings, request, gate, server, tell)
    if as_json:
        answer = {"job": checked.job.id, "results": [result.model_dump(mode="json") for result in checked.results]}
        changes = {"changes": reports.as_json(checked.report.cases)} if chosen.baseline else {}
        typer.echo(json.dumps(answer | changes))
    else:
        report.print_results(checked.job, checked.results, server)
        if chosen.baseline:
            report.print_against_baseline(gate, checked.report)
    print_gaps(checked.report.gaps, stderr=as_json)
    raise typer.Exit(exit_codes.OF_ANSWER[checked.report.answer])
