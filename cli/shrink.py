"""`canitrace shrink`: print the smallest plain script that has a result's finding."""

import logging
from typing import Annotated

import typer

from canitrace.app import logs
from canitrace.app.settings import load_settings
from canitrace.cli.exit_codes import NOT_KNOWN
from canitrace.cli.options import AsJson, ResultId
from canitrace.cli.progress import showing_status
from canitrace.cli.terminal import console
from canitrace.client.shrink import local_shrinking


def shrink(
    result_id: ResultId,
    seconds: Annotated[
        float | None, typer.Option(min=1, max=86_400, help="Its time budget. By default, CANITRACE_SHRINK_SECONDS.")
    ] = None,
    server: Annotated[str | None, typer.Option(metavar="URL", help="Ask this server, with CANITRACE_TOKEN.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the smallest script that can be found with the same finding.

    Ctrl-C gives the best so far. Shrinking the same result again goes on from there.
    """
    settings = load_settings()
    logs.configure(settings, logging.WARNING)
    if server is None:
        begun = local_shrinking(settings, result_id, seconds)
    else:
        # Imported here, so that a local call does not wait for httpx.
        from canitrace.client.remote import remote_shrinking

        begun = remote_shrinking(settings, server, result_id, seconds)
    with begun as shrinking, showing_status() as tell:
        found = shrinking.wait(tell)
    if as_json:
        typer.echo(found.model_dump_json())
    else:
        # As bytes, because Python reads a script as UTF-8 whatever the terminal's encoding is.
        typer.echo((found.script or "").encode(), nl=False)
        told = [f"{found.lines} lines from {found.lines_at_first}, in {found.tries} tries and {found.seconds:.0f} s."]
        if found.lines and found.lines_at_first and found.lines > found.lines_at_first:
            told[0] += " It is longer because it also has the lines that show the fault."
        told.append(f"{'Confirmed in a brand-new process' if found.confirmed else 'Not confirmed'}: {found.summary}")
        console(stderr=True).print("\n".join([*(told if found.script else ()), *found.notes]), soft_wrap=True)
    if not found.confirmed:
        raise typer.Exit(NOT_KNOWN)
