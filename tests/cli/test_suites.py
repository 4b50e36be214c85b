import sys

from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from tests.support.processes import EXAMPLES, canitrace, serving, wait_for


def test_the_transformers_suite_grows_to_every_architecture_of_the_environment(tmp_path):
    with serving(tmp_path, slots=1) as server:
        job_id = server.submit(models=[{"suite": "transformers"}], environments=[sys.executable], backends=["fx"])
        assert wait_for(lambda: server.job(job_id)["total"], what="the list") == len(MODEL_MAPPING_NAMES)
        assert server.client.post(f"/api/v1/jobs/{job_id}/cancel").json()["state"] == "cancelled"
    names = canitrace("model", "list", home=tmp_path).stdout.split()
    assert set(names) == {f"arch:{name}" for name in MODEL_MAPPING_NAMES}


def test_a_suite_of_ones_own_is_saved_listed_and_removed_without_its_models(tmp_path):
    saved = canitrace("suite", "save", "ours", "arch:bert", EXAMPLES / "jagged_offsets.py", home=tmp_path)
    assert saved.stdout == "suite:ours has 2 models.\n"
    assert "arch:bert, jagged_offsets" in canitrace("suite", "list", home=tmp_path).stdout
    assert canitrace("suite", "remove", "ours", home=tmp_path).returncode == 0
    gone = canitrace("check", "suite:ours", "--env", sys.executable, home=tmp_path)
    assert (gone.returncode, "Unknown suite 'ours'" in gone.stderr) == (2, True)
    assert canitrace("model", "list", home=tmp_path).stdout.split() == ["arch:bert", "jagged_offsets"]
