"""Faults from public bug reports, against the verdicts that a plain harness measured for them."""

import pytest

from tests.support.cases import CASES, EXPECTED


def measured_on(release, case):
    """On a release with no measurements, any verdict will do but those that blame us or the model."""
    if release in EXPECTED[case]:
        return EXPECTED[case][release]
    if "transformers" in (CASES / f"{case}.py").read_text():
        pytest.skip(f"nothing was measured on torch {release}, and the case needs a later transformers")
    oldest = next(iter(EXPECTED[case].values()))
    ends = [backend for backend, verdict in oldest.items() if verdict != "timeout" and backend != "inductor"]
    return dict.fromkeys(ends, "pass|fragile|wrong|fail|crash|unavailable")


def test_every_case_has_measured_verdicts():
    assert {path.stem for path in CASES.glob("*.py")} == set(EXPECTED)


@pytest.mark.parametrize("case", EXPECTED)
def test_verdicts_are_as_measured(case, release, case_outcome):
    surprises = []
    for backend, wanted in measured_on(release, case).items():
        outcome = case_outcome(case, backend)
        if outcome.verdict not in wanted.split("|"):
            surprises.append(f"{backend}: {outcome.verdict}, not {wanted}: {outcome.summary}")
    assert not surprises, "\n".join(surprises)
