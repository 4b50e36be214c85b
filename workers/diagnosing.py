"""Diagnoses one result within a time budget. Every step is a process of its own in the cell's sandbox."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from canitrace.app.rules.diagnosis import operators
from canitrace.app.rules.diagnosis.breaks import BreakSearch
from canitrace.app.rules.diagnosis.culprits import CulpritSearch
from canitrace.app.rules.diagnosis.findings import Attempt, Confirmation, Findings, Step, Workaround
from canitrace.app.rules.diagnosis.layers import LayerSearch, Seen
from canitrace.app.rules.diagnosis.sameness import is_rid_of, is_silent, repro_shows, same_fault
from canitrace.app.rules.diagnosis.workarounds import Names, WorkaroundSearch, title
from canitrace.app.rules.text import one_line
from canitrace.probe.contract import Change, Experiment, Graph, Outcome, Scenario, Survey, Verdict
from canitrace.probe.contract.backends import AS_WRITTEN
from canitrace.probe.contract.insights import Divergence
from canitrace.probe.contract.looks import Clues, Layer, Look
from canitrace.workers.probing.batch import CellRun, Variation
from canitrace.workers.probing.limits import OUT_OF_TIME, Limits
from canitrace.workers.probing.process import StoppedError
from canitrace.workers.probing.runner import CellRunner

_SCRIPT = "canitrace_repro.py"
# Workarounds get this much of the budget first, and whatever the culprit leaves.
_WORKAROUNDS_SHARE = 0.55
# Before that, for a silent fault: the first operator's own share, and when the search for a guilty pass gives way.
_OPERATOR_SHARE = 0.25
_PARTS_SHARE = 0.7
# Of the budget, for each step where the fault is that the backend does not finish.
_ENDLESS_SHARE = 0.1

log = logging.getLogger(__name__)


class _OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class Patient:
    backend: str
    scenario: Scenario
    outcome: Outcome
    limits: Limits
    # Gives the repro script of an outcome: the cell's own, or that of the submodule with this path.
    write_repro: Callable[[Outcome, str], str]
    # The result's own, in which an operator is marked.
    graphs: Sequence[Graph] = ()


@dataclass(frozen=True)
class Diagnosed:
    findings: Findings
    # Captured with the workaround.
    graphs: list[Graph]


def diagnose(runner: CellRunner, patient: Patient, seconds: float) -> Diagnosed:
    return _Diagnosis(runner, patient, seconds).run()


class _Diagnosis:
    def __init__(self, runner: CellRunner, patient: Patient, seconds: float) -> None:
        self._runner = runner
        self._patient = patient
        self._budget = seconds
        self._started = time.monotonic()
        self._findings = Findings()
        self._changes: dict[str, Change] = {}
        self._workarounds: WorkaroundSearch | None = None
        self._culprits: CulpritSearch | None = None
        self._layers: LayerSearch | None = None
        self._breaks: BreakSearch | None = None
        self._divergence: Divergence | None = None
        # Those that were aimed at a clue, with their lines for it.
        self._aimed: dict[Names, tuple[Change, Outcome]] = {}
        self._aimed_at: dict[Names, Clues] = {}
        self._clues: set[Clues] = set()
        self._confirmations: dict[str, Confirmation] = {}
        # After this, no new step is begun.
        self._last_start = self._deadline = self._started + seconds
        self._step_seconds = patient.limits.seconds
        if patient.outcome.verdict is Verdict.TIMEOUT:
            self._step_seconds = min(self._step_seconds, _ENDLESS_SHARE * seconds)

    def run(self) -> Diagnosed:
        findings = self._findings
        try:
            self._examine()
        except _OutOfTimeError:
            findings.finished = False
            findings.notes.append(f"The time budget of {self._budget:g} s ran out (CANITRACE_DIAGNOSIS_SECONDS).")
        except StoppedError:
            raise
        except Exception as error:
            # Run again, it would only fail again, and hold up the rest of its batch.
            log.exception("A diagnosis failed.")
            findings.finished = False
            findings.notes.append(one_line(f"canitrace could not finish it: {type(error).__name__}: {error}"))
        graphs = self._report_workarounds()
        self._report_culprits()
        findings.layer = self._layers.found() if self._layers else None
        if self._divergence:
            findings.operator = operators.first_operator(self._divergence, self._patient.graphs)
        findings.breaks = self._breaks.ranked() if self._breaks else []
        findings.seconds = round(time.monotonic() - self._started, 3)
        return Diagnosed(findings, graphs)

    def _examine(self) -> None:
        original = self._patient.outcome
        if original.verdict is Verdict.BROKEN:
            self._findings.notes.append(
                "The model does not run eagerly, so there is nothing to judge a change against."
            )
            self._confirm("", original)
            return
        is_as_written = self._patient.backend == AS_WRITTEN
        if is_as_written:
            self._findings.notes.append(
                "A script's own captures are not changed, so no workaround or culprit is looked for. "
                "With another backend, as with --backend export, its model is diagnosed like any other."
            )
        if original.verdict is Verdict.PARTIAL:
            self._examine_breaks(try_changes=not is_as_written)
            return
        if (watched := self._happens_again()) is None:
            return
        layers = self._layers = LayerSearch(watched, self._look, self._works)
        with self._within(_WORKAROUNDS_SHARE):
            layers.climb()
            self._find_the_operator(watched, layers)
        if is_as_written:
            self._confirm("", original)
            layers.climb()
            layers.look_into_it()
            return
        if (survey := self._survey()) is None:
            return
        self._changes = {change.name: change for change in survey.changes}
        workarounds = self._workarounds = WorkaroundSearch(original, survey.changes, self._with, self._works)

        def search_for_workarounds() -> None:
            if not self._best_aimed():
                workarounds.run()

        if is_silent(original):
            with self._within(_PARTS_SHARE):
                layers.look_into_it()
            self._aim(Clues(layers.off) if layers.off else None)
        with self._within(_WORKAROUNDS_SHARE):
            search_for_workarounds()
        self._confirm("", original)
        if self._patient.scenario is Scenario.FULL_SIZE:
            self._findings.notes.append("A model without weights has no real inputs to give its submodules.")
        else:
            self._culprits = CulpritSearch(original, survey.parts, self._alone)
            for search in (self._culprits.narrow, self._culprits.look_further):
                search()
                for fault in self._culprits.faults():
                    self._confirm(fault.path, self._culprits.tried.get(fault.path, original))
                self._aim_at_the_culprit(self._culprits)
                search_for_workarounds()
        search_for_workarounds()
        layers.climb()
        layers.look_into_it()
        self._aim(Clues(layers.off) if layers.off else None)

    def _examine_breaks(self, *, try_changes: bool) -> None:
        watched = self._look(Look(breaks=True))
        if watched.outcome.verdict is not Verdict.PARTIAL:
            self._note_that_it_is_gone(watched.outcome)
            return
        self._breaks = BreakSearch(watched.outcome, watched.insight, self._with)
        if try_changes and (survey := self._survey()):
            self._changes = {change.name: change for change in survey.changes}
            self._breaks.run(survey.changes)

    def _look(self, look: Look) -> Seen:
        run = self._step(Experiment(look=look))
        run.outcome.graphs = []
        return Seen(run.outcome, run.insight)

    def _find_the_operator(self, watched: Seen, layers: LayerSearch) -> None:
        outcome, call = watched.outcome, watched.insight.call
        if not operators.has_a_wrong_number(outcome):
            return
        gradients = operators.is_of_a_gradient(outcome)
        if layers.ladder and layers.layer is None:
            problem = "the layer at fault is not known"
        elif call is None:
            problem = "no one call shows the fault"
        elif gradients and layers.layer in (None, Layer.DYNAMO, Layer.CAPTURE):
            problem = "a gradient is not followed back through a capture"
        elif not layers.ladder and not operators.can_be_traced(self._patient.backend, outcome):
            problem = "this backend's program cannot be looked into"
        else:
            seen = self._look(Look(layers.ladder, layers.layer, (), call, gradients, _OPERATOR_SHARE * self._budget))
            problem = seen.insight.problem or seen.outcome.summary * (seen.outcome.verdict is not Verdict.PASS)
        if self._divergence is None:
            self._findings.notes.append(one_line(f"No first operator is named: {problem or 'none was found'}."))

    def _aim_at_the_culprit(self, culprits: CulpritSearch) -> None:
        if not is_silent(self._patient.outcome) or (self._workarounds and self._workarounds.best):
            return
        # A fusion across modules has no culprit, and is broken up by leaving out any part of it.
        paths = [fault.path for fault in culprits.faults() if fault.original]
        paths += [self._divergence.operator.module] if self._divergence else []
        for path in [*filter(None, paths), ""]:
            self._aim(Clues(submodule=path))

    def _aim(self, clues: Clues | None) -> None:
        """Tries the changes that only these clues allow."""
        if clues is None or clues in self._clues or (self._best_aimed() and not clues.off):
            return
        self._clues.add(clues)
        survey = self._step(Experiment(survey=True, clues=clues)).survey
        for change in survey.changes if survey else ():
            earlier = self._aimed.get((change.name,))
            is_new = change.name not in self._changes and not (earlier and earlier[0] == change)
            if is_new:
                outcome = self._with((change.name,), clues)
                if self._works(outcome) or not (earlier and self._works(earlier[1])):
                    self._aimed[(change.name,)] = change, outcome
                    self._aimed_at[(change.name,)] = clues
                if self._works(outcome):
                    return

    def _best_aimed(self) -> Names | None:
        return next((names for names, (_, outcome) in self._aimed.items() if self._works(outcome)), None)

    @contextlib.contextmanager
    def _within(self, share: float) -> Iterator[None]:
        self._last_start = self._started + share * self._budget
        with contextlib.suppress(_OutOfTimeError):
            yield
        self._last_start = self._deadline

    def _step(self, experiment: Experiment, scenario: Scenario | None = None, script: str = "") -> CellRun:
        if time.monotonic() >= self._last_start:
            raise _OutOfTimeError
        patient = self._patient
        # A repro script holds itself to the cell's limits, and its time covers the model's as well as the backend's.
        seconds, memory = (self._budget, 2) if script else (self._step_seconds, 1)
        limits = Limits(seconds, memory * patient.limits.memory_bytes, self._deadline)
        variation = Variation(experiment, limits, {_SCRIPT: script.encode()} if script else {})
        run = self._runner.vary(patient.backend, scenario or patient.scenario, variation)
        # Even if the step is cut short, as each that it sends was seen to show the fault.
        self._divergence = run.insight.divergence or self._divergence
        was_cut = run.outcome.error is not None and run.outcome.error.type == OUT_OF_TIME.type
        if was_cut or time.monotonic() >= self._deadline:
            raise _OutOfTimeError
        return run

    def _happens_again(self) -> Seen | None:
        """Otherwise any change at all would seem to work."""
        again = self._look(Look())
        if same_fault(self._patient.outcome, again.outcome):
            return again
        self._note_that_it_is_gone(again.outcome)
        return None

    def _note_that_it_is_gone(self, again: Outcome) -> None:
        self._findings.finished = again.verdict is not Verdict.ERROR
        self._findings.notes.append(
            f"The fault did not happen again, so nothing was tried. Now: {again.verdict}, {again.summary}"
        )

    def _survey(self) -> Survey | None:
        run = self._step(Experiment(survey=True))
        if run.survey is None:
            self._findings.finished = False
            self._findings.notes.append(f"The model could not be looked into: {run.outcome.summary}")
        return run.survey

    def _with(self, names: Names, clues: Clues | None = None) -> Outcome:
        experiment, aside = Experiment(workarounds=names, clues=clues), ""
        if self._patient.scenario is Scenario.FULL_SIZE:
            # Without weights nothing can be compared, so the same changes are judged on the shrunk model.
            shrunk = self._step(experiment, Scenario.DEFAULT).outcome
            if shrunk.verdict in (Verdict.WRONG, Verdict.FRAGILE):
                return replace(shrunk, summary=f"on the shrunk model, {shrunk.summary}", graphs=[])
            aside = f"; the shrunk model is {shrunk.verdict} with the same changes"
        outcome, original = self._step(experiment).outcome, self._patient.outcome
        if is_silent(original) and self._works(outcome) and not is_rid_of(original, outcome):
            return Outcome(Verdict.UNVERIFIED, f"the call that differs was not compared: {outcome.summary}")
        if self._works(outcome):
            outcome.summary += aside
        else:
            outcome.graphs = []
        return outcome

    def _works(self, outcome: Outcome) -> bool:
        if self._patient.scenario is Scenario.FULL_SIZE:
            return outcome.verdict is Verdict.UNVERIFIED and outcome.error is None
        return outcome.verdict in (Verdict.PASS, Verdict.PARTIAL)

    def _alone(self, path: str) -> Outcome:
        outcome = self._step(Experiment(submodule=path)).outcome
        outcome.graphs = []
        return outcome

    def _confirm(self, path: str, outcome: Outcome) -> None:
        needs = outcome.repro.seconds if outcome.repro else None
        if path in self._confirmations or outcome.repro is None or (needs or 0) > self._budget / 4:
            return
        run = self._step(Experiment(script=_SCRIPT), script=self._patient.write_repro(outcome, path))
        same = repro_shows(outcome, run.outcome, run.log)
        self._confirmations[path] = Confirmation(same_cause=same, summary=run.outcome.summary)

    def _report_workarounds(self) -> list[Graph]:
        search = self._workarounds or self._breaks
        if search is None:
            return []
        tried = {**{names: outcome for names, (_, outcome) in self._aimed.items()}, **search.tried}
        self._findings.attempts = [
            Attempt(name=title(names), verdict=outcome.verdict, summary=outcome.summary)
            for names, outcome in tried.items()
        ]
        # One that is aimed changes less than a general one.
        if (best := self._best_aimed() or search.best) is None:
            return []
        outcome, changes = tried[best], self._changes | {change.name: change for change, _ in self._aimed.values()}
        steps = [Step.model_validate(changes[name], from_attributes=True) for name in best]
        workaround = Workaround(name=title(best), verdict=outcome.verdict, summary=outcome.summary, steps=steps)
        workaround.clues = self._aimed_at.get(best)
        self._findings.workarounds = [workaround]
        return outcome.graphs

    def _report_culprits(self) -> None:
        findings = self._findings
        findings.confirmation = self._confirmations.get("")
        if self._culprits is None:
            return
        findings.faults = self._culprits.faults()
        for fault in findings.faults:
            if fault.path and (repro := self._culprits.tried[fault.path].repro):
                findings.repros[fault.path] = repro
                fault.confirmation = self._confirmations.get(fault.path)
