"""Ordinary models pass, also where a backend's kernels round otherwise than eager's. inductor is in tests/releases."""

import pytest

from tests.support.ordinary import ORDINARY_MODELS, run_ordinary
from tests.support.scripts import assert_verdict


def test_there_are_at_least_twenty_models():
    assert len(ORDINARY_MODELS) >= 20


@pytest.mark.parametrize("scenario", ["default", "bf16"])
@pytest.mark.parametrize("name", ORDINARY_MODELS)
def test_an_ordinary_model_passes_once_decomposed(bench, name, scenario):
    assert_verdict(run_ordinary(bench, [name], "aot_eager", scenario), "pass")


# That exporter has no translation for the fused kernel of an encoder layer.
@pytest.mark.parametrize("name", [name for name in ORDINARY_MODELS if name != "encoder_layer"])
def test_an_ordinary_model_passes_on_another_runtime(bench, name):
    assert_verdict(run_ordinary(bench, [name], "onnx_legacy", "default"), "pass")
