"""`canitrace suite`: named sets of models."""

from contextlib import closing
from typing import Annotated

import typer

from canitrace.app.libraries import NAMED
from canitrace.app.rules.text import counted
from canitrace.app.services import suites
from canitrace.app.services.jobs import submission
from canitrace.app.services.models.arguments import FORMS, ModelOptions, model_requests
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import load_settings
from canitrace.app.store.database import open_database
from canitrace.cli.database import reading, transaction
from canitrace.cli.options import AsJson
from canitrace.cli.terminal import show, show_json, table

app = typer.Typer(help="List, save and remove named sets of models.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The suite's name, without `suite:`.")]


@app.command("list")
def list_suites(as_json: AsJson = False) -> None:
    """Show each suite and its models."""
    with reading() as session:
        found = [suites.view(session, name) for name in suites.names(session)]
    if as_json:
        show_json("suites", found)
        return
    rows = table("Suite", "Models")
    for suite in found:
        everything = suite.name == suites.EVERY_ARCHITECTURE
        members = ", ".join(suite.models)
        if suite.built_in and suite.name in NAMED:
            members = f"{counted(len(suite.models), 'model')}, which --json lists"
        rows.add_row(suite.name, "every architecture of an environment" if everything else members)
    show(rows)


@app.command()
def save(
    name: Name,
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help=f"Each is {FORMS}.", show_default=False)],
) -> None:
    """Create a suite, or replace its models."""
    settings = load_settings()
    requests = model_requests(models, ModelOptions(), settings)
    with closing(open_database(settings)) as database:
        saved = submission.save_suite(database, settings, LOCAL_ADMIN, name, requests)
    typer.echo(f"suite:{saved.name} has {counted(len(saved.models), 'model')}.")


@app.command()
def remove(name: Name) -> None:
    """Remove a suite. Its models stay."""
    with transaction() as session:
        suites.remove(session, LOCAL_ADMIN, name)
    typer.echo(f"Removed {name}.")
