"""inductor fuses, reorders and widens, so its rounding is the furthest from eager's."""

import pytest

from tests.support.ordinary import ORDINARY_MODELS, run_ordinary
from tests.support.scripts import assert_verdict

RELEASES = ["2.8.0", "2.16.0"]


@pytest.mark.parametrize("scenario", ["default", "bf16"])
def test_ordinary_models_pass_under_inductor(release, release_bench, scenario):
    if release not in RELEASES:
        pytest.skip(f"it takes minutes to compile, so it runs on {' and '.join(RELEASES)} only")
    assert_verdict(run_ordinary(release_bench, ORDINARY_MODELS, "inductor", scenario), "pass")
