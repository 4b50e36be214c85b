"""The `canitrace` command and its exit codes."""

import gc
import signal
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from canitrace.app import errors
from canitrace.app.rules.text import clean
from canitrace.cli.exit_codes import BAD_CALL, NOT_KNOWN

# Each is a file here, with a function of its own name or a group of commands called `app`.
COMMANDS = (
    "check",
    "serve",
    "worker",
    "doctor",
    "bisect",
    "compare",
    "graph",
    "repro",
    "shrink",
    "prune",
    "env",
    "job",
    "model",
    "suite",
    "sweep",
    "token",
)


def build(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_options)
    for name in names:
        module = import_module(f"canitrace.cli.{name}")
        if isinstance(group := getattr(module, "app", None), typer.Typer):
            app.add_typer(group, name=name)
        else:
            app.command()(getattr(module, name))
    return app


def main() -> None:
    # So that `finally` blocks hand unfinished work back.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        _build_quickly(sys.argv[1:2])()
    except UnicodeEncodeError as error:
        # An argument in another encoding reaches the database as surrogates. Or else the terminal lacks a character.
        typer.echo(f"canitrace: {clean(error.object, 200)!a} cannot be written as {error.encoding}.", err=True)
        sys.exit(BAD_CALL if "surrogates" in error.reason else NOT_KNOWN)
    except (errors.CanitraceError, OSError) as error:
        typer.echo(f"canitrace: {clean(str(error), 4000)}", err=True)
        refused = isinstance(error, errors.BadInputError | errors.NotSignedInError | errors.ForbiddenError)
        sys.exit(BAD_CALL if refused else NOT_KNOWN)
    except Exception:
        # Python's own exit code would be 1, which here means a finding.
        sys.excepthook(*sys.exc_info())
        sys.exit(NOT_KNOWN)


def _build_quickly(asked: list[str]) -> typer.Typer:
    """Imports are most of a short command's time. They make no garbage, so the collector is kept away from them."""
    gc.disable()
    app = build([name for name in asked if name in COMMANDS] or COMMANDS)
    gc.freeze()
    gc.enable()
    return app


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("canitrace"))
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Can this PyTorch model be captured as a graph, on which torch, and is the result right?"""
