"""The scripts for libraries' models, run with the releases of those libraries that go with a real torch."""

import os
import subprocess
from pathlib import Path

import pytest

from canitrace.app.services.models import hub
from canitrace.app.services.models.drafting import draft_model
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from tests.support.cells import CellBench
from tests.support.hub import Repository, hub_for_this_process
from tests.support.releases import needs, with_extras

LIBRARIES = ["diffusers", "peft", "sentence-transformers", "timm", "torchaudio", "torchvision"]


@pytest.fixture(scope="module", params=[pytest.param(each, marks=needs(each)) for each in ("2.8.0", "2.16.0")])
def beside(request, tmp_path_factory):
    with (
        with_extras(request.param, tmp_path_factory.mktemp("home"), LIBRARIES) as interpreter,
        CellBench(interpreter.python, release=request.param, overlay=interpreter.overlay) as bench,
    ):
        yield bench


@pytest.fixture(scope="module")
def repositories(beside, tmp_path_factory):
    root, maker = tmp_path_factory.mktemp("repositories"), Path(__file__).parents[1] / "support/library_repositories.py"
    variables = os.environ | {"PYTHONPATH": str(beside.spec.interpreter.overlay), "HF_HUB_OFFLINE": "1"}
    made = subprocess.run([beside.python, "-P", maker, root], env=variables, capture_output=True, text=True)
    assert made.returncode == 0, made.stderr

    def files_in(folder):
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    with hub_for_this_process({f"org/{folder.name}": Repository(files_in(folder)) for folder in root.iterdir()}):
        yield


def outcome_of(bench, backend, scenario="default", **fields):
    draft = draft_model(ModelRequest(**fields), Settings(), LOCAL_ADMIN)
    hub.fetch_for(draft, bench.spec.hub_cache, use_token=False)
    pinned = [hub.Pinned.parse(text) for text in draft.repositories]
    return bench.run(draft.source, backend, scenario, files=draft.files, repositories=pinned, attempts=1)


def assert_is_a_full_pass(outcome):
    assert outcome.verdict == "pass", outcome.summary
    assert not {caveat.kind for caveat in outcome.caveats} & {"zero_weights", "constant_output", "nan_output"}
    assert any(check.name.startswith("other input 1") for check in outcome.checks)


@pytest.mark.parametrize("name", ["timm:test_resnet", "torchvision:squeezenet1_1", "diffusers:SD3ControlNetModel"])
def test_a_model_by_name_is_exported_with_no_branch_hidden(beside, name):
    assert_is_a_full_pass(outcome_of(beside, "export", library=name))


def test_a_detector_finds_boxes_and_is_not_trained(beside):
    draft = draft_model(
        ModelRequest(library="torchvision:fasterrcnn_mobilenet_v3_large_320_fpn"), Settings(), LOCAL_ADMIN
    )
    counting = b"assert [5 <= len(found['boxes']) <= 20 for found in model(*inputs()[0])] == [True, True]\n"
    files = {name: text + counting for name, text in draft.files.items()}
    outcome = beside.run(draft.source, "fx", "train", files=files, attempts=1)
    assert (outcome.verdict, "trains on targets" in outcome.summary) == ("unavailable", True), outcome.summary


def test_a_model_that_the_release_lacks_is_unavailable(beside):
    outcome = outcome_of(beside, "fx", library="timm:next_years_net", requirements=["timm"])
    assert (outcome.verdict, outcome.summary.endswith("has no model next_years_net")) == ("unavailable", True)


@pytest.mark.parametrize("real_weights", [False, True])
@pytest.mark.parametrize("library", ["timm", "diffusers", "sentence-transformers", "peft"])
def test_a_repository_is_built_offline_and_reaches_the_backend(beside, repositories, library, real_weights):
    # fx gives up soonest.
    outcome = outcome_of(beside, "fx", hub=f"org/{library}", real_weights=real_weights)
    assert outcome.verdict == "pass" or (outcome.verdict, outcome.error.stage) == ("fail", "capture"), outcome.summary
