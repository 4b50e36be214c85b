"""`canitrace graph`: print a result's operator table."""

import dataclasses
import json
from enum import StrEnum
from typing import Annotated

import typer

from app.errors import NotFoundError
from app.rules.tables import OPERATOR_COLUMNS, operator_rows, to_csv
from app.services import graphs, results
from cli.local import transaction
from probe.contract import Graph

_TEXT_COLUMNS = ("name", "operator", "shape", "dtype", "module")
# One long value, such as the shapes of every output, must not widen its whole column.
_WIDEST = 60


class Format(StrEnum):
    TEXT = "text"
    CSV = "csv"
    JSON = "json"
    CODE = "code"


def graph(
    result_id: Annotated[int, typer.Argument(metavar="RESULT", min=0, max=2**63 - 1, help="A result's id.")],
    form: Annotated[Format, typer.Option("--format", help="`code` is the backend's own text.")] = Format.TEXT,
) -> None:
    """Print the operators of a result's graphs, with their shapes."""
    with transaction() as session:
        result = results.view(results.find(session, result_id))
        found = [graphs.load(session, each.id) for each in result.graphs]
    if not found:
        raise NotFoundError(f"Result {result_id} has no graph. It is {result.verdict}: {result.summary}")
    if form is Format.JSON:
        typer.echo(json.dumps({"verdict": result.verdict, "graphs": [dataclasses.asdict(each) for each in found]}))
    elif form is Format.CSV:
        rows = [[number, *row] for number, each in enumerate(found, start=1) for row in operator_rows(each)]
        typer.echo(to_csv([["graph", *OPERATOR_COLUMNS], *rows]), nl=False)
    else:
        typer.echo(f"# {result.model}, {result.backend}, torch {result.torch}: {result.verdict}")
        typer.echo("\n\n".join(each.text if form is Format.CODE else _aligned(each) for each in found))


def _aligned(found: Graph) -> str:
    rows = [list(_TEXT_COLUMNS), *operator_rows(found, _TEXT_COLUMNS)]
    widths = [max(len(value) for value in column if len(value) <= _WIDEST) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
