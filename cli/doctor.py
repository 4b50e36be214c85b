"""`canitrace doctor`: whether this machine can do a worker's work."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from canitrace.app import logs
from canitrace.app.errors import BadInputError
from canitrace.app.services.projects import here
from canitrace.app.services.workers import Checkup
from canitrace.app.settings import load_settings
from canitrace.cli.exit_codes import NOT_KNOWN
from canitrace.cli.options import AsJson
from canitrace.probe.contract import Device
from canitrace.workers.doctor import examine, failed


def doctor(
    environment: Annotated[
        str, typer.Option("--env", metavar="E", help="A release, a column's name or a Python's path.")
    ] = "latest",
    device: Annotated[Device, typer.Option(help="The device to check.")] = Device.CPU,
    as_json: AsJson = False,
) -> None:
    """Check this machine, and say what to install or set.

    Exits with 0 when every check is ok, and with 3 otherwise. It runs real small cells, and stores no result.
    """
    checks = []
    for check in _checks(here.resolve([environment], Path.cwd())[0], device):
        checks.append(check)
        if not as_json:
            typer.echo(f"{'ok' if check.ok else 'NOT OK':6}  {check.name:13}  {check.detail}")
    amiss = [check.name for check in checks if not check.ok]
    if as_json:
        typer.echo(json.dumps({"checks": [check.model_dump(include={"name", "ok", "detail"}) for check in checks]}))
    else:
        typer.echo(f"\nNot ok: {', '.join(amiss)}." if amiss else f"\nAll {len(checks)} checks are ok.")
    raise typer.Exit(NOT_KNOWN if amiss else 0)


def _checks(spec: str, device: Device) -> Iterator[Checkup]:
    try:
        settings = load_settings()
    except BadInputError as error:
        yield failed("settings", error)
        return
    logs.configure(settings, logging.WARNING)
    yield from examine(settings, spec, device)
