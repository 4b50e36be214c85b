"""A hub model whose code is in another repository, under each release's own transformers."""

import subprocess

from canitrace.app.rules.diagnosis.repros import Subject, assemble
from canitrace.probe.contract import ModelKind, ModelSource
from tests.support.hub import LENT_CODE, Repository, borrowing_from, local_hub
from tests.support.processes import serving


def test_it_loads_offline_and_its_repro_keeps_to_the_pinned_code(release_bench, tmp_path, monkeypatch):
    lender, model = Repository(LENT_CODE), Repository(borrowing_from("org/lender"))
    pinned = lender.commit
    with local_hub({"org/lender": lender, "org/model": model}) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        models = [{"hub": "org/model", "remote_code": True, "real_weights": real} for real in (False, True)]
        (tmp_path / "home").mkdir()
        with serving(tmp_path / "home", slots=1) as server:
            job_id = server.submit(models=models, environments=[str(release_bench.python)], backends=["fx"])
            results = server.finished_results(job_id)
            repros = [server.client.get(f"/api/v1/results/{result['id']}/repro").text for result in results]
        assert [result["verdict"] for result in results] == ["pass", "pass"], [each["summary"] for each in results]
        lender.push(dict.fromkeys(LENT_CODE, b"raise ValueError('moved on')"))
        source = ModelSource(ModelKind.HUB, hub_id="org/model", hub_commit=model.commit, remote_code=True)
        never_began = assemble(Subject(source, {}, "", {}, code_commits={"org/lender": pinned}), None, [])
        for repro in [*repros, never_began]:
            run = subprocess.run([release_bench.python, "-c", repro], capture_output=True, text=True)
            assert run.returncode == 0, repro + run.stderr
