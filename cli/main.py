"""The `canitrace` command and its exit codes."""

import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from app import errors
from app.rules.text import clean
from cli import check, env, graph, job, model, serve, suite, token, worker
from cli.exit_codes import BAD_CALL, COULD_NOT_RUN

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (check.check, serve.serve, worker.worker, graph.graph):
    app.command()(command)
for name, group in {"env": env, "job": job, "model": model, "suite": suite, "token": token}.items():
    app.add_typer(group.app, name=name)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("canitrace"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Can this PyTorch model be captured as a graph, on which torch, and is the result right?"""


def main() -> None:
    # So that `finally` blocks hand unfinished work back.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        app()
    except (errors.CanitraceError, OSError) as error:
        typer.echo(f"canitrace: {clean(str(error), 4000)}", err=True)
        refused = isinstance(error, errors.BadInputError | errors.NotSignedInError | errors.ForbiddenError)
        sys.exit(BAD_CALL if refused else COULD_NOT_RUN)
    except Exception:
        # Python's own exit code would be 1, which here means a finding.
        sys.excepthook(*sys.exc_info())
        sys.exit(COULD_NOT_RUN)
