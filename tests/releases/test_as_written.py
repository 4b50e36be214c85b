"""Scripts as their authors wrote them, on real releases."""

import json

import pytest

from canitrace.probe.contract import ModelKind, ModelSource
from tests.support.cases import CASES
from tests.support.written_scripts import SCRIPTS, run_written, surprise

FOLDER = CASES / "as_written"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
# Each of torch's capture functions and programs is watched in one of these.
_ON_EVERY_RELEASE = [
    "Module.compile, a decorator and a bound forward",
    "one compiled function inside another",
    "torch.cond and dynamo's explain",
    "a loaded script that is trained",
    "a tracer object, a copy and a direct forward",
    "a graph module that is compiled whole",
    "an export that is never called",
    "ONNX with an unused input, keywords and chosen outputs",
    "an output that is the argument",
]


def test_every_case_has_measured_verdicts():
    assert {path.stem for path in FOLDER.glob("*.py")} == set(EXPECTED)


def test_the_cases_get_their_measured_verdicts(release, release_bench):
    surprises = []
    for case in [case for case, measured in EXPECTED.items() if release in measured]:
        source = ModelSource(ModelKind.SCRIPT, entry=f"{case}.py", as_written=True)
        outcome = release_bench.run(source, "as_written", files={source.entry: FOLDER / source.entry})
        if outcome.verdict not in EXPECTED[case][release]["as_written"].split("|"):
            surprises.append(f"{case}: {outcome.verdict}: {outcome.summary}")
    assert not surprises, "\n".join(surprises)


@pytest.mark.parametrize("name", _ON_EVERY_RELEASE)
def test_each_family_is_watched(name, release_bench):
    script = SCRIPTS[name]
    outcome = run_written(release_bench, script.body)
    assert not surprise(script, outcome) or f"has no {script.needs}" in outcome.summary * bool(script.needs)
