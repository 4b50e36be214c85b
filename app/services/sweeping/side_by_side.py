"""The latest results of two columns, cell beside cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from pydantic import Field
from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session, aliased

from app.errors import NotFoundError, unknown
from app.rules.blame import Blame, blame
from app.rules.changes import ChangeKind, Difference, compare, is_regression
from app.rules.reviews import NOT_REPEATED, CellKey, Observation
from app.rules.specs import parse_spec
from app.services import jobs, models, suites
from app.services.filters import Filters
from app.services.sweeping import pairs
from app.services.sweeping.observations import OBSERVED, observation
from app.store.tables.environments import Track
from app.store.tables.jobs import Batch, Cell, Job, Lane
from app.store.tables.models import Model, Revision
from app.store.tables.results import Latest, Result, Setup
from probe.contract import Backend, Device, Scenario


class Scope(Filters):
    before: str = Field(max_length=1000, description="The environment that you have.")
    after: str = Field(max_length=1000, description="The one that you would move to.")
    q: str = Field(default="", max_length=500, description="Words that must all be in the model's name.")
    suite: str | None = Field(default=None, max_length=100)
    backend: Backend | None = None
    scenario: Scenario | None = None
    device: Device | None = None
    job: int | None = Field(default=None, ge=0, lt=2**63, description="Only the cells that this job asked for.")


class FollowUp(StrEnum):
    MISSING = "missing"
    CONFIRM = "confirm"
    BLAME = "blame"


@dataclass(frozen=True)
class Row:
    # Its environment is left at zero.
    cell: CellKey
    before: Observation | None
    after: Observation | None
    difference: Difference | None
    confirmed: bool

    @property
    def kind(self) -> ChangeKind | None:
        return self.difference.kind if self.difference else None

    @property
    def is_incomplete(self) -> bool:
        """Whether running it would make it comparable."""
        if self.before is None or self.after is None:
            return True
        sides = self.before.side, self.after.side
        return sides[0].probe != sides[1].probe or not all(side.is_answer for side in sides)

    @property
    def differs(self) -> bool:
        return self.kind not in (None, ChangeKind.FLAKY, ChangeKind.NOT_COMPARABLE)


class SideBySide:
    def __init__(self, session: Session, scope: Scope) -> None:
        self._session = session
        self._conditions = list(_conditions(session, scope))
        self.before, self.after = _track(session, scope.before), _track(session, scope.after)

    @cached_property
    def rows(self) -> list[Row]:
        earlier, later, first_runs = self._answers(self.before), self._answers(self.after), self._first_runs()
        rows = []
        for cell in earlier | later:
            before, after = earlier.get(cell), later.get(cell)
            difference = compare(before.side if before else None, after.side if after else None)
            first = first_runs.get(after.result_id) if after else None
            was_regression = before and first and is_regression(before.side, first.side)
            if was_regression and not (
                difference and difference.kind in (ChangeKind.REGRESSED, ChangeKind.NOT_COMPARABLE)
            ):
                difference = NOT_REPEATED
            rows.append(Row(cell, before, after, difference, confirmed=first is not None))
        return rows

    @cached_property
    def mixed_pairs(self) -> list[tuple[str, str]]:
        """The new torch with the old transformers, then the reverse. Empty unless both differ."""
        old, new = (
            (pairs.without_build(track.environment.torch), pairs.without_build(track.environment.transformers))
            for track in (self.before, self.after)
        )
        return [(new[0], old[1]), (old[0], new[1])] if all(old + new) and old[0] != new[0] and old[1] != new[1] else []

    def blame_for(self, row: Row) -> Blame | None:
        if not (row.before and row.after and row.differs and self.mixed_pairs):
            return None
        mixed = (answers.get(row.cell) for answers in self._mixed_answers)
        return blame(row.before.side, row.after.side, *(each.side if each else None for each in mixed))

    def cells_for(self, follow_up: FollowUp) -> list[CellKey]:
        if follow_up is FollowUp.MISSING:
            return [row.cell for row in self.rows if row.is_incomplete]
        if follow_up is FollowUp.CONFIRM:
            return [row.cell for row in self.rows if row.kind is ChangeKind.REGRESSED and not row.confirmed]
        differing = (row for row in self.rows if row.differs and self.mixed_pairs)
        return [row.cell for row in differing if self.blame_for(row) in (None, Blame.UNCLEAR)]

    @cached_property
    def _mixed_answers(self) -> list[dict[CellKey, Observation]]:
        known = pairs.known(self._session)
        return [self._answers(known[pair]) if pair in known else {} for pair in self.mixed_pairs]

    def _shown(self, track: Track, *columns: Any) -> Select[*tuple[Any, ...]]:
        its_own = (Latest.track_id == track.id, Latest.environment_id == track.environment_id)
        return select(*columns).select_from(Latest).where(*its_own, *self._conditions)

    def _answers(self, track: Track) -> dict[CellKey, Observation]:
        rows = self._session.execute(self._shown(track, *OBSERVED).join(Result).join(Setup))
        return {each.cell: each for each in (observation(0, row) for row in rows)}

    def _first_runs(self) -> dict[int, Observation]:
        """By the id of a result that came from a brand-new process: the run of its cell just before."""
        again, earlier = aliased(Result), aliased(Result)
        same = [
            getattr(earlier, name) == getattr(again, name)
            for name in ("revision_id", "setup_id", "backend", "scenario")
        ]
        previous = select(func.max(earlier.id)).where(*same, earlier.id < again.id).correlate(again).scalar_subquery()
        cold = select(Cell.result_id).where(Cell.job_id.in_(select(Job.id).where(Job.cold)), ~Cell.reused)
        query = self._shown(self.after, again.id, *OBSERVED).join(again, again.id == Latest.result_id)
        query = query.join(Result, Result.id == previous).join(Setup, Setup.id == Result.setup_id)
        return {row[0]: observation(0, row[1:]) for row in self._session.execute(query.where(again.id.in_(cold)))}


def _track(session: Session, name: str) -> Track:
    tracks = {track.name: track for track in session.scalars(select(Track).order_by(Track.name))}
    found = tracks.get(name.strip()) or tracks.get(parse_spec(name).name)
    if found is None:
        raise NotFoundError(str(unknown("environment", name, tracks)))
    return found


def _conditions(session: Session, scope: Scope) -> Iterator[ColumnElement[bool]]:
    revisions = select(Revision.id).join(Model, models.IS_CURRENT)
    if scope.job is not None:
        job = jobs.find(session, scope.job)
        revisions = select(Revision.id).join(Model).join(Batch).join(Lane).where(Lane.job_id == job.id)
        yield Latest.backend.in_(job.backends) & Latest.scenario.in_(job.scenarios)
        yield Latest.device.in_(select(Lane.device).where(Lane.job_id == job.id))
    revisions = revisions.where(*models.named_with(scope.q))
    if scope.suite:
        revisions = revisions.where(Model.name.in_(suites.member_names(session, scope.suite)))
    yield Latest.revision_id.in_(revisions)
    for name in ("backend", "scenario", "device"):
        if value := getattr(scope, name):
            yield getattr(Latest, name) == value
