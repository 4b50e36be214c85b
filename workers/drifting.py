"""Compares a model's eager numbers in two environments, one after the other, on this machine."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path

from canitrace.app.rules import drift
from canitrace.app.rules.drift import Finding
from canitrace.probe.contract import COMPARE, RECORD, Experiment, Scenario, Verdict
from canitrace.workers.probing.batch import Variation
from canitrace.workers.probing.holding import Holding
from canitrace.workers.probing.runner import CellRunner

# Nothing is captured. Under `generate`, this one's eager is the model's own way to generate.
_BACKEND = "dynamo_breaks"
Opening = Callable[[], AbstractContextManager[CellRunner]]


def compare_numbers(before: Opening, after: Opening, scenario: Scenario, scratch_parent: Path) -> Finding:
    """The weights go from one cell's folder to the next's as a file, which the worker never reads."""
    with closing(Holding(scratch_parent)) as holding:
        with before() as runner:
            recorded = runner.vary(_BACKEND, scenario, Variation(Experiment(drift=RECORD), holding=holding)).outcome
        if recorded.verdict is not Verdict.PASS:
            recorded.drift = None
            return drift.finding_of(recorded, "the first side", first=True)
        given = {file.name: path for file in recorded.files if (path := holding.path_of(file))}
        with after() as runner:
            compared = runner.vary(_BACKEND, scenario, Variation(Experiment(drift=COMPARE), given=given)).outcome
    return drift.finding_of(compared, "the second side", first=False)
