"""What the difference between two results of a cell amounts to."""

from dataclasses import dataclass, replace
from enum import StrEnum

from canitrace.app.rules.text import counted
from canitrace.probe.contract import NO_ANSWER, Fault, Verdict, usual_fault


class ChangeKind(StrEnum):
    """Most pressing first."""

    REGRESSED = "regressed"
    REMOVED = "removed"
    FIXED = "fixed"
    CHANGED = "changed"
    # It takes a further run to know this, so `compare` never says it.
    FLAKY = "flaky"
    NOT_COMPARABLE = "not_comparable"


@dataclass(frozen=True)
class Side:
    """What is left at its default on both sides plays no part."""

    verdict: Verdict
    cause: str | None = None
    breaks: int = 0
    probe: str | None = None
    fault: Fault | None = None
    seconds: float = 0.0
    # The limit that decided it, where that was tighter than the server's.
    tight_limit: float | None = None
    # Their kinds. None where they were not recorded.
    caveats: frozenset[str] | None = None
    # Of a saved program. With no manifest, it has the hash of the outputs that it was held to, which may be its own.
    loads: bool = False
    reference: str | None = None
    is_reference: bool = False

    @property
    def is_answer(self) -> bool:
        return (self.fault or usual_fault(self.verdict)) not in NO_ANSWER

    def shows_the_same(self, other: "Side") -> bool:
        return (self.verdict, self.cause, self.breaks) == (other.verdict, other.cause, other.breaks)


@dataclass(frozen=True)
class Difference:
    kind: ChangeKind
    reason: str


NOT_REPEATED = Difference(ChangeKind.FLAKY, "It looked like a regression, but not when run again in a new process.")
OTHER_REFERENCES = Difference(
    ChangeKind.NOT_COMPARABLE, "The two sides were held to different outputs. Run both in one job."
)
WORKING = (Verdict.PASS, Verdict.PARTIAL)
_LOUD = (Verdict.FAIL, Verdict.CRASH, Verdict.TIMEOUT, Verdict.OOM)
_SILENT = (Verdict.FRAGILE, Verdict.WRONG)
_BROKEN, _UNVERIFIED, _UNAVAILABLE = (Verdict.BROKEN,), (Verdict.UNVERIFIED,), (Verdict.UNAVAILABLE,)
_ANY = tuple(Verdict)

# For two verdicts that differ, the first row that holds both decides.
_TURNS: list[tuple[tuple[Verdict, ...], tuple[Verdict, ...], ChangeKind, str]] = [
    (_UNAVAILABLE, _ANY, ChangeKind.NOT_COMPARABLE, "It was not available before."),
    (_ANY, _UNAVAILABLE, ChangeKind.REMOVED, "It is no longer available."),
    (WORKING, _SILENT, ChangeKind.REGRESSED, "It was right, and now differs from eager."),
    (_LOUD, _SILENT, ChangeKind.REGRESSED, "A loud failure has become a silent wrong result."),
    ((Verdict.FRAGILE,), _SILENT, ChangeKind.REGRESSED, "It is now wrong on the example itself."),
    (WORKING + _UNVERIFIED, _LOUD, ChangeKind.REGRESSED, "It was captured before, and now is not."),
    (WORKING + _UNVERIFIED, _BROKEN, ChangeKind.REGRESSED, "The model itself no longer runs."),
    (_UNVERIFIED, _ANY, ChangeKind.NOT_COMPARABLE, "It could not be checked against eager before."),
    (WORKING + _SILENT, _UNVERIFIED, ChangeKind.NOT_COMPARABLE, "It can no longer be checked against eager."),
    (_ANY, WORKING, ChangeKind.FIXED, "It is now captured, and agrees with eager."),
    (_ANY, _UNVERIFIED, ChangeKind.CHANGED, "It is now captured, but cannot be checked against eager."),
    (_ANY, _BROKEN, ChangeKind.CHANGED, "The model itself no longer runs."),
    (_BROKEN, _ANY, ChangeKind.CHANGED, "The model itself now runs, but its capture does not work."),
    (_SILENT, _LOUD, ChangeKind.CHANGED, "A silent wrong result has become a loud failure."),
    (_SILENT, _SILENT, ChangeKind.CHANGED, "It is now right on the example, but only there."),
    (_LOUD, _LOUD, ChangeKind.CHANGED, "It fails in another way."),
]


_TOLD_OF_A_FILE = (ChangeKind.REGRESSED, ChangeKind.REMOVED, ChangeKind.FIXED)
# In place of the reasons above, by the later side's verdict.
_OF_A_SAVED_FILE = {
    **dict.fromkeys(_LOUD, "The saved file no longer loads and runs."),
    **dict.fromkeys(_UNAVAILABLE, "The saved file can no longer be loaded."),
    **dict.fromkeys(_SILENT, "The saved file now gives other values."),
    **dict.fromkeys(WORKING, "The saved file now loads, and gives the right values."),
}


def as_compared(before: Side, after: Side) -> tuple[Side, Side]:
    """A reference is `unverified` on its own. Beside a side that was held to it, it is what is right."""
    if before.reference is None or before.reference != after.reference or before.is_reference == after.is_reference:
        return before, after
    held = after if before.is_reference else before
    if held.verdict not in (*WORKING, *_SILENT):
        return before, after
    # Going back to the older side changes the values just as much.
    if after.is_reference and held.verdict in _SILENT:
        return replace(before, verdict=Verdict.PASS, fault=None, is_reference=True), replace(before, probe=after.probe)
    right = replace(before if before.is_reference else after, verdict=Verdict.PASS, fault=None)
    return (right, after) if before.is_reference else (before, right)


def compare(before: Side | None, after: Side | None) -> Difference | None:
    """None when nothing has changed. A side that was not run is None."""
    if before is None or after is None:
        return Difference(ChangeKind.NOT_COMPARABLE, "It was not run on both sides.")
    before, after = as_compared(before, after)
    difference = _compare(before, after)
    if after.loads and difference and difference.kind in _TOLD_OF_A_FILE:
        return replace(difference, reason=_OF_A_SAVED_FILE.get(after.verdict, difference.reason))
    return difference


def have_other_references(before: Side, after: Side) -> bool:
    """Neither verdict then says anything of the other side's values."""
    both_ran = {before.verdict, after.verdict} <= {*WORKING, *_SILENT, *_UNVERIFIED}
    return both_ran and None not in (before.reference, after.reference) and before.reference != after.reference


def _compare(before: Side, after: Side) -> Difference | None:
    if not (before.is_answer and after.is_answer):
        return Difference(ChangeKind.NOT_COMPARABLE, "One side could not be run.")
    if after.tight_limit is not None and before.tight_limit is None and before.seconds > after.tight_limit:
        return Difference(ChangeKind.NOT_COMPARABLE, "It had less time than the earlier side took.")
    if before.probe != after.probe:
        return Difference(ChangeKind.NOT_COMPARABLE, "Two versions of canitrace judged the two sides.")
    if have_other_references(before, after):
        return OTHER_REFERENCES
    if before.verdict in WORKING and after.verdict in WORKING:
        if (before.verdict, before.breaks) == (after.verdict, after.breaks):
            return None
        return Difference(
            ChangeKind.CHANGED, f"It has {counted(after.breaks, 'graph break')}, and had {before.breaks}."
        )
    if before.verdict is after.verdict:
        # Only an error's message tells causes apart: the words of a mismatch or a timeout move with their numbers.
        another = after.verdict in (Verdict.FAIL, Verdict.BROKEN) and before.cause != after.cause
        return Difference(ChangeKind.CHANGED, "It fails for another cause.") if another else None
    return next(
        Difference(kind, why) for was, now, kind, why in _TURNS if before.verdict in was and after.verdict in now
    )


def with_caveats(difference: Difference | None, before: Side | None, after: Side | None) -> Difference | None:
    """Adds those that came or went. It is only for telling: no answer goes by it."""
    if before is None or after is None or before.caveats is None or after.caveats is None:
        return difference
    if difference and difference.kind in (ChangeKind.FLAKY, ChangeKind.NOT_COMPARABLE):
        return difference
    # A cell that no longer gets as far has not lost its caveats.
    looked_for = after.verdict in (*WORKING, before.verdict)
    came, went = after.caveats - before.caveats, before.caveats - after.caveats if looked_for else ()
    told = [
        f"{word} caveat{'s' * (len(kinds) > 1)}: {', '.join(sorted(kinds))}."
        for word, kinds in (("New", came), ("It no longer has the", went))
        if kinds
    ]
    if difference:
        return Difference(difference.kind, " ".join([difference.reason, *told]))
    return Difference(ChangeKind.CHANGED, " ".join(told)) if told else None


def is_regression(before: Side | None, after: Side | None) -> bool:
    difference = compare(before, after)
    return difference is not None and difference.kind is ChangeKind.REGRESSED


def compare_rerun(before: Side | None, first: Side | None, again: Side | None) -> Difference | None:
    """For a cell that was run again in a new process. A regression is flaky only if that run could have shown it."""
    difference = compare(before, again)
    stands = difference is not None and difference.kind in (ChangeKind.REGRESSED, ChangeKind.NOT_COMPARABLE)
    return NOT_REPEATED if is_regression(before, first) and not stands else difference
