"""What a comparison of eager's numbers in two environments amounts to."""

from enum import StrEnum

from pydantic import BaseModel

from canitrace.app.rules.all_clear import Reading, Weight
from canitrace.app.rules.endings import would_repeat
from canitrace.app.rules.text import counted, one_line
from canitrace.probe.contract import Drift, Fault, Mismatch, Outcome, Scenario, Verdict

# What stands for the backend wherever such a comparison is named beside cells.
EAGER = "eager"
_SAME_EAGER = (Scenario.DYNAMIC, Scenario.EDGE, Scenario.FULL_SIZE)
_MOST_SENTENCES = 10


class Numbers(StrEnum):
    """Most pressing first."""

    DRIFTED = "drifted"
    NOT_KNOWN = "not_known"
    NOT_RUN = "not_run"
    SAME = "same"
    # The model does not run on one side, which its cells show.
    NONE = "none"


class Finding(BaseModel):
    drift: Drift
    # False if another try may end otherwise, as after a time limit or a fault of the machine.
    settled: bool = True
    # False beside code that can change unseen.
    steady: bool = True
    first_side_lacks_it: bool = False

    @property
    def state(self) -> Numbers:
        if self.drift.mismatch:
            return Numbers.DRIFTED
        return Numbers.SAME if self.drift.calls > 0 and not self.drift.unknown else Numbers.NOT_KNOWN

    @property
    def summary(self) -> str:
        drift = self.drift
        if drift.mismatch:
            call = f"the {drift.call}" if drift.call in ("example", "second call") else drift.call
            return f"On {call}, {in_words(drift.mismatch)}."
        if self.state is Numbers.SAME:
            return f"Eager gives the same numbers on {counted(drift.calls, 'call')}."
        return " ".join(drift.unknown) or "Nothing was compared."

    @property
    def origin(self) -> str | None:
        drift = self.drift
        if drift.submodule is None or drift.at_submodule is None:
            return None
        part = f"{drift.submodule} ({drift.class_name})" if drift.submodule else "the model's own code"
        whose = f"it gives {drift.feeds} other inputs: " * bool(drift.feeds)
        return f"Given equal inputs, it first differs in {part}: {whose}{in_words(drift.at_submodule)}."


def eager_scenario(scenario: Scenario) -> Scenario:
    """The one whose eager run stands for this one's."""
    return Scenario.DEFAULT if scenario in _SAME_EAGER else scenario


def in_words(found: Mismatch) -> str:
    if found.kind in ("shape", "dtype"):
        return f"{found.path} has {found.kind} {found.captured}, and had {found.eager}"
    value, at, place = found.captured.partition(" at [") if found.kind == "values" else (found.captured, "", "")
    return f"{found.path} is {value}, and was {found.eager}" + f", at [{place}" * bool(at)


def finding_of(outcome: Outcome, side: str, first: bool) -> Finding:
    """Of the process on that side, which was the last to run."""
    if drift := outcome.drift:
        drift.notes = [*(f"{note[:1].upper()}{note[1:]}." for note in outcome.adaptations), *drift.notes]
        drift.unknown, drift.notes = ([*map(one_line, it[:_MOST_SENTENCES])] for it in (drift.unknown, drift.notes))
        return Finding(drift=drift)
    lacks = first and outcome.verdict is Verdict.UNAVAILABLE and outcome.fault is Fault.MODEL
    why = one_line(f"Eager could not be run on {side}. {outcome.summary}")
    return Finding(drift=Drift(unknown=[why]), settled=would_repeat(outcome), first_side_lacks_it=lacks)


def not_run(why: str) -> Finding:
    return Finding(drift=Drift(unknown=[one_line(why, 1000)]), settled=False)


def reading(state: Numbers, summary: str) -> Reading | None:
    """Equal numbers give none: they are no evidence that any backend still works."""
    if state is Numbers.DRIFTED:
        return Reading(Weight.AGAINST)
    return Reading(Weight.GAP, summary) if state in (Numbers.NOT_KNOWN, Numbers.NOT_RUN) else None
