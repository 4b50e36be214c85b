"""`canitrace suite`: named sets of models."""

from contextlib import closing

import typer

from app.rules.text import counted
from app.services import submission, suites
from app.services.tokens import LOCAL_ADMIN
from app.settings import load_settings
from app.store.database import open_database
from cli.local import show, table, transaction
from cli.model_arguments import ModelOptions, Models, model_requests

app = typer.Typer(help="List, save and remove named sets of models.", no_args_is_help=True)


@app.command("list")
def list_suites() -> None:
    """Show each suite and its models."""
    with transaction() as session:
        found = [suites.view(session, name) for name in suites.names(session)]
    rows = table("Suite", "Models")
    for suite in found:
        everything = suite.name == suites.EVERY_ARCHITECTURE
        rows.add_row(suite.name, "every architecture of an environment" if everything else ", ".join(suite.models))
    show(rows)


@app.command()
def save(name: str, models: Models) -> None:
    """Create a suite, or replace its models."""
    settings = load_settings()
    requests = model_requests(models, ModelOptions(), settings)
    with closing(open_database(settings)) as database:
        saved = submission.save_suite(database, settings, LOCAL_ADMIN, name, requests)
    typer.echo(f"suite:{saved.name} has {counted(len(saved.models), 'model')}.")


@app.command()
def remove(name: str) -> None:
    """Remove a suite. Its models stay."""
    with transaction() as session:
        suites.remove(session, LOCAL_ADMIN, name)
    typer.echo(f"Removed {name}.")
