"""The columns and rows that there are, and the part of the latest results that they cover."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Integer, SQLColumnExpression, bindparam, case, false, select
from sqlalchemy.orm import Session

from canitrace.app.rules.labels import without_build
from canitrace.app.services import environments, models, suites
from canitrace.app.services.filters import has_words
from canitrace.app.services.matrix.shapes import Column, Row
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.models import Model, Revision
from canitrace.app.store.tables.results import Latest
from canitrace.probe.contract import Device, ModelKind, Scenario, kind_in_lists

# The user's own models come before the hundreds that transformers has.
_KIND_ORDER = (
    ModelKind.SCRIPT,
    ModelKind.SAVED,
    ModelKind.CONFIG,
    ModelKind.HUB,
    ModelKind.LIBRARY,
    ModelKind.ARCHITECTURE,
)
_KINDS = {kind.value: kind for kind in ModelKind}


@dataclass(frozen=True)
class Scope:
    columns: Sequence[Column]
    scenario: Scenario
    device: Device
    backend: str | None = None

    @property
    def conditions(self) -> list[ColumnElement[bool]]:
        """All but the columns, which each query picks in the way that suits its index."""
        conditions = [Latest.scenario == self.scenario, Latest.device == self.device]
        return conditions if self.backend is None else [*conditions, Latest.backend == self.backend]


def in_columns(columns: Sequence[Column]) -> ColumnElement[bool]:
    """Leaves out what a track showed before it was moved to another environment."""
    pointing = {column.id: column.environment_id for column in columns}
    if not pointing:
        return false()
    # As an inequality, Postgres expects it to hold for nearly every row, as it does, and so reads an index in order.
    return case((case(pointing, value=Latest.track_id) == Latest.environment_id, 1), else_=0) != 0


def among(column: SQLColumnExpression[Any], ids: Iterable[int]) -> ColumnElement[bool]:
    """Written into the statement, as databases take only so many parameters."""
    return column.in_(bindparam(None, list(ids), Integer, expanding=True, literal_execute=True))


def all_columns(session: Session) -> list[Column]:
    tracks = sorted(session.scalars(select(Track).where(Track.listed)), key=environments.version_key)
    short = Counter(map(_short_label, tracks))
    return [
        Column(
            id=track.id,
            name=track.name,
            label=label if short[label := _short_label(track)] == 1 else track.name,
            environment_id=track.environment_id,
            torch=track.environment.torch,
            transformers=track.environment.transformers,
        )
        for track in tracks
    ]


def all_rows(session: Session, search: str = "", suite: str | None = None) -> list[Row]:
    """Each model's current revision, with no cells yet."""
    source = [Revision.source[key].as_string() for key in ("kind", "library", "hub_id")]
    current = select(Model.id, Revision.id, Model.name, *source)
    current = current.join_from(Model, Revision, models.IS_CURRENT)
    members = set(suites.member_names(session, suite)) if suite else None
    rows = [
        Row(model_id, revision_id, name, kind_in_lists(_KINDS[kind], library, hub_id))
        for model_id, revision_id, name, kind, library, hub_id in session.connection().execute(current).all()
        if (members is None or name in members) and (not search or has_words(name, search))
    ]
    return sorted(rows, key=lambda row: (_KIND_ORDER.index(row.kind), row.model.casefold(), row.model))


def _short_label(track: Track) -> str:
    """A name that is only a path or a list of requirements says less than the version does."""
    spelled_out = track.name == track.environment.interpreter or any(sign in track.name for sign in "=<>,")
    torch = track.environment.torch
    return without_build(torch) if spelled_out and torch else track.name
