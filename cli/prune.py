"""`canitrace prune`: what `serve` does daily."""

from contextlib import closing
from typing import Annotated

import typer

from canitrace.app.errors import BadInputError
from canitrace.app.rules.text import counted
from canitrace.app.services import retention
from canitrace.app.settings import load_settings
from canitrace.app.store.database import open_database


def prune(
    days: Annotated[
        int | None, typer.Option(min=0, max=36_500, help="What is older is old. Left out: CANITRACE_RETENTION_DAYS.")
    ] = None,
) -> None:
    """Delete old results that say nothing new.

    Those are the ones that a newer result repeats. Graphs and uploaded files that nothing uses go too.
    """
    settings = load_settings()
    if days is None and not settings.retention_days:
        raise BadInputError("CANITRACE_RETENTION_DAYS is 0, which keeps everything. Give --days.")
    with closing(open_database(settings)) as database:
        pruned = retention.prune(database, settings.retention_days if days is None else days)
    results, graphs = counted(pruned.results, "result"), counted(pruned.graphs, "graph")
    typer.echo(f"Pruned {results}, {graphs} and {counted(pruned.jobs, 'job')}.")
    if pruned.files:
        typer.echo(f"Also {counted(pruned.files, 'large file')}.")
