import functools

import pytest

from tests.support.cases import CASES, EXPECTED

# What never ends is stopped sooner than it was when measured, to keep the run short.
_SECONDS_FOR_THE_ENDLESS = 15


@pytest.fixture(scope="session")
def case_outcome(release_bench):
    """Runs a script of tests/cases in the default scenario, once however many tests ask."""

    @functools.cache
    def outcome(case, backend):
        endless = EXPECTED[case].get(release_bench.release, {}).get(backend) == "timeout"
        return release_bench.run(CASES / f"{case}.py", backend, timeout=_SECONDS_FOR_THE_ENDLESS if endless else 600)

    return outcome
