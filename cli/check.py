"""`canitrace check`: run models, and say what came of it."""

import json
import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Protocol

import typer

from app import logs
from app.services.jobs import JobState, JobView
from app.services.requests import JobRequest, parse
from app.services.results import ResultView
from app.settings import Settings, load_settings
from cli import exit_codes, report
from cli.local_job import local_job
from cli.model_arguments import ModelOptions, Models, model_requests
from probe.contract import FINDINGS, Backend, Scenario, Verdict


class RunningJob(Protocol):
    @property
    def id(self) -> int: ...

    @property
    def if_interrupted(self) -> str: ...

    def view(self) -> JobView: ...

    def results(self) -> list[ResultView]: ...


def _repeatable(name: str, metavar: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, metavar=metavar, help=f"{text} Repeatable.")
    return option


def check(
    models: Models,
    environments: Annotated[
        list[str] | None,
        _repeatable("--env", "E", "2.8, latest (the default), torch==2.8.0,transformers==4.57.3 or a Python's path."),
    ] = None,
    backends: Annotated[list[str] | None, _repeatable("--backend", "B", f"{', '.join(Backend)}.")] = None,
    scenarios: Annotated[list[str] | None, _repeatable("--scenario", "S", f"{', '.join(Scenario)}.")] = None,
    device: Annotated[str, typer.Option(metavar="D", help="cpu or cuda.")] = "cpu",
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="The limit for each cell.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no stored result.")] = False,
    diagnose: Annotated[bool, typer.Option("--diagnose", help="Try workarounds, and find the culprit.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")] = False,
    server: Annotated[str | None, typer.Option(metavar="URL", help="Run on this server, with CANITRACE_TOKEN.")] = None,
    name: Annotated[str | None, typer.Option(help="The model's name in the matrix.")] = None,
    requirements: Annotated[
        list[str] | None, _repeatable("--with", "PACKAGE", "An extra requirement or wheel.")
    ] = None,
    includes: Annotated[list[Path] | None, _repeatable("--include", "PATH", "A file or folder for a script.")] = None,
    head: Annotated[str | None, typer.Option(help="A task such as causal-lm, or a transformers class.")] = None,
    real_weights: Annotated[bool, typer.Option("--real-weights", help="Load a hub model's safetensors.")] = False,
    remote_code: Annotated[bool, typer.Option("--remote-code", help="Run a hub repository's own code.")] = False,
) -> None:
    """Capture models, and compare each captured program with eager.

    Exits with 0 when nothing is wrong, 1 on a finding, 2 on a bad call and 3 when it could not run.
    """
    settings = load_settings()
    logs.configure(settings, logging.WARNING)
    options = ModelOptions(name, head, real_weights, remote_code, requirements or (), includes or ())
    request = parse(
        JobRequest,
        environments=[_as_seen_from_anywhere(spec, server) for spec in environments or ["latest"]],
        backends=_split(backends),
        scenarios=_split(scenarios),
        device=device,
        timeout=timeout,
        fresh=fresh,
        diagnose=diagnose,
        models=model_requests(models, options, settings),
    )
    with _start(settings, server, request) as job:
        try:
            view = report.follow(job.view)
        except KeyboardInterrupt:
            typer.echo(f"Job {job.id} is not finished. {job.if_interrupted}", err=True)
            raise typer.Exit(exit_codes.INTERRUPTED) from None
        results = job.results()
    if as_json:
        typer.echo(json.dumps({"job": view.id, "results": [result.model_dump(mode="json") for result in results]}))
    else:
        report.print_results(view, results)
    if view.state is JobState.CANCELLED:
        typer.echo(f"Job {view.id} was cancelled after {view.done} of {view.total} cells.", err=True)
    raise typer.Exit(_exit_code(view, results))


def _start(settings: Settings, server: str | None, request: JobRequest) -> AbstractContextManager[RunningJob]:
    if server is None:
        return local_job(settings, request)
    # Imported here, so that a local check does not wait for httpx.
    from cli.remote_job import remote_job

    return remote_job(settings, server, request)


def _as_seen_from_anywhere(spec: str, server: str | None) -> str:
    """A relative path means this folder, whichever process runs the job. A venv's symlink must stay unresolved."""
    return os.path.abspath(spec) if server is None and "/" in spec and os.path.exists(spec) else spec  # noqa: PTH100, PTH110


def _split(values: Iterable[str] | None) -> list[str]:
    return [word.strip() for value in values or () for word in value.split(",")]


def _exit_code(job: JobView, results: Sequence[ResultView]) -> int:
    verdicts = {result.verdict for result in results}
    if verdicts & FINDINGS:
        return exit_codes.FINDING
    if Verdict.ERROR in verdicts or job.state is JobState.CANCELLED or not results:
        return exit_codes.COULD_NOT_RUN
    return exit_codes.NOTHING_WRONG
