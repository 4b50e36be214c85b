"""`canitrace check`: run models, and say what came of it."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from canitrace.api import checking, printing
from canitrace.api.options import Options
from canitrace.app import logs
from canitrace.app.services.gate import reports
from canitrace.app.services.models.arguments import FORMS
from canitrace.app.settings import load_settings
from canitrace.cli import exit_codes
from canitrace.cli.options import (
    AsJson,
    Backends,
    DeviceOption,
    Inputs,
    MaxCalls,
    Measure,
    Scenarios,
    Timeout,
    repeatable,
)
from canitrace.cli.progress import showing_progress
from canitrace.cli.terminal import console, print_gaps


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
    measure: Measure = False,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the file of each program there.")] = None,
    inputs: Inputs = None,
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
    logs.configure(load_settings(), logging.WARNING)
    options = Options(
        envs=environments,
        backends=backends,
        scenarios=scenarios,
        device=device,
        timeout=timeout,
        max_calls=max_calls,
        fresh=fresh,
        diagnose=diagnose,
        measure=measure,
        save=save,
        inputs=inputs,
        server=server,
        name=name,
        requirements=requirements,
        includes=includes,
        head=head,
        real_weights=real_weights,
        remote_code=remote_code,
        baseline=baseline,
        update_baseline=update_baseline,
        junit=junit,
        summary=summary,
    )
    with showing_progress() as tell:
        report = checking.run(models, None, None, options, tell, "latest")
    if as_json:
        answer = {"job": report.job.id, "results": [result.model_dump(mode="json") for result in report.results]}
        if save:
            answer["saved"] = [each.as_json() for each in report.saved]
        judged = report.checked.report
        typer.echo(json.dumps(answer | ({"changes": reports.as_json(judged.cases)} if judged.against_baseline else {})))
        print_gaps(report.gaps, stderr=True)
    else:
        print(printing.rendered(report.as_text(), console()), end="")
    raise typer.Exit(exit_codes.OF_ANSWER[report.answer])
