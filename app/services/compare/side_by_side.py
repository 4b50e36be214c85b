"""The latest results of two columns, cell beside cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from pydantic import Field
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session, aliased

from canitrace.app.errors import NotFoundError, unknown
from canitrace.app.rules.all_clear import Gap, Reading, survives
from canitrace.app.rules.changes import ChangeKind, Difference, compare_rerun, have_other_references, with_caveats
from canitrace.app.rules.chunks import in_parts
from canitrace.app.rules.labels import without_build
from canitrace.app.rules.reviews import CellKey, Observation
from canitrace.app.rules.specs import parse_spec
from canitrace.app.rules.text import counted
from canitrace.app.rules.torch_or_transformers import Blame, blame
from canitrace.app.services import jobs, models, suites
from canitrace.app.services.environments import pairs
from canitrace.app.services.filters import Filters
from canitrace.app.services.jobs import job_cells, tallies
from canitrace.app.services.results.observations import OBSERVED, observation
from canitrace.app.services.validation import BackendFilter, check_backend_filter
from canitrace.app.store.tables.diagnoses import Diagnosis
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.jobs import Batch, Cell, Job, Lane
from canitrace.app.store.tables.models import Model, Revision
from canitrace.app.store.tables.results import Latest, Result, Setup
from canitrace.probe.contract import NO_ANSWER, Device, Scenario
from canitrace.probe.contract.backends import LOAD, are_defaults, default_backends


class Scope(Filters):
    before: str = Field(max_length=1000, description="The environment that you have.")
    after: str = Field(max_length=1000, description="The one that you would move to.")
    q: str = Field(default="", max_length=500, description="Words that must all be in the model's name.")
    suite: str | None = Field(default=None, max_length=100)
    backend: BackendFilter | None = None
    scenario: Scenario | None = None
    device: Device | None = None
    job: int | None = Field(default=None, ge=0, lt=2**63, description="Only the cells that this job asked for.")
    drift: bool = Field(default=True, description="Whether eager's numbers must be seen to stay the same.")


class FollowUp(StrEnum):
    MISSING = "missing"
    CONFIRM = "confirm"
    BLAME = "blame"
    DRIFT = "drift"
    MEASURE = "measure"
    DIAGNOSE = "diagnose"


@dataclass(frozen=True)
class Row:
    # Its environment is left at zero.
    cell: CellKey
    before: Observation | None
    after: Observation | None
    difference: Difference | None
    confirmed: bool
    # In more than its caveats, and so that a package could be to blame.
    differs: bool

    @property
    def kind(self) -> ChangeKind | None:
        return self.difference.kind if self.difference else None

    @property
    def is_incomplete(self) -> bool:
        """Whether running it would make it comparable."""
        if self.before is None or self.after is None:
            return True
        sides = self.before.side, self.after.side
        if have_other_references(*sides):
            return True
        return sides[0].probe != sides[1].probe or not all(side.is_answer and not side.tight_limit for side in sides)


class SideBySide:
    def __init__(self, session: Session, scope: Scope) -> None:
        check_backend_filter(session, scope.backend)
        self._session, self.scope = session, scope
        self._job = None if scope.job is None else jobs.find(session, scope.job)
        self.revisions = _revisions(session, scope)
        self.before, self.after = _track(session, scope.before), _track(session, scope.after)

    @cached_property
    def rows(self) -> list[Row]:
        earlier, later, first_runs = self._answers(self.before), self._answers(self.after), self._first_runs()
        rows = []
        for cell in self._asked_about([*earlier, *later]):
            before, after = earlier.get(cell), later.get(cell)
            first = first_runs.get(after.result_id) if after else None
            was, at_first, now = (each.side if each else None for each in (before, first, after))
            difference = compare_rerun(was, at_first, now)
            differs = difference is not None and difference.kind not in (ChangeKind.FLAKY, ChangeKind.NOT_COMPARABLE)
            rows.append(Row(cell, before, after, with_caveats(difference, was, now), first is not None, differs))
        return rows

    @cached_property
    def names(self) -> dict[int, tuple[str, int]]:
        """A model's name and id, by revision."""
        named = self._session.execute(self.revisions.add_columns(Model.name, Model.id))
        return {revision_id: (name, model_id) for revision_id, name, model_id in named}

    @cached_property
    def saved(self) -> set[int]:
        """The revisions that are saved programs."""
        return set(self._session.scalars(self.revisions.where(models.IS_SAVED)))

    @cached_property
    def undiagnosed(self) -> dict[CellKey, int]:
        """The regressions that lack a diagnosis, with their results. A saved program cannot be changed."""
        regressed = (row for row in self.rows if row.kind is ChangeKind.REGRESSED and row.cell.backend != LOAD)
        found = {row.after.result_id: row.cell for row in regressed if row.after}
        for some in in_parts(list(found)):
            for result_id in self._session.scalars(select(Diagnosis.result_id).where(Diagnosis.result_id.in_(some))):
                del found[result_id]
        return {cell: result_id for result_id, cell in found.items()}

    @cached_property
    def without_rows(self) -> list[Gap]:
        """What was asked about and has no cell to show, nor any that could be run from here."""
        scope = self.scope
        if self._job:
            gaps = list(self._lost_by(self._job))
        elif scope.suite:
            stored = set(self._session.scalars(select(Model.name)))
            members = (name for name in suites.member_names(self._session, scope.suite) if name not in stored)
            gaps = [Gap(model=name, why="It has never been submitted.") for name in members]
        else:
            gaps = []
        return [gap for gap in gaps if all(word in (gap.model or word).lower() for word in scope.q.lower().split())]

    @cached_property
    def mixed_pairs(self) -> list[tuple[str, str]]:
        """The new torch with the old transformers, then the reverse. Empty unless both differ."""
        old, new = (
            (without_build(track.environment.torch), without_build(track.environment.transformers))
            for track in (self.before, self.after)
        )
        return [(new[0], old[1]), (old[0], new[1])] if all(old + new) and old[0] != new[0] and old[1] != new[1] else []

    def reading_of(self, row: Row) -> Reading:
        named = self.scope.backend is not None or (self._job and not are_defaults(self._job.backends))
        before, after = (each.side if each else None for each in (row.before, row.after))
        return survives(before, after, row.cell.scenario, bool(named))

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
        if follow_up is FollowUp.DIAGNOSE:
            return list(self.undiagnosed)
        differing = (row for row in self.rows if row.differs and self.mixed_pairs and follow_up is FollowUp.BLAME)
        return [row.cell for row in differing if self.blame_for(row) in (None, Blame.UNCLEAR)]

    @cached_property
    def _mixed_answers(self) -> list[dict[CellKey, Observation]]:
        known = pairs.known(self._session)
        return [self._answers(known[pair]) if pair in known else {} for pair in self.mixed_pairs]

    def _asked_about(self, answered: list[CellKey]) -> list[CellKey]:
        """A model with no result on either side counts too: with the cells that it has elsewhere, or the usual ones."""
        scope = self.scope
        if self._job:
            asked = self._of_job(Batch.revision_id, Cell.backend, Cell.scenario, Lane.device).distinct()
            return [CellKey(revision_id, 0, *way) for revision_id, *way in self._session.execute(asked)]
        unrun = set(self._session.scalars(self.revisions)) - {cell.revision_id for cell in answered}
        ways = select(Latest.revision_id, Latest.backend, Latest.scenario, Latest.device).where(*self._narrowed())
        elsewhere = [
            CellKey(row[0], 0, *row[1:])
            for some in in_parts(unrun)
            for row in self._session.execute(ways.where(Latest.revision_id.in_(some)).distinct())
        ]
        as_written = set(self._session.scalars(self.revisions.where(models.IS_AS_WRITTEN)))
        saved = self.saved
        usual = [
            CellKey(revision_id, 0, backend, scope.scenario or Scenario.DEFAULT, scope.device or Device.CPU)
            for revision_id in unrun - {cell.revision_id for cell in elsewhere}
            for backend in (
                [scope.backend] if scope.backend else default_backends(revision_id in as_written, revision_id in saved)
            )
        ]
        return list(dict.fromkeys([*answered, *elsewhere, *usual]))

    def _lost_by(self, job: Job) -> Iterator[Gap]:
        """Its cells that went with their model or were pruned."""
        session, wanted = self._session, (self.scope.backend, self.scope.scenario, self.scope.device)
        shown = {(self.names[row.cell.revision_id][0], *row.cell[2:]) for row in self.rows}
        for gap in job_cells.not_run(session, job.id):
            way = gap.backend, gap.scenario, gap.device
            if (gap.model, *way) not in shown and all(one in (None, its) for one, its in zip(wanted, way, strict=True)):
                yield gap
        if pruned := jobs.view(session, job.id).total - tallies.done_and_total(session, job.id)[1]:
            yield Gap(why=f"Of this job, {counted(pruned, 'reused cell')} went when it was pruned.")

    def _narrowed(self, ways: Sequence[Any] = (Latest.backend, Latest.scenario, Latest.device)) -> list[Any]:
        wanted = self.scope.backend, self.scope.scenario, self.scope.device
        return [column == value for column, value in zip(ways, wanted, strict=True) if value]

    def _of_job(self, *columns: Any) -> Select[*tuple[Any, ...]]:
        its_own = select(*columns).join_from(Cell, Batch).join(Lane).where(Cell.job_id == self.scope.job)
        narrowed = self._narrowed((Cell.backend, Cell.scenario, Lane.device))
        return its_own.where(Batch.revision_id.in_(self.revisions), *narrowed)

    def _answers(self, track: Track) -> dict[CellKey, Observation]:
        """A job's own result stands until a newer one does: the matrix may show an older one in its place."""
        shown = select(*OBSERVED).join_from(Latest, Result).join(Setup).where(Latest.track_id == track.id)
        shown = shown.where(Latest.environment_id == track.environment_id, Latest.revision_id.in_(self.revisions))
        queries = [shown.where(*self._narrowed())]
        if self._job:
            own = self._of_job(*OBSERVED).join(Result, Result.id == Cell.result_id).join(Setup)
            tight = select(*OBSERVED).join_from(Result, Setup).where(Result.tight_limit == self._job.timeout_seconds)
            tight = tight.where(Result.environment_id == track.environment_id, Result.revision_id.in_(self.revisions))
            queries += [own.where(Lane.environment_id == track.environment_id), tight]
        found = (observation(0, row) for query in queries for row in self._session.execute(query))
        return {each.cell: each for each in sorted(found, key=lambda each: each.result_id)}

    def _first_runs(self) -> dict[int, Observation]:
        """By the id of a result that came from a brand-new process: the answer for its cell just before."""
        again, earlier = aliased(Result), aliased(Result)
        same = [
            getattr(earlier, name) == getattr(again, name)
            for name in ("revision_id", "setup_id", "backend", "scenario")
        ]
        answers = earlier.fault.is_(None) | earlier.fault.not_in(NO_ANSWER)
        as_long = earlier.tight_limit.is_(None) | (earlier.tight_limit == Job.timeout_seconds)
        previous = select(func.max(earlier.id)).where(*same, answers, as_long, earlier.id < again.id)
        cold = select(again.id, *OBSERVED).join_from(Job, Cell).join(again, again.id == Cell.result_id)
        cold = cold.join(Result, Result.id == previous.correlate(again, Job).scalar_subquery())
        cold = cold.join(Setup, Setup.id == Result.setup_id).where(Job.cold, ~Cell.reused)
        rows = self._session.execute(cold.where(again.revision_id.in_(self.revisions)))
        return {row[0]: observation(0, row[1:]) for row in rows}


def _track(session: Session, name: str) -> Track:
    tracks = {track.name: track for track in session.scalars(select(Track).where(~Track.removed).order_by(Track.name))}
    found = tracks.get(name.strip()) or tracks.get(parse_spec(name).name)
    if found is None:
        raise NotFoundError(str(unknown("environment", name, tracks)))
    return found


def _revisions(session: Session, scope: Scope) -> Select[int]:
    revisions = select(Revision.id).join(Model, models.IS_CURRENT)
    if scope.job is not None:
        its_own = select(Batch.revision_id).join(Lane).where(Lane.job_id == scope.job).correlate(None)
        revisions = select(Revision.id).join(Model).where(Revision.id.in_(its_own))
    revisions = revisions.where(*models.named_with(scope.q))
    return revisions.where(Model.name.in_(suites.member_names(session, scope.suite))) if scope.suite else revisions
