"""A live model of this process's torch, in real releases."""

import subprocess
import sys

import torch

import canitrace
from canitrace.client.warm import shared_pool
from tests.support.releases import ENVIRONMENTS, managed_python, ready_python, spec_for


class NeedsThisRelease(torch.nn.Module):
    def forward(self, x):
        return x * {MADE_UNDER: 2}[str(torch.__version__)]


MADE_UNDER = str(torch.__version__)


def test_a_live_model_crosses_or_says_why_not(release, tmp_path, monkeypatch):
    monkeypatch.setenv("CANITRACE_HOME", str(tmp_path))
    monkeypatch.setenv("CANITRACE_ENVIRONMENTS_DIR", str(ENVIRONMENTS))
    python = ready_python(release) or managed_python(release, tmp_path)
    version = subprocess.run([python, "-V"], capture_output=True, text=True, check=True).stdout
    is_same_python = version.startswith("Python {}.{}.".format(*sys.version_info))
    options = {"envs": spec_for(release), "backends": "dynamo"}
    try:
        plain = canitrace.check(torch.nn.Sequential(torch.nn.Linear(3, 2)), (torch.ones(2, 3),), **options)
        bound = canitrace.check(NeedsThisRelease(), (torch.ones(2),), **options)
    finally:
        shared_pool().close()
    assert plain.answer == ("yes" if is_same_python else "not_known"), plain
    assert bound.answer == "not_known"
    assert "cannot cross from" in bound.results[0].summary and f"to {release}" in bound.results[0].summary
