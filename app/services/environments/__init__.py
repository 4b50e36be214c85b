"""Tracks, and the environments that they point at. The modules here ask package indexes and interpreters for them."""

import hashlib
import json
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from packaging.version import Version
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, NotFoundError, UnavailableError, unknown
from canitrace.app.rules.specs import EXAMPLES, Spec, SpecKind, check_track_name, is_here, parse_spec
from canitrace.app.services.environments import adopted, interpreters, stored
from canitrace.app.services.environments.commands import Commands
from canitrace.app.services.environments.resolution import Pair, look_up_pair, spelled_pair
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database, upsert
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.environments import Environment, EnvironmentKind, Pin, Track
from canitrace.app.store.tables.jobs import Lane
from canitrace.app.store.tables.results import Latest

# How long an answer for `latest` or `nightly` stands.
FRESH_FOR = timedelta(hours=1)


def resolve(
    database: Database,
    settings: Settings,
    text: str,
    name: str | None = None,
    *,
    refresh: bool = False,
    listed: bool = True,
) -> Track:
    """The track for a spec, made or moved as needed.

    `refresh` asks the index even if the last answer still stands. Without `listed`, which is for admins, a new track is
    no column.
    """
    spec = parse_spec(text)
    name = spec.name if name is None else check_track_name(name, spec)
    with database.read() as session:
        known = _track_named(session, spec.name)
        if spec.kind is SpecKind.TRACK:
            if known is None or known.removed:
                raise _no_such_track(session, spec.name, f" An environment can also be {EXAMPLES}.")
            spec = parse_spec(known.spec)
        known = known or _track_named(session, name)
    if known is not None and known.spec != spec.name:
        known = None

    if spec.interpreter is not None:
        return _point(database, name, spec, _adopted(database, settings, spec.interpreter), listed)
    if (
        known is not None
        and not (refresh or known.removed)
        and not (spec.moves and now() - known.resolved_at > FRESH_FOR)
    ):
        unchanged = known.name == name and (known.listed or not listed)
        return known if unchanged else _point(database, name, spec, _same_as(known.environment), listed)
    try:
        columns = _managed(_pair(database, settings, spec))
    except UnavailableError:
        if known is None:
            raise
        # The last answer stands for another while, so that not every job waits for a network that is down.
        columns = _same_as(known.environment)
    return _point(database, name, spec, columns, listed)


def tracks(session: Session) -> dict[str, Track]:
    """By name, in its order: all that have not been removed, listed or not."""
    return {track.name: track for track in session.scalars(sa.select(Track).where(~Track.removed).order_by(Track.name))}


def environment_for(session: Session, spec: Spec) -> Environment | None:
    """The one that a spec of exact versions comes to, if it has been asked for before, by any name."""
    pair = spelled_pair(spec) if spec.kind is SpecKind.RELEASE else None
    return session.scalar(sa.select(Environment).filter_by(digest=_managed(pair)["digest"])) if pair else None


def version_key(track: Track) -> tuple[bool, Version, Version, str]:
    """Oldest torch first, whatever its build. An interpreter that no worker has seen yet goes last."""
    versions = track.environment
    return versions.torch is None, _public(versions.torch), _public(versions.transformers), track.name


def remove_track(session: Session, name: str) -> Environment:
    """Takes a column away. Jobs and results stay; workers delete the environment's files once no track has it."""
    known = tracks(session)
    track = known.get(name.strip()) or known.get(parse_spec(name).name)
    if track is None:
        raise _no_such_track(session, name)
    # In the order in which `_point` takes them. A submission that holds the track ends before its jobs are looked for.
    environment = session.get_one(Environment, track.environment_id, with_for_update={"key_share": True})
    session.execute(sa.update(Track).where(Track.id == track.id).values(removed=True, listed=False))
    job_id = session.scalar(sa.select(Lane.job_id).where(Lane.track_id == track.id, Lane.open).limit(1))
    if job_id is not None:
        raise BadInputError(f"Job {job_id} still has cells to run on {track.name}. Wait for it, or cancel it.")
    session.execute(sa.delete(Latest).where(Latest.track_id == track.id))
    tracked = sa.exists().where(Track.environment_id == environment.id, ~Track.removed)
    busy = sa.exists().where(Lane.environment_id == environment.id, Lane.open)
    if not session.scalar(sa.select(tracked | busy)):
        environment.removed = True
        session.execute(sa.delete(Pin).where(Pin.environment_id == environment.id))
    return environment


def _pair(database: Database, settings: Settings, spec: Spec) -> Pair:
    with database.read() as session:
        met_before = environment_for(session, spec) is not None
    return (met_before and spelled_pair(spec)) or look_up_pair(settings, spec)


def _managed(pair: Pair) -> dict[str, Any]:
    return {
        "digest": _digest(pair.requirements),
        "kind": EnvironmentKind.MANAGED,
        "requirements": pair.requirements,
        "torch": pair.torch,
        "transformers": pair.transformers,
    }


def _adopted(database: Database, settings: Settings, path: str) -> dict[str, Any]:
    if settings.clustered:
        with database.read() as session:
            return adopted.as_last_seen(session, path)
    python = interpreters.python_at(path)
    found = interpreters.inspect_for_adoption(python, Commands())
    with database.write() as session:
        return adopted.as_seen(session, str(python), found)


def _same_as(environment: Environment) -> dict[str, Any]:
    return {"digest": environment.digest, "kind": environment.kind}


def _point(database: Database, name: str, spec: Spec, columns: dict[str, Any], listed: bool) -> Track:
    with database.write() as session:
        environment_id = stored.put(session, columns)
        pointing = {"spec": spec.name, "environment_id": environment_id, "resolved_at": now(), "removed": False}
        showing = sa.select(Track.environment_id, Track.listed).where(Track.name == name, ~Track.removed)
        before = session.execute(showing).first()
        track = upsert(session, Track).values(name=name, listed=listed, **pointing)
        session.execute(
            track.on_conflict_do_update(
                index_elements=["name"], set_=pointing | {"listed": Track.listed | track.excluded.listed}
            )
        )
        pointed = session.scalars(sa.select(Track).where(Track.name == name)).one()
    # Apart, as it holds models, which are locked before tracks.
    if before != (pointed.environment_id, pointed.listed):
        with database.write() as session:
            stored.show_under(session, pointed)
    return pointed


def _track_named(session: Session, name: str) -> Track | None:
    return session.scalar(sa.select(Track).where(Track.name == name)) if name.isprintable() else None


def _no_such_track(session: Session, name: str, advice: str = "") -> NotFoundError:
    if advice and is_here(name):
        return NotFoundError(f"`here` is only for a command that runs where the project is.{advice}")
    names = dict.fromkeys([*tracks(session), *(["latest", "nightly"] if advice else [])])
    return NotFoundError(f"{unknown('environment', name, names)}{advice}")


def _digest(identity: object) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


def _public(text: str | None) -> Version:
    try:
        return Version(Version(text or "0").public)
    except ValueError:
        return Version("0")
