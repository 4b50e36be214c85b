"""`canitrace model`: list and remove models."""

import typer

from app.services import models
from app.services.tokens import LOCAL_ADMIN
from cli.local import transaction

app = typer.Typer(help="List and remove models.", no_args_is_help=True)


@app.command("list")
def list_models() -> None:
    """Print each model's name."""
    with transaction() as session:
        names = models.names(session)
    for name in names:
        typer.echo(name)


@app.command()
def remove(name: str) -> None:
    """Remove a model with all its revisions and results."""
    with transaction() as session:
        models.remove(session, LOCAL_ADMIN, name)
    typer.echo(f"Removed {name}.")
