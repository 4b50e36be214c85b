"""Whether eager's numbers change between two columns, for each model, scenario and device that they compare."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import select
from sqlalchemy.orm import Session

from canitrace.app.rules.drift import Finding, Numbers, eager_scenario
from canitrace.app.rules.reviews import Observation
from canitrace.app.rules.torch_or_transformers import Blame, blame_by
from canitrace.app.services.compare.side_by_side import Row, SideBySide
from canitrace.app.services.environments import pairs
from canitrace.app.services.jobs.drift_checks import Subject
from canitrace.app.store.tables.drift import DriftCheck
from canitrace.app.store.tables.environments import Track
from canitrace.probe.contract import Fault, Verdict

_SHOWS_IT = {Numbers.DRIFTED: True, Numbers.SAME: False}


@dataclass(frozen=True)
class Standing:
    subject: Subject
    state: Numbers
    summary: str
    finding: Finding | None = None
    check_id: int = 0

    @property
    def is_open(self) -> bool:
        """Whether running it may tell more."""
        return self.state is Numbers.NOT_RUN or bool(self.finding and not self.finding.settled)


class NumbersOf:
    def __init__(self, session: Session, both: SideBySide) -> None:
        self._session, self._both = session, both
        self._rows: defaultdict[Subject, list[Row]] = defaultdict(list)
        # A saved program has no eager.
        for row in (row for row in both.rows if both.scope.drift and row.cell.revision_id not in both.saved):
            self._rows[Subject(row.cell.revision_id, eager_scenario(row.cell.scenario), row.cell.device)].append(row)

    @cached_property
    def standings(self) -> list[Standing]:
        """Without those that a side has no answer for, which the cells show as not checked."""
        checks, found = self._checks(self._both.after), []
        for subject, rows in self._rows.items():
            before, after = _answers(row.before for row in rows), _answers(row.after for row in rows)
            if before and after:
                found.append(self._standing(subject, before, after, checks[subject]))
        return found

    @property
    def open(self) -> list[Subject]:
        return [each.subject for each in self.standings if each.is_open]

    @property
    def open_once_the_cells_have_run(self) -> list[Subject]:
        answered = {each.subject for each in self.standings}
        return [*self.open, *(subject for subject in self._rows if subject not in answered)]

    @property
    def to_blame(self) -> list[Subject]:
        drifted = (each for each in self.standings if each.state is Numbers.DRIFTED and self._both.mixed_pairs)
        return [each.subject for each in drifted if self.blame_for(each) in (None, Blame.UNCLEAR)]

    def blame_for(self, standing: Standing) -> Blame | None:
        if standing.state is not Numbers.DRIFTED or not self._both.mixed_pairs:
            return None
        newest = [checks[standing.subject][-1:] for checks in self._mixed_checks]
        if not all(newest) or any(check.id < standing.check_id for (check,) in newest):
            return None
        return blame_by(*(_SHOWS_IT.get(Finding.model_validate(check.finding).state) for (check,) in newest))

    def _standing(
        self, subject: Subject, before: list[Observation], after: list[Observation], checks: list[DriftCheck]
    ) -> Standing:
        has_none = Standing(subject, Numbers.NONE, "On one side the model does not run, or not in this way.")
        if all(map(_does_not_run, after)) or all(each.side.verdict is Verdict.BROKEN for each in before):
            return has_none
        read = [(check, Finding.model_validate(check.finding)) for check in checks]
        current = [(check.id, finding) for check, finding in read if _still_holds(check, finding, before, after)]
        if not current:
            return Standing(subject, Numbers.NOT_RUN, "Its numbers have not been compared.")
        # One that the machine cut short does not take the place of an answer.
        check_id, finding = max(current, key=lambda each: (each[1].settled, each[0]))
        if finding.first_side_lacks_it and all(map(_does_not_run, before)):
            return has_none
        return Standing(subject, finding.state, finding.summary, finding, check_id)

    @cached_property
    def _mixed_checks(self) -> list[defaultdict[Subject, list[DriftCheck]]]:
        known = pairs.known(self._session)
        return [self._checks(known[pair]) if pair in known else defaultdict(list) for pair in self._both.mixed_pairs]

    def _checks(self, after: Track) -> defaultdict[Subject, list[DriftCheck]]:
        """Oldest first."""
        sides = DriftCheck.before_id == self._both.before.environment_id, DriftCheck.after_id == after.environment_id
        made = select(DriftCheck).where(*sides, DriftCheck.finding.is_not(None)).order_by(DriftCheck.id)
        found: defaultdict[Subject, list[DriftCheck]] = defaultdict(list)
        for check in self._session.scalars(made.where(DriftCheck.revision_id.in_(self._both.revisions))):
            found[Subject(check.revision_id, check.scenario, check.device)].append(check)
        return found


def _answers(side: Iterable[Observation | None]) -> list[Observation]:
    return [each for each in side if each and each.side.is_answer]


def _does_not_run(result: Observation) -> bool:
    side = result.side
    return side.verdict is Verdict.BROKEN or (side.verdict is Verdict.UNAVAILABLE and side.fault is Fault.MODEL)


def _still_holds(check: DriftCheck, finding: Finding, before: list[Observation], after: list[Observation]) -> bool:
    """Not once a side has been run again on another setup, or beside code that can change unseen."""
    newest = (max(side, key=lambda each: each.result_id) for side in (before, after))
    return all(
        result.result_id <= (check.newest_result or 0) or (finding.steady and result.setup_id == setup_id)
        for result, setup_id in zip(newest, (check.before_setup_id, check.after_setup_id), strict=True)
    )
