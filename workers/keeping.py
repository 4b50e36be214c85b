"""Runs the cells of a job with `keep`, and stores the file of each program that has been judged from its bytes."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from canitrace.app.rules import artifacts
from canitrace.app.rules.artifacts import KEPT, Description
from canitrace.app.rules.diagnosis.findings import Workaround
from canitrace.probe.contract import Experiment, Occasion, Outcome, Scenario, Verdict
from canitrace.probe.contract.backends import row_of
from canitrace.workers import large_files
from canitrace.workers.probing.batch import AS_IT_IS, CellRun, Variation
from canitrace.workers.probing.holding import Holding
from canitrace.workers.probing.runner import CellRunner
from canitrace.workers.slots import SlotContext

_WITHHELD = "It would hold the model's large files, which only their sender or an admin may have."


class Keeping:
    def __init__(self, context: SlotContext, runner: CellRunner, withheld: bool, stopped: Callable[[], bool]) -> None:
        self._context, self._runner, self._withheld, self._stopped = context, runner, withheld, stopped

    def run(self, backend: str, scenario: Scenario) -> tuple[CellRun, Description | None]:
        """The cell is the one that any job runs. Where that judges a program in memory, its file gets a second run."""
        row = row_of(backend)
        if row is None or row.saves is None or artifacts.never_has_a_file(backend, scenario):
            return self._runner.run(backend, scenario), None
        if row.saves.runs_from_its_file and not self._withheld:
            run, description = self._of_the_file(backend, scenario, AS_IT_IS)
            return run, description if run.outcome.verdict in KEPT else None
        run = self._runner.run(backend, scenario)
        if run.outcome.verdict not in KEPT:
            return run, None
        if self._withheld:
            return run, Description(why_not=_WITHHELD)
        loaded, description = self._of_the_file(backend, scenario, AS_IT_IS)
        # The model's own side effects show only beside the program in memory.
        known = {caveat.kind for caveat in description.caveats} | {"save_load"}
        description.caveats += [each for each in run.outcome.caveats if each.kind not in known and description.files]
        outcome = _with_what_the_file_showed(run.outcome, loaded.outcome)
        return replace(run, outcome=outcome, seconds=run.seconds + loaded.seconds), description

    def with_workaround(self, backend: str, scenario: Scenario, workaround: Workaround) -> Description:
        if self._withheld:
            return Description(why_not=_WITHHELD)
        changed = Experiment(workarounds=tuple(step.name for step in workaround.steps), clues=workaround.clues)
        _, description = self._of_the_file(backend, scenario, Variation(changed))
        return description.model_copy(update={"workaround": workaround.steps})

    def _of_the_file(self, backend: str, scenario: Scenario, variation: Variation) -> tuple[CellRun, Description]:
        database, settings = self._context.database, self._context.settings
        with closing(Holding(settings.home / "scratch")) as holding:
            run = self._runner.run(backend, scenario, replace(variation, holding=holding, keep=True))
            outcome, made = run.outcome, run.outcome.artifact
            if outcome.verdict not in KEPT:
                return run, Description(why_not=f"Saved and loaded, it is {outcome.verdict}: {outcome.summary}")
            if made is None or not outcome.files:
                return run, Description(why_not=outcome.no_artifact or f"The file was never run: {outcome.summary}")
            if why_not := large_files.keep(database, settings, holding, outcome.files, self._stopped):
                return run, Description(why_not=why_not)
        return run, Description(
            files=outcome.files,
            verdict=outcome.verdict,
            summary=outcome.summary,
            random_weights=made.random_weights,
            backend=made.backend,
            caveats=outcome.caveats,
            notes=[*made.notes, *(outcome.recipe.steps if outcome.recipe else ()), *outcome.adaptations],
            inputs=made.inputs,
            outputs=made.outputs,
            load=made.load,
        )


def _with_what_the_file_showed(own: Outcome, loaded: Outcome) -> Outcome:
    """Any cell is fragile if its program gives other values once it is loaded. Most try that on the example alone."""
    symptom = loaded.symptom
    if not (symptom and symptom.mismatch and symptom.mismatch.kind in ("values", "shape", "dtype")):
        return own
    return replace(
        own,
        verdict=Verdict.FRAGILE,
        summary=f"once saved and loaded, {loaded.summary}",
        checks=[*own.checks, *(replace(it, name=f"{it.name}, once loaded") for it in loaded.checks if it.mismatch)],
        symptom=replace(symptom, occasion=Occasion.RELOADED),
        fault=loaded.fault,
    )
