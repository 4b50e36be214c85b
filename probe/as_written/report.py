"""Turns the rulings into the cell's outcome, with a verdict for each of the script's captures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..contract import (
    Caveat,
    CellRequest,
    Check,
    CheckStatus,
    Device,
    Fault,
    Location,
    Outcome,
    ScriptCapture,
    Verdict,
)
from ..judge.caveats import one_of_each_kind
from .events import Capture, Event, Kind
from .rulings import LEFT, Evidence, Ruling

# The earliest of these decides.
_GRAVITY = (
    *(Verdict.WRONG, Verdict.FRAGILE, Verdict.BROKEN, Verdict.FAIL),
    *(Verdict.ERROR, Verdict.OOM, Verdict.UNAVAILABLE, Verdict.UNVERIFIED),
)
NOTHING_CAPTURED = (
    "the script captures nothing: call torch.compile, torch.export.export or the like in it, "
    "or name a backend, as in `--backend export`, to try its model with that"
)


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def _gravest(rulings: Sequence[Ruling]) -> Ruling | None:
    against = [ruling for ruling in rulings if ruling.verdict]
    return min(against, key=lambda ruling: _GRAVITY.index(ruling.verdict or Verdict.UNVERIFIED), default=None)


class Report:
    def __init__(self, request: CellRequest, evidence: Evidence, more: Sequence[Ruling] = ()) -> None:
        self._request, self.evidence = request, evidence
        self._ending = evidence.real.ending
        self._captures = [it for it in evidence.captures if it.uses or not it.incidental]
        # Those that only ran inside another program, where only the twin can see them.
        self._inner = {it.number for it in evidence.twin.ending.captures if it.passed_on}
        rulings = [*more, *evidence.rulings.values(), *evidence.on_frozen_draws(), *evidence.on_the_ending()]
        self.rulings = [*rulings, *filter(None, (self._on_what_is_unchecked(it, rulings) for it in self._captures))]
        self.deciding = _gravest(self.rulings)

    def _line(self, location: Location | None) -> str:
        if location and location.file == self._request.model.entry:
            return self._request.model.line_named(location.line)
        return f"line {location.line} of {location.file}" if location else "a library's line"

    def _name(self, event: Event) -> str:
        """Such as "call 2 of torch.compile, at line 9"."""
        if event.kind is Kind.END:
            return self._line(event.location) if event.location else "the script's end"
        function = "a program" if event.capture is None else self.evidence.captures[event.capture].function
        what = {
            Kind.CAPTURE: function,
            Kind.STEP: event.name,
            Kind.USE: f"the example of {function}" if event.on_example else f"call {event.count or 1} of {function}",
            Kind.BACKWARD: f"the backward pass after call {event.count} of {function}",
        }[event.kind]
        return f"{what} ({self._line(event.location)})"

    def _sentence(self, ruling: Ruling, text: str = "") -> str:
        is_general = ruling.event.kind is Kind.END and not (ruling.event.location or ruling.mismatch)
        return (text or ruling.text) if is_general else f"{self._name(ruling.event)}: {text or ruling.text}"

    def _on_what_is_unchecked(self, capture: Capture, rulings: Sequence[Ruling]) -> Ruling | None:
        own = [ruling for ruling in rulings if ruling.event.capture == capture.number]
        uses = [ruling for ruling in own if ruling.event.kind is Kind.USE]
        if _gravest(own) or (capture.number in self._inner and not capture.uses):
            return None
        fault = Fault.MODEL
        if not capture.uses and self._ending.cut_short:
            text = "the script was ended before it called this program: raise --max-calls"
        elif not capture.uses:
            text = "its program is never called, and there is no example to call it on"
        elif len(uses) < capture.uses:
            text = "not all of its calls could be compared"
        elif not any(ruling.agrees for ruling in own):
            text = "eager raises on its calls, or gives only NaN or nothing, so there is nothing to compare"
        elif capture.just_in_time and not capture.graph_runs:
            text, fault = "nothing was captured: its calls ran eagerly", Fault.BACKEND
        elif self._request.device is Device.CUDA and not any(ruling.event.on_gpu for ruling in uses):
            text = "the script calls it on the CPU, so this says nothing of the GPU"
        else:
            return None
        return Ruling(
            LEFT, Event(Kind.CAPTURE, capture.number, capture.location), Verdict.UNVERIFIED, text, fault=fault
        )

    def outcome(self) -> Outcome:
        worst = self.deciding
        breaks = list({repr(found): found for it in self._captures for found in it.breaks}.values())
        if worst:
            symptom = worst.symptom and replace(worst.symptom, check=self._name(worst.event))
            summary, verdict = self._sentence(worst), worst.verdict or Verdict.ERROR
            outcome = Outcome(verdict, summary, worst.failure, fault=worst.fault, symptom=symptom)
        elif not self._captures:
            outcome = Outcome(Verdict.UNVERIFIED, NOTHING_CAPTURED, fault=Fault.MODEL)
        else:
            outcome = Outcome(*self._agreement(self.rulings, len(breaks), len(self._captures)))
        outcome.breaks, outcome.warnings = breaks, self._ending.warnings
        outcome.checks = [self._check(ruling) for ruling in self.rulings if _is_worth_listing(ruling)]
        caveats = [Caveat(it.kind, self._sentence(ruling, it.text)) for ruling in self.rulings for it in ruling.caveats]
        if self._ending.cut_short:
            text = f"the script was ended after {_counted(self._request.model.max_calls, 'call')} (--max-calls)"
            caveats.append(Caveat("cut_short", f"{text}, and the rest of it is not checked"))
            outcome.summary += f"; {text}" * (not worst)
        outcome.caveats = one_of_each_kind(caveats)
        for capture in self._captures:
            self._add_capture(outcome, capture)
        return outcome

    def _agreement(self, rulings: Sequence[Ruling], breaks: int, captures: int = 1) -> tuple[Verdict, str]:
        agreed = [ruling.event for ruling in rulings if ruling.agrees]
        calls, passes = (sum(event.kind is kind for event in agreed) for kind in (Kind.USE, Kind.BACKWARD))
        summary = f"agrees with eager on {_counted(calls, 'call')}"
        summary += f" and {passes} backward pass{'es' * (passes != 1)}" * bool(passes)
        summary += f" of {captures} captures" * (captures > 1)
        if agreed and all(event.on_example for event in agreed):
            summary += ", made on the example, as the script makes none"
        if breaks:
            return Verdict.PARTIAL, f"{_counted(breaks, 'graph break')} (counted by source line); {summary}"
        return Verdict.PASS, summary

    def _add_capture(self, outcome: Outcome, capture: Capture) -> None:
        own = [ruling for ruling in self.rulings if ruling.event.capture == capture.number]
        worst, at = _gravest(own), None
        if worst:
            verdict, summary = worst.verdict or Verdict.ERROR, worst.text
            at = worst.event.location if worst.event.kind is not Kind.CAPTURE and worst.symptom else None
        elif capture.uses:
            verdict, summary = self._agreement(own, len(capture.breaks))
        else:
            verdict = Verdict.UNVERIFIED if self.deciding else Verdict.PASS
            summary = "it is called only as a part of another capture"
        if not worst and self.deciding and self.deciding.event.kind is Kind.END and self.deciding.symptom:
            verdict, summary = Verdict.UNVERIFIED, f"{summary}, but the script ends otherwise than in eager"
        graphs = [
            graph
            for ruling in own
            if ruling is self.evidence.rulings.get(ruling.index)
            for graph in ruling.event.graphs
        ]
        # dynamo may start a frame again, and hand over the same graph twice.
        graphs = [graph for index, graph in enumerate(graphs) if graph not in graphs[:index]]
        places = list(range(len(outcome.graphs), len(outcome.graphs) + len(graphs)))
        outcome.graphs += graphs
        described = capture.function, capture.location, capture.options
        on_example = worst is not None and worst.event.on_example
        outcome.captures.append(ScriptCapture(*described, verdict, summary, capture.uses, places, at, on_example))

    def _check(self, ruling: Ruling) -> Check:
        status = CheckStatus.PASSED if ruling.agrees else CheckStatus.NOTED
        if ruling.verdict:
            status = CheckStatus.FAILED if ruling.symptom else CheckStatus.SKIPPED
        mismatch = ruling.mismatch if ruling.verdict else None
        return Check(self._name(ruling.event), status, ruling.text, mismatch, ruling.event.inputs if mismatch else [])


def _is_worth_listing(ruling: Ruling) -> bool:
    return bool(ruling.verdict or ruling.agrees or ruling.text)
