"""A sweep's environments. Beside all that a job takes there is `last:N`, the newest N series of torch."""

import re
from collections.abc import Sequence
from contextlib import suppress

from packaging.version import Version
from sqlalchemy import select

from app.errors import BadInputError, CanitraceError, DatabaseUnavailableError, UnavailableError, unknown
from app.rules.specs import SpecKind, parse_spec
from app.services import environments, limits
from app.services.environments import interpreters, releases
from app.services.environments.resolution import look_up_pair
from app.services.tokens import Actor
from app.settings import Settings
from app.store.database import Database
from app.store.tables.environments import Track

_MOST_SERIES = 30


def count(texts: Sequence[str]) -> int:
    return sum(_last(text) or 1 for text in texts)


def check_rights(settings: Settings, actor: Actor, texts: Sequence[str]) -> None:
    limits.check_environments(settings, actor, ["latest" if _last(text) else text for text in texts])


def check_they_exist(database: Database, settings: Settings, texts: Sequence[str]) -> None:
    """Stores nothing, and gives a release the benefit of the doubt while the index is down."""
    names = _track_names(database)
    for spec in (parse_spec(text) for text in texts if not _last(text)):
        if spec.interpreter and not settings.clustered and not interpreters.is_present(spec.interpreter):
            raise BadInputError(f"There is no Python interpreter at {spec.interpreter}.")
        if spec.kind is SpecKind.TRACK and spec.name not in names:
            raise unknown("environment", spec.name, dict.fromkeys([*names, "latest", "nightly", "last:4"]))
        if spec.kind is SpecKind.RELEASE and spec.name not in names:
            with suppress(UnavailableError):
                look_up_pair(settings, spec)


def resolve(database: Database, settings: Settings, texts: Sequence[str]) -> tuple[list[Track], list[str]]:
    """The tracks as of now, and why any is left out: one column that cannot be had does not stop the others."""
    tracks: dict[int, Track] = {}
    problems, pending = [], list(texts)
    while pending:
        text = pending.pop(0)
        try:
            if last := _last(text):
                pending[:0] = _last_series(database, settings, last)
            else:
                # A name that a user gave stays where they pointed it.
                track = environments.resolve(database, settings, text, refresh=_follows_releases(text))
                tracks[track.id] = track
        except DatabaseUnavailableError:
            raise
        except CanitraceError as error:
            problems.append(f"{text} is left out: {error}")
    return list(tracks.values()), problems


def _follows_releases(text: str) -> bool:
    spec = parse_spec(text)
    return spec.moves or _is_series(spec.name)


def _is_series(name: str) -> bool:
    return re.fullmatch(r"\d+\.\d+", name) is not None


def _last(text: str) -> int | None:
    word, colon, number = text.partition(":")
    if not colon or word.strip().lower() != "last":
        return None
    if not re.fullmatch(r"[0-9]{1,2}", number.strip()) or not 1 <= int(number) <= _MOST_SERIES:
        raise BadInputError(f"{text[:100]!r} must be `last:` and a number from 1 to {_MOST_SERIES}, such as last:4.")
    return int(number)


def _last_series(database: Database, settings: Settings, last: int) -> list[str]:
    try:
        found = [f"{each.major}.{each.minor}" for each in releases.last_series(settings, "torch", last)]
    except UnavailableError:
        if known := sorted(filter(_is_series, _track_names(database)), key=Version):
            return known[-last:]
        raise
    if not found:
        raise BadInputError("Your package index has no wheel of torch for this platform.")
    return found


def _track_names(database: Database) -> list[str]:
    with database.read() as session:
        return list(session.scalars(select(Track.name).order_by(Track.name)))
