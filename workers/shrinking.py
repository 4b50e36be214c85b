"""Shrinks one result's script within a time budget. Every try is an ordinary cell, in the cell's own sandbox."""

import contextlib
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, DatabaseUnavailableError, TooLargeError
from canitrace.app.rules.diagnosis.culprits import CulpritSearch
from canitrace.app.rules.diagnosis.sameness import is_silent, repro_shows
from canitrace.app.rules.script_forms import is_as_written
from canitrace.app.rules.shrinking import merging, reduction, safety, starts, trees, writing
from canitrace.app.rules.shrinking.findings import Shrunk, eager_raises, same_finding
from canitrace.app.rules.shrinking.reduction import Reduction
from canitrace.app.rules.text import one_line
from canitrace.app.services import diagnoses, shrinks
from canitrace.app.services.queue import LeaseLostError
from canitrace.app.store.tables.results import Result
from canitrace.probe.contract import Experiment, ModelKind, ModelSource, Outcome, Scenario, Verdict
from canitrace.probe.contract.backends import AS_WRITTEN, resolve
from canitrace.workers.probing.batch import CellRun, Variation
from canitrace.workers.probing.outside import OutsideFiles
from canitrace.workers.probing.process import StoppedError
from canitrace.workers.probing.runner import CellRunner

_ENTRY = "shrunk.py"
# The rest of the budget is for the lines that show the fault.
_REDUCING_SHARE = 0.85
# An edit can make a loop endless. A try gets this many times what the whole model took.
_SLOWER = 5
_LEAST_SECONDS = 15.0
_MOST_CONFIRMATIONS = 3

log = logging.getLogger(__name__)


class _StopError(Exception):
    pass


class _CannotError(Exception):
    pass


@dataclass(frozen=True)
class Finding:
    backend: str
    scenario: Scenario
    outcome: Outcome
    packages: Mapping[str, str] = field(default_factory=dict)
    # From a diagnosis, and from an earlier shrinking.
    culprits: Sequence[str] = ()
    earlier: str | None = None


def finding_of(session: Session, result_id: int) -> Finding:
    result = session.get_one(Result, result_id)
    diagnosis = diagnoses.of_results(session, [result]).get(result_id)
    culprits = diagnoses.view(diagnosis).culprits if diagnosis else []
    earlier = (each.script for each in shrinks.of_result(session, result_id) if each.script)
    about = result.backend, result.scenario, diagnoses.outcome_of(result), result.setup.packages
    return Finding(*about, culprits, next(earlier, None))


def shrink(runner: CellRunner, finding: Finding, seconds: float, report: Callable[[Shrunk], bool]) -> Shrunk:
    """`report` is given how far it has come before each try, and answers whether to stop."""
    return _Shrinking(runner, finding, seconds, report).run()


class _Shrinking:
    def __init__(self, runner: CellRunner, finding: Finding, seconds: float, report: Callable[[Shrunk], bool]) -> None:
        self._home = self._runner = runner
        self._finding, self._report, self._budget = finding, report, seconds
        self._source = runner.plan.model
        self._started = time.monotonic()
        self._limits = replace(runner.plan.limits, deadline=self._started + _REDUCING_SHARE * seconds)
        self._state = Shrunk()
        # Each script that had the finding, the smallest last.
        self._found: list[tuple[str, Outcome]] = []
        self._settings: dict[str, str] = {}
        self._is_stopped = False

    def run(self) -> Shrunk:
        state = self._state
        try:
            try:
                self._reduce(self._start())
                state.finished = True
            except _StopError:
                why = "It was stopped" if self._is_stopped else f"Its {self._budget:g} s ran out"
                state.notes.append(f"{why}, so a smaller script may exist. Shrinking again goes on from here.")
            if self._found:
                self._finish()
        except _CannotError as error:
            state.notes.append(str(error))
        except (StoppedError, LeaseLostError, DatabaseUnavailableError):
            raise
        except Exception as error:
            # Run again, it would only fail again.
            log.exception("Shrinking failed.")
            state.notes.append(one_line(f"canitrace could not finish it: {type(error).__name__}: {error}"))
        finally:
            self._runner.close()
        state.doing, state.seconds = "", round(time.monotonic() - self._started, 1)
        return state

    def _start(self) -> str:
        again = self._run("running it again", self._runner)
        if not same_finding(self._finding.outcome, again.outcome, self._finding.backend):
            raise _CannotError(
                f"The finding did not happen again. Now: {again.outcome.verdict}, {again.outcome.summary}"
            )
        if again.outcome.verdict is not Verdict.TIMEOUT:
            seconds = max(_LEAST_SECONDS, _SLOWER * again.seconds)
            self._limits = replace(self._limits, seconds=min(self._limits.seconds, seconds))
        whole = self._scripts(again.outcome)
        self._state.lines_at_first = whole[0].count("\n")
        guard = str if self._runner.is_sandboxed else safety.without_changes_to_files
        alone = filter(None, (self._finding.earlier, whole[0]))
        if start := next((text for text in map(guard, alone) if self._holds_alone(text)), None):
            return self._from_culprit(start)
        if self._source.kind is ModelKind.SCRIPT:
            self._use(self._home)
            for text in dict.fromkeys(map(guard, whole)):
                if self._holds(text, "trying it with its files"):
                    return self._from_culprit(text)
        if guard(whole[0]) != whole[0]:
            raise _CannotError("The finding needs code that may change files, and that is edited only in a sandbox.")
        raise _CannotError("Written out as one plain script, the model does not have the same finding.")

    def _scripts(self, outcome: Outcome) -> list[str]:
        """The whole model: as one file, and then as it stands."""
        if self._source.kind is not ModelKind.SCRIPT:
            if outcome.repro is None or not outcome.repro.model:
                raise _CannotError("The cell ended before its model could be written as a script.")
            return [starts.of_architecture(outcome.repro)]
        files, entry = self._home.plan.files, self._source.entry or ""
        text, modules = files[entry].decode(), merging.modules_of(files, entry, self._source.import_paths)
        with contextlib.suppress(SyntaxError, UnicodeError, ImportError, TooLargeError):
            return [starts.checked(merging.merged(starts.checked(text), modules)), text]
        try:
            return [starts.checked(text)]
        except TooLargeError as error:
            raise _CannotError(str(error)) from None

    def _holds_alone(self, text: str) -> bool:
        """With no other file. Later tries stay so."""
        old = self._source
        source = ModelSource(
            ModelKind.SCRIPT, _ENTRY, hub_id=old.hub_id, as_written=old.as_written, max_calls=old.max_calls
        )
        self._use(self._home.with_plan(model=source, files={_ENTRY: text.encode()}, outside=OutsideFiles()))
        return self._holds(text, "trying it as one file")

    def _use(self, runner: CellRunner) -> None:
        # So that the one warm probe is free.
        self._runner.close()
        self._runner = runner

    def _from_culprit(self, whole: str) -> str:
        if self._source.as_written or self._finding.backend == AS_WRITTEN:
            return whole
        doing, original, holding = "looking for the culprit", self._finding.outcome, [whole]

        def alone(path: str) -> Outcome:
            extract = self._step(doing, whole, Experiment(extract=path)).extract
            texts = starts.of_submodule(whole, extract) if extract else ()
            if not (extract and (text := next((each for each in texts if self._holds(each, doing)), None))):
                return Outcome(Verdict.PASS, "")
            holding.append(text)
            self._settings = extract.settings
            return original

        if survey := self._step(doing, whole, Experiment(survey=True)).survey:
            CulpritSearch(original, starts.worth_trying(survey.parts, self._finding.culprits), alone).narrow()
        return holding[-1]

    def _reduce(self, start: str) -> None:
        traits, is_own = resolve(self._finding.backend).traits, self._finding.backend == AS_WRITTEN
        kept = frozenset() if self._source.as_written else trees.OFFERED
        steps = reduction.passes(self._settings, may_be_a_function=is_own or traits.just_in_time)
        Reduction(start, kept, self._holds).run(steps)

    def _finish(self) -> None:
        """Whatever became of the budget, what is handed out has been run in a brand-new process."""
        state, deadline = self._state, 0.0 if self._is_stopped else self._started + self._budget
        self._limits, self._is_stopped = replace(self._home.plan.limits, deadline=float("inf")), False
        self._report = _never_stopping(self._report)
        if self._runner is self._home and not self._holds_alone(self._found[-1][0]):
            self._use(self._home)
        found = self._found[:]
        shown = self._shown(found[-1][0], deadline)
        # A fault that only a warm process shows may have come in with any edit.
        earlier = [text for text, _ in (found[-1], found[len(found) // 2], found[0])]
        for text in list(dict.fromkeys([shown or earlier[0], *earlier]))[:_MOST_CONFIRMATIONS]:
            final = self._written(text)
            outcome = self._step("confirming it in a new process", final, cold=True).outcome
            if same_finding(self._finding.outcome, outcome, self._finding.backend):
                self._keep(final, outcome)
                state.confirmed, state.shows_alone = True, text == shown
                break
        else:
            self._keep(self._written(found[-1][0]), found[-1][1])
            state.notes.append("A brand-new process did not have the finding with this script, so it is not confirmed.")
        if state.needs_files:
            state.notes.append(f"It still needs the model's other files: put it in the place of {self._source.entry}.")
        if state.confirmed and not state.shows_alone:
            state.notes.append("Run with plain Python it does not point at the fault: `canitrace check` shows it.")

    def _shown(self, text: str, deadline: float) -> str | None:
        """With the lines that make plain Python end in the fault."""
        outcome = self._found[-1][1]
        if self._source.as_written or self._finding.backend == AS_WRITTEN:
            candidates = writing.with_assertion(text) if is_silent(outcome) else [text]
            return next((each for each in candidates if self._ends_in_fault(each, outcome) and self._holds(each)), None)
        outcome = self._step("writing the lines that show it", text, Experiment(brief=True), run_once=True).outcome
        if outcome.repro is None or not same_finding(self._finding.outcome, outcome, self._finding.backend):
            return None

        def shows(candidate: str, doing: str = "") -> bool:
            if doing and time.monotonic() > deadline:
                raise _StopError
            return self._ends_in_fault(candidate, outcome) and self._passes_in_eager(candidate, outcome)

        if (start := next(filter(shows, writing.with_mains(text, outcome.repro)), None)) is None:
            return None
        shortening = Reduction(start, trees.OFFERED | {"program"}, shows)
        with contextlib.suppress(_StopError):
            shortening.run(writing.passes_for_main(), again=False)
        return shortening.best

    def _plainly(self, text: str) -> CellRun:
        entry = self._runner.plan.model.entry or ""
        return self._step("trying it with plain Python", text, Experiment(script=entry))

    def _ends_in_fault(self, text: str, outcome: Outcome) -> bool:
        run = self._plainly(text)
        if is_silent(outcome):
            return run.outcome.error is not None and run.outcome.error.type == "AssertionError"
        return repro_shows(outcome, run.outcome, run.log)

    def _passes_in_eager(self, text: str, outcome: Outcome) -> bool:
        if outcome.verdict not in (Verdict.WRONG, Verdict.FRAGILE):
            return True
        control = writing.with_eager_as_program(text)
        return control is not None and self._plainly(control).outcome.verdict is Verdict.PASS

    def _written(self, text: str) -> str:
        finding = self._finding
        comment = starts.describing(finding.backend, finding.scenario, finding.outcome.verdict, finding.packages)
        pinned = [f"{each.repository}@{each.commit}" for each in self._home.plan.repositories]
        repositories = [*pinned, *filter(None, [self._source.hub_id] * (not pinned))]
        return writing.with_heading(writing.formatted(text), comment, finding.packages, repositories)

    def _holds(self, text: str, doing: str = "writing the lines that show it") -> bool:
        if not self._keeps_its_form(text):
            return False
        outcome = self._step(doing, text).outcome
        # Eager may raise in the script as it was given, and never again once it has stopped.
        was_clean = not eager_raises(self._found[-1][1] if self._found else self._finding.outcome)
        if not same_finding(self._finding.outcome, outcome, self._finding.backend) or (
            was_clean and eager_raises(outcome)
        ):
            return False
        self._found.append((text, outcome))
        self._keep(text, outcome)
        return True

    def _keeps_its_form(self, text: str) -> bool:
        """So that `check` reads it as this cell does."""
        try:
            return is_as_written(text, _ENTRY, self._runner.plan.files) == self._source.as_written
        except BadInputError:
            return False

    def _keep(self, text: str, outcome: Outcome) -> None:
        state = self._state
        state.script, state.lines, state.summary = text, text.count("\n"), outcome.summary
        state.needs_files = self._runner is self._home

    def _step(
        self, doing: str, text: str, experiment: Experiment | None = None, *, cold: bool = False, run_once: bool = False
    ) -> CellRun:
        files = {self._runner.plan.model.entry or "": text.encode()}
        return self._run(doing, self._runner, Variation(experiment or Experiment(), None, files, run_once), cold)

    def _run(self, doing: str, runner: CellRunner, variation: Variation | None = None, cold: bool = False) -> CellRun:
        state = self._state
        state.doing, state.seconds = doing, round(time.monotonic() - self._started, 1)
        self._is_stopped = self._report(state)
        if self._is_stopped or time.monotonic() >= self._limits.deadline:
            raise _StopError
        state.tries += 1
        variation = replace(variation or Variation(), limits=self._limits)
        run = runner.once(self._finding.backend, self._finding.scenario, variation, cold=cold)
        if run.outcome.verdict is Verdict.ERROR and time.monotonic() >= self._limits.deadline:
            raise _StopError
        return run


def _never_stopping(report: Callable[[Shrunk], bool]) -> Callable[[Shrunk], bool]:
    def only_report(state: Shrunk) -> bool:
        report(state)
        return False

    return only_report
