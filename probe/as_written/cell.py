"""The `as_written` cell: the twin, the real run, and as many more twins as it takes to explain a difference."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NoReturn

from .. import devices, locations
from ..contract import (
    EAGER_RAISES,
    Caveat,
    CellRequest,
    Fault,
    ModelKind,
    Outcome,
    Progress,
    Scenario,
    Stage,
    Symptom,
    SymptomKind,
    Verdict,
)
from ..contract.looks import Look
from ..diagnosis.lenses.base import Lens
from ..failures import headline
from ..record import Record
from . import looking, repro
from .events import Died, Event, Journal, Kind
from .report import NOTHING_CAPTURED, Report
from .rulings import LEFT, Evidence, Ruling, ends_alike
from .runs import Role, Run, Runner

_RESEEDED_RUNS = 6
_DISTURBED_RUNS = 3
# A script that names one of these may count what the compiler or the machine did, which is no fault to differ in.
_LOOKS_AROUND = re.compile(
    rb"_dynamo\.(utils|testing|explain|eval_frame)|counters|metrics|profil|memory|psutil|resource|tracemalloc|\bgc\b"
    rb"|logging|warnings|stride|contiguous|data_ptr|storage|_version|listdir|glob|walk\(|getsize|sys\.modules|getrefcount"
    rb"|run_and_get|StringIO|grad_fn|hash\(|threading|getpid"
)
_EAGER_DRAWS = "inductor draws random numbers in its own way, so the values were compared with fallback_random on"


class ScriptCell:
    def __init__(self, request: CellRequest, progress: Progress, send: Callable[..., None], *, cold: bool) -> None:
        self._request, self._send, self._cold = request, send, cold
        self._record = Record(progress)
        self._standing: Outcome | None = None
        self._look = request.experiment.look

    def run(self) -> Outcome:
        request = self._request
        if request.scenario is not Scenario.DEFAULT:
            summary = f"a script runs as it is written: name another backend to try its model in {request.scenario}"
            return Outcome(Verdict.UNAVAILABLE, summary, fault=Fault.MODEL)
        if request.model.kind is not ModelKind.SCRIPT:
            return Outcome(
                Verdict.UNAVAILABLE, "as_written needs a script, as it runs that one's own captures", fault=Fault.MODEL
            )
        locations.set_folder(request.folder)
        self._send("repro", repro=repro.for_a_death(request))
        self._runner = Runner(request, can_fork=sys.platform == "linux" and not devices.cuda_has_begun())
        try:
            outcome = self._examine(self._look) if self._look and self._look.call is not None else self._judge()
        except Died as death:
            self._die_likewise(death)
        self._record(Stage.JUDGE)
        outcome.repro = outcome.repro or repro.for_a_death(request)
        outcome.timings = self._record.timings()
        return outcome

    def _start(self, role: Role, **settings: Any) -> Journal:
        asks = any(re.search(rb"is_(dynamo_)?compiling", source) for source in self._runner.sources)
        run = Run(self._request, role, self._runner.new_folder(), asks_if_compiling=asks, look=self._look, **settings)
        stage = Stage.SETUP

        def announce(now: Stage) -> None:
            nonlocal stage
            stage = now
            self._record(now, self._standing)

        announce(Stage.SETUP)
        status = self._runner.start(run, announce)
        self._record(Stage.JUDGE)
        journal = Journal(run.folder)
        if status or not (journal.ending.reached or run.last_event is not None):
            journal.death = Died(status, stage)
        if self._look and role is Role.REAL:
            # Now, as this process may have to die as that one did.
            self._send("insight", insight=looking.insight_of(journal))
        return journal

    def _examine(self, look: Look) -> Outcome:
        """Looks for the first operator that differs, in one event."""
        first = self._start(Role.TWIN)
        settings = {"uncalled": first.ending.uncalled, "last_event": look.call}
        real = self._start(Role.REAL, **settings)
        if program := real.kept(looking.TRACE):
            eager = self._start(Role.TWIN, guide=real.folder, **settings).kept(looking.TRACE)
            lens = Lens(look, lambda insight: self._send("insight", insight=insight))
            if eager:
                lens.compare(eager, program)
        return Outcome(Verdict.PASS, "examined")

    def _judge(self) -> Outcome:
        if self._cold and (broken := self._rehearse(None)):
            # A cell that ran out of time is tried again cold, and the model's own loop may be why.
            return broken
        first = self._start(Role.TWIN)
        if first.death:
            return self._on_death_of(first)
        ending = first.ending
        if not ending.captures and not len(first):
            return self._on_twins_error(first) or Outcome(Verdict.UNVERIFIED, NOTHING_CAPTURED, fault=Fault.MODEL)
        if (own := self._on_twins_error(first)) and ending.raised_by is not None and own.verdict is Verdict.BROKEN:
            return own
        report = self._compare(first, eager_draws=False)
        if self._only_draws_stand_in_the_way(report):
            self._standing = report.outcome()
            with contextlib.suppress(Died):
                again = self._compare(first, eager_draws=True)
                if again.deciding is None:
                    outcome = again.outcome()
                    outcome.adaptations.append(_EAGER_DRAWS)
                    return replace(outcome, repro=repro.write(self._request, report))
        outcome = replace(report.outcome(), repro=repro.write(self._request, report))
        if own and own.verdict is Verdict.BROKEN and outcome.verdict in (Verdict.WRONG, Verdict.FRAGILE, Verdict.FAIL):
            outcome.caveats.append(Caveat(EAGER_RAISES, f"the script also raises in eager, later: {own.summary}"))
        return outcome

    def _only_draws_stand_in_the_way(self, report: Report) -> bool:
        against = [ruling for ruling in report.rulings if ruling.verdict]
        captures = report.evidence.captures
        return bool(against) and all(
            ruling.random
            and ruling.verdict is Verdict.UNVERIFIED
            and captures[ruling.event.capture or 0].through_inductor
            for ruling in against
        )

    def _compare(self, first: Journal, *, eager_draws: bool) -> Report:
        uncalled = first.ending.uncalled
        real = self._start(Role.REAL, uncalled=uncalled, eager_draws=eager_draws)
        looks_around = any(map(_LOOKS_AROUND.search, self._runner.sources))
        evidence = Evidence(first, real, counts_decide=not looks_around)
        # The script may assert what only a compiler does, such as that it compiled once.
        lenient = not ends_alike(first.ending, real.ending) and first.ending.failure is not None
        settings = {"guide": real.folder, "uncalled": uncalled, "without_assertions": lenient}
        if evidence.doubts() or not ends_alike(first.ending, real.ending) or not evidence.are_in_step:
            self._standing = self._standing or Outcome(
                Verdict.UNVERIFIED, "the two runs differ, and the eager one died when it was run again to say why"
            )
            evidence.follow(self._start(Role.TWIN, **settings))
            for role, variation in self._inquiries(evidence):
                last = None if any(it.index == LEFT for it in evidence.doubts()) else max(evidence.rulings, default=0)
                evidence.add(role, self._start(role, variation=variation, last_event=last, **settings))
            self._standing = None
        report = Report(self._request, evidence, list(self._on_the_models_own_faults(evidence)))
        if real.death and not (report.deciding and report.deciding.verdict in (Verdict.WRONG, Verdict.FRAGILE)):
            raise real.death
        if self._look and (deciding := report.deciding):
            insight = looking.insight_of(real, deciding.event)
            self._send("insight", insight=replace(insight, call=None if deciding.index == LEFT else deciding.index))
        return report

    def _inquiries(self, evidence: Evidence) -> Iterator[tuple[Role, int]]:
        """The most telling first, and only while there is something left that each could explain."""

        def is_open() -> bool:
            return any(it.mismatch and it.mismatch.kind in ("values", "shape") for it in evidence.doubts())

        if evidence.doubts():
            yield Role.LATE, 0
        drew = any(ruling.drew for ruling in evidence.rulings.values()) and any(it.redraws for it in evidence.captures)
        for variation in range(1, _RESEEDED_RUNS + 1) if drew else ():
            if is_open() or evidence.needs_more_draws():
                yield Role.RESEEDED, variation
        for role, variation in [*((Role.DISTURBED, seed) for seed in range(_DISTURBED_RUNS)), (Role.WIDENED, 0)]:
            if any(it.mismatch and it.mismatch.kind == "values" for it in evidence.doubts()):
                yield role, variation

    def _on_twins_error(self, twin: Journal) -> Outcome | None:
        """None unless the script raises by itself."""
        ending = twin.ending
        event = twin.read(ending.raised_by) if ending.raised_by is not None else None
        if ending.failure is None or (event and (event.unjudged or event.kind in (Kind.CAPTURE, Kind.STEP))):
            return None
        if ending.excuse or (ending.in_machinery and not event and not ending.captures):
            return ending.excuse or Outcome(Verdict.FAIL, headline(ending.failure), ending.failure)
        return Outcome(Verdict.BROKEN, headline(ending.failure), ending.failure)

    def _on_the_models_own_faults(self, evidence: Evidence) -> Iterator[Ruling]:
        first, real = evidence.first.ending, evidence.real.ending
        failed = [it for it in evidence.rulings.values() if it.verdict is Verdict.FAIL]
        captures = [it.index for it in failed if it.event.kind is Kind.CAPTURE]
        own = self._rehearse(captures[-1], captures) if captures else None
        # What follows a failure that the script caught may well be its doing.
        if not own and not failed and (first.excuse or (ends_alike(first, real) and not first.in_machinery)):
            own = self._on_twins_error(evidence.first)
        if own:
            # A repro then calls the model in that capture's place.
            event = next((it.event for it in failed if it.event.kind is Kind.CAPTURE), Event(Kind.END))
            event = (
                replace(event, name=evidence.captures[event.capture].function) if event.capture is not None else event
            )
            yield Ruling(LEFT, event, own.verdict, own.summary, own.error, None, own.symptom, own.fault)

    def _rehearse(self, last_event: int | None, failed: list[int] | None = None) -> Outcome | None:
        """A capture is not to blame if the model does not run on the example."""
        rehearsal = self._start(Role.REHEARSAL, last_event=last_event, uncalled=())
        if rehearsal.death and rehearsal.death.stage is Stage.EAGER:
            raise rehearsal.death
        for event in filter(None, map(rehearsal.read, failed or ())):
            if event.example_raises:
                line = headline(event.example_raises)
                summary = f"the model does not run on the example that it is captured with: {line}"
                return Outcome(Verdict.BROKEN, summary, event.example_raises, symptom=Symptom(SymptomKind.RAISES, line))
        return None

    def _on_death_of(self, twin: Journal) -> Outcome:
        assert twin.death is not None
        if twin.death.stage is Stage.CAPTURE and (broken := self._rehearse(len(twin), [len(twin)])):
            return broken
        raise twin.death

    def _die_likewise(self, death: Died) -> NoReturn:
        """The worker has one way to rule on a death, and confirms it in a new process."""
        self._record(death.stage)
        if death.status < 0:
            faulthandler.disable()
            with contextlib.suppress(OSError, ValueError):
                signal.signal(-death.status, signal.SIG_DFL)
            os.kill(os.getpid(), -death.status)
        os._exit(max(death.status, 0))
