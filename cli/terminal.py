"""Printing: a console that takes all text literally, tables and JSON."""

import json
from collections.abc import Iterable, Sequence

from pydantic import BaseModel
from rich.console import Console
from rich.table import Table

from canitrace.api.printing import gaps_as_text, literal_console, rendered
from canitrace.api.printing import table as table
from canitrace.app.rules.all_clear import Gap


def console(stderr: bool = False) -> Console:
    return literal_console(stderr=stderr)


def show(made: Table) -> None:
    print(rendered([made], console()), end="")


def show_json(noun: str, views: Iterable[BaseModel]) -> None:
    """In the shape of the list that REST gives."""
    print(json.dumps({noun: [view.model_dump(mode="json") for view in views]}, indent=2))


def print_gaps(gaps: Sequence[Gap], total: int | None = None, stderr: bool = False) -> None:
    out = console(stderr)
    print(rendered(gaps_as_text(gaps, total), out), end="", file=out.file)
