"""For a `partial`: orders its graph breaks by how much they split, and tries changes that may remove one."""

from collections.abc import Callable, Sequence

from canitrace.app.rules.diagnosis.findings import RankedBreak, Removal, Step
from canitrace.app.rules.diagnosis.workarounds import Names
from canitrace.app.rules.text import counted
from canitrace.probe.contract import Change, GraphBreak, Outcome, Verdict
from canitrace.probe.contract.insights import Insight, Split

_MOST_LISTED = 50


class BreakSearch:
    """`attempt` may raise to stop it. What was found so far then stands."""

    def __init__(self, watched: Outcome, insight: Insight, attempt: Callable[[Names], Outcome]) -> None:
        self.tried: dict[Names, Outcome] = {}
        self._places = set(map(_place, watched.breaks))
        splits = [split for split in insight.splits if _place(split) in self._places]
        self._splits = sorted(splits, key=lambda split: (-split.cuts, not split.gives_up))[:_MOST_LISTED]
        self._runs, self._attempt = insight.graph_runs, attempt
        self._removals: dict[object, Removal] = {}

    @property
    def best(self) -> Names | None:
        """The changes with which no break is left."""
        return next((names for names, outcome in self.tried.items() if outcome.verdict is Verdict.PASS), None)

    def run(self, changes: Sequence[Change]) -> None:
        signed = [change for split in self._splits for change in changes if _has_sign(change, split)]
        for change in [*signed, *(change for change in changes if change.blind)]:
            if (change.name,) in self.tried or self._places <= self._removals.keys():
                continue
            outcome = self._try((change.name,))
            left = set(map(_place, outcome.breaks))
            # A break that only moves, or hides behind a new one, is not removed.
            if outcome.verdict in (Verdict.PASS, Verdict.PARTIAL) and left < self._places:
                removal = Removal(step=Step.model_validate(change, from_attributes=True), breaks_left=len(left))
                self._removals = dict.fromkeys(self._places - left, removal) | self._removals
        useful = {removal.step.name for removal in self._removals.values()}
        if self.best is None and self._places <= self._removals.keys() and len(useful) > 1:
            self._try(tuple(change.name for change in changes if change.name in useful))

    def _try(self, names: Names) -> Outcome:
        self.tried[names] = self._attempt(names)
        return self.tried[names]

    def ranked(self) -> list[RankedBreak]:
        return [
            RankedBreak(split=split, summary=self._summary(split), removed_by=self._removals.get(_place(split)))
            for split in self._splits
        ]

    def _summary(self, split: Split) -> str:
        share = f"{split.cuts:,} of the {counted(self._runs, 'graph run')}"
        if split.gives_up:
            return f"dynamo gives up {split.gives_up}, which runs eagerly around {share}"
        return f"ends {share}"


def _place(found: GraphBreak | Split) -> object:
    return (found.location.file, found.location.line) if found.location else found.reason


def _has_sign(change: Change, split: Split) -> bool:
    text = " ".join([split.reason, split.explanation, split.location.file if split.location else ""])
    return any(sign in text for sign in change.signs)
