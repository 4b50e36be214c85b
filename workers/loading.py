"""Runs the `load` cell of a saved program that has no outputs of its own to be held to."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from canitrace.app.rules.labels import without_build
from canitrace.probe.contract import Fault, Outcome, Reference, Scenario, Verdict
from canitrace.probe.contract.backends import LOAD
from canitrace.probe.contract.saved import REFERENCE
from canitrace.workers import large_files
from canitrace.workers.probing.batch import CellRun, Variation
from canitrace.workers.probing.holding import Holding
from canitrace.workers.probing.runner import CellRunner
from canitrace.workers.slots import SlotContext


def run(context: SlotContext, runner: CellRunner, reference: Reference | None, stopped: Callable[[], bool]) -> CellRun:
    """With no reference, its own outputs are stored as that. They are then the outcome's `files`."""
    database, settings = context.database, context.settings
    if reference and reference.result_id:
        torch = f"torch {without_build(reference.torch)}"
        given = large_files.of_result(database, settings, reference.result_id, stopped)
        if REFERENCE not in given:
            return _no_answer(f"The outputs of {torch} are no longer kept. Check both environments in one job again.")
        done = runner.run(LOAD, Scenario.DEFAULT, Variation(given={REFERENCE: given[REFERENCE]}, held_to=torch))
        return replace(done, outcome=replace(done.outcome, reference=reference))
    with closing(Holding(settings.home / "scratch")) as holding:
        done = runner.run(LOAD, Scenario.DEFAULT, Variation(holding=holding))
        files = [file for file in done.outcome.files if file.name == REFERENCE]
        if why_not := large_files.keep(database, settings, holding, files, stopped):
            return _no_answer(f"It loads and runs, but its outputs cannot be the reference. {why_not}")
    own = Reference(files[0].sha256) if files else None
    return replace(done, outcome=replace(done.outcome, files=files, reference=own))


def _no_answer(summary: str) -> CellRun:
    return CellRun(Outcome(Verdict.ERROR, summary, fault=Fault.MACHINE))
