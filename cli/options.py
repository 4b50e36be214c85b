"""Options that several commands take."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from canitrace.app.services.models.requests import MOST_CALLS
from canitrace.probe.contract import MAX_CALLS, Scenario, options
from canitrace.probe.contract.backends import BACKENDS


def repeatable(name: str, metavar: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, metavar=metavar, help=f"{text} Repeatable.")
    return option


BACKEND_HELP = f"{', '.join(BACKENDS)}. With options: 'name[key=value,...]'."
Backends = Annotated[list[str] | None, repeatable("--backend", "B", BACKEND_HELP)]
Scenarios = Annotated[list[str] | None, repeatable("--scenario", "S", f"{', '.join(Scenario)}.")]
DeviceOption = Annotated[str, typer.Option("--device", metavar="D", help="cpu or cuda.")]
Timeout = Annotated[float | None, typer.Option("--timeout", metavar="SECONDS", help="The limit for each cell.")]
MaxCalls = Annotated[
    int | None,
    typer.Option(
        "--max-calls",
        metavar="N",
        min=1,
        max=MOST_CALLS,
        help=f"End a script that is run as written after N uses of its captures (default {MAX_CALLS}).",
    ),
]
Measure = Annotated[bool, typer.Option("--measure", help="Time each program that agrees with eager against it.")]
Inputs = Annotated[
    Path | None, typer.Option("--inputs", metavar="FILE", help="The tensors for a saved program: safetensors or npz.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]


def stored_id(text: str) -> int:
    """A parser, as a range would be spelled out in the help."""
    if not (text.isdecimal() and len(text) < 19):
        raise typer.BadParameter(f"{text[:100]!r} is not an id.")
    return int(text)


ResultId = Annotated[int, typer.Argument(metavar="RESULT", parser=stored_id, help="A result's id.")]


def split(values: Iterable[str] | None) -> list[str]:
    return [word for value in values or () for word in options.split(value)]
