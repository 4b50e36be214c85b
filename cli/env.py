"""`canitrace env`: list, add and remove environments."""

import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from canitrace.app.rules.text import readable_size
from canitrace.app.services.environments import remove_track, resolve
from canitrace.app.services.environments.track_list import InstallationView, TrackView, installations, list_tracks
from canitrace.app.services.projects import here
from canitrace.app.settings import Settings, load_settings
from canitrace.app.store.database import Database, open_database
from canitrace.app.store.tables.environments import InstallationState
from canitrace.cli.database import reading
from canitrace.cli.options import AsJson
from canitrace.cli.terminal import console, show, show_json, table
from canitrace.probe.contract import Device
from canitrace.workers.environments import Environments
from canitrace.workers.interpreter import Wanted

app = typer.Typer(help="List, add and remove the environments that models run in.", no_args_is_help=True)

_REFRESH_SECONDS = 0.25


@app.command("list")
def list_environments(as_json: AsJson = False) -> None:
    """Show each environment, and where it is built."""
    with reading() as session:
        tracks = list_tracks(session)
    if as_json:
        show_json("environments", tracks)
    elif not tracks:
        typer.echo("There are no environments yet. Try `canitrace env add 2.8`.")
    else:
        rows = table("Name", "torch", "transformers", "Kind", "State")
        for track in tracks:
            rows.add_row(track.name, track.torch or "?", track.transformers or "-", track.kind.value, _state(track))
        show(rows)


@app.command()
def add(
    spec: Annotated[str, typer.Argument(help="2.8, latest, nightly, torch==2.8.0,transformers==4.57.3 or a path.")],
    name: Annotated[str | None, typer.Option(help="The column's name. An existing one is moved.")] = None,
    device: Annotated[Device, typer.Option(help="Build it for this device.")] = Device.CPU,
) -> None:
    """Add an environment as a column, and build it on this machine."""
    settings = load_settings()
    with closing(open_database(settings)) as database:
        track = resolve(database, settings, here.resolve([spec], Path.cwd())[0], name, refresh=True)
        if settings.clustered:
            typer.echo(f"Added {track.name}. Each worker prepares it when a job first needs it.")
            return
        packages = _build(settings, database, Wanted(track.environment_id, (), device), track.name)
    transformers = f"transformers {packages['transformers']}" if "transformers" in packages else "no transformers"
    typer.echo(f"{track.name} is ready: torch {packages['torch']}, {transformers}.")


@app.command()
def remove(name: Annotated[str, typer.Argument(help="As `canitrace env list` shows it.")]) -> None:
    """Remove a column, and delete its files unless another uses them. A Python of your own is left as it is."""
    settings = load_settings()
    with closing(open_database(settings)) as database:
        with database.write() as session:
            remove_track(session, name)
        Environments(settings, database, socket.gethostname()).sync()
    typer.echo(f"Removed {name}.")


def _build(settings: Settings, database: Database, wanted: Wanted, name: str) -> dict[str, str]:
    environments = Environments(settings, database, socket.gethostname())
    out, shown = console(stderr=True), ""
    with ThreadPoolExecutor(1) as pool, out.status(Text(f"Preparing {name}")) as status:
        building = pool.submit(environments.build, wanted)
        try:
            while not wait([building], _REFRESH_SECONDS).done:
                with database.read() as session:
                    copies = installations(session, [wanted.environment_id])
                message = next((copy.message for copy in copies if copy.state is InstallationState.BUILDING), shown)
                if message != shown and not out.is_terminal:
                    typer.echo(message, err=True)
                if shown := message:
                    status.update(Text(shown))
        except BaseException:
            environments.cancel()
            raise
        building.result()
    return environments.describe(wanted).packages


def _state(track: TrackView) -> str:
    lines = [_installation_line(copy) for copy in track.installations if not copy.extras]
    return "\n".join(lines) or track.interpreter or "not built"


def _installation_line(copy: InstallationView) -> str:
    return f"{copy.state.value} on {copy.host}: {copy.message or readable_size(copy.size_bytes)}"
