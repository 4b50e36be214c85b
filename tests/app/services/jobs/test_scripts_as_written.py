"""Each model of a job that names no backend gets the default ones of its own kind."""

import sys

import pytest

from canitrace.app.errors import BadInputError, QuotaError, TooLargeError
from canitrace.app.services import compare, models
from canitrace.app.services.compare.side_by_side import Scope
from canitrace.app.services.jobs import architecture_cells, estimates, job_cells
from canitrace.app.services.models.arguments import ModelOptions, model_requests
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.models.drafting import draft_model
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.sweeps.sweep_file import read_sweeps
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.probe.contract import ModelKind, ModelSource
from canitrace.probe.contract.backends import DEFAULT_BACKENDS
from tests.support.store import SCRIPT, add_column, claim_next, job_request, notebook, script, submit

REPORT = "import torch\n\ntorch.compile(torch.relu, backend='eager')(torch.ones(3))\n"
BOTH = [script("report", REPORT), script()]
OWN_DEFAULTS = {("report", "as_written"), *(("relu", name) for name in DEFAULT_BACKENDS)}


def cells_of(database, job_id):
    with database.read() as session:
        return {(cell.model, cell.backend) for cell in job_cells.of_job(session, job_id, 100)}


def test_a_mixed_job_is_queued_estimated_and_limited_by_the_cells_that_it_has(database, settings, alice):
    add_column(database, "ours", "2.8.0")
    request, count = {"models": BOTH, "backends": None, "environments": ["ours"]}, len(OWN_DEFAULTS)
    with database.read() as session:
        assert estimates.estimate(session, job_request(**request)).cells == count
    with pytest.raises(TooLargeError, match=f"has {count} cells"):
        submit(database, settings.model_copy(update={"max_cells_per_job": count - 1}), **request)
    tight = settings.model_copy(update={"max_cells_per_job": count, "max_queued_cells": 2 * count})
    for _ in range(2):
        assert cells_of(database, submit(database, tight, alice, **request)) == OWN_DEFAULTS
    with pytest.raises(QuotaError, match=f"has {2 * count} cells queued"):
        submit(database, tight, alice, **request)


def test_a_named_backend_goes_to_every_model(database, settings):
    assert cells_of(database, submit(database, settings, models=BOTH)) == {("report", "fx"), ("relu", "fx")}


def test_architectures_that_are_listed_later_get_their_own_defaults(database, settings):
    job_id = submit(database, settings, models=[{"suite": "transformers"}, BOTH[0]], backends=None)
    claim = next(each for each in iter(lambda: claim_next(database), None) if each.revision_id is None)
    with database.write() as session:
        architecture_cells.add_architectures(session, settings, claim, ["bert"])
    assert cells_of(database, job_id) == {("report", "as_written"), *(("arch:bert", b) for b in DEFAULT_BACKENDS)}


def test_a_comparison_asks_for_each_models_own_defaults(database, settings):
    submit(database, settings, models=BOTH, environments=[sys.executable])
    add_column(database, "old", "2.7.1")
    add_column(database, "new", "2.8.0")
    with database.read() as session:
        found = compare.compare(session, Scope(before="old", after="new"), compare.EVERYTHING, None)
    assert {(cell.model, cell.backend) for cell in found.cells} == OWN_DEFAULTS


def test_max_calls_goes_to_the_scripts_that_it_can_end(database, settings, tmp_path):
    (tmp_path / "report.py").write_text(REPORT)
    (tmp_path / "relu.py").write_text(SCRIPT)
    named, options = [str(tmp_path / "report.py"), str(tmp_path / "relu.py"), "arch:bert"], ModelOptions(max_calls=3)
    submit(database, settings, models=model_requests(named, options, settings)[:2])
    with database.read() as session:
        source = models.source_of(models.current_revision(session, models.find(session, "report")))
    assert (source.as_written, source.max_calls) == (True, 3)
    with pytest.raises(BadInputError, match="--max-calls is only for a script that is run as it is written"):
        model_requests(named[1:], options, settings)
    with pytest.raises(BadInputError, match=r"relu\.py defines `model` and `inputs\(\)`"):
        submit(database, settings, models=[script() | {"max_calls": 3}])


def test_a_notebook_is_one_revision_however_it_arrives_and_whatever_its_outputs(settings, tmp_path):
    text = notebook("!pip install -q torch==2.1 einops", "import beside")
    bulky = text.replace('"outputs": []', f'"outputs": [{{"data": "{"x" * 50_000}"}}]')
    (tmp_path / "demo.ipynb").write_text(bulky, encoding="utf-16")
    (tmp_path / "beside.py").write_text("")
    (tmp_path / "s.toml").write_text(
        '[[sweep]]\nname = "s"\ncron = "@daily"\njob.models = [{ file = "demo.ipynb", max_calls = 3 }]'
    )
    small = settings.model_copy(update={"max_script_mb": 0.01})
    (named,) = model_requests([str(tmp_path / "demo.ipynb")], ModelOptions(max_calls=3), small)
    sent = ModelRequest(name="demo", script=text, max_calls=3, archive=named.archive)
    requests = [named, sent, *read_sweeps(tmp_path / "s.toml", small)[0].job.models]
    first, *others = (draft_model(each, small, LOCAL_ADMIN) for each in requests)
    assert {each.digest for each in others} == {first.digest} and len(named.script) < 1000
    assert (sorted(first.files), first.requirements) == (["beside.py", "demo.py"], ["einops"])


def test_an_option_at_its_default_leaves_a_revisions_digest_as_the_first_release_made_it():
    draft = Draft("arch:bert", ModelSource(ModelKind.ARCHITECTURE, architecture="bert"))
    assert draft.digest == "6a4bbed40b1e1aa4fa644e2861c86037e5327265021cc632156d49832a5ca7dc"
