"""Sweeps, comparing and bisecting between real releases."""

import json
from contextlib import closing, contextmanager

import pytest

from canitrace.app.services import environments
from canitrace.app.settings import Settings
from canitrace.app.store.database import open_database
from tests.support.cluster import Cluster
from tests.support.moved_sweep import changes_after_a_move
from tests.support.processes import ADMIN_TOKEN, EXAMPLES, canitrace, free_port, serving
from tests.support.receiver import receiver_fixture  # noqa: F401
from tests.support.releases import ENVIRONMENTS, chosen_releases, needs, ready_python, spec_for
from tests.support.store import script

CASE = EXAMPLES / "tensor_hasattr_size.py"
# What torch.compile makes of it before 2.8.0, where it passes.
VERDICTS = {"2.7.1": "wrong", "2.3.1": "fail"}
OLDER = "2.7.1" if "2.7.1" in chosen_releases() else "2.3.1"


@contextmanager
def embedded(home):
    with serving(home, environments_dir=ENVIRONMENTS, slots=1, cold=1) as server:
        yield server.client, Settings(home=home, environments_dir=ENVIRONMENTS)


@contextmanager
def clustered(home):
    with Cluster(environments_dir=ENVIRONMENTS, cold=1) as cluster:
        cluster.start_web()
        second_web = cluster.start("serve", "--port", free_port(), token=ADMIN_TOKEN)
        cluster.start_worker()
        yield cluster.client, Settings(home=home, environments_dir=ENVIRONMENTS, database_url=cluster.database_url)
        second_web.require_alive()


@pytest.mark.parametrize("set_up", [embedded, clustered])
@needs("2.8.0", OLDER)
def test_exactly_the_true_changes_reach_the_page_and_the_webhook_once(set_up, tmp_path, receiver):
    job = {"models": [script(CASE.stem, CASE.read_text()), script()], "environments": ["ours"], "backends": ["dynamo"]}
    with set_up(tmp_path) as (client, settings), closing(open_database(settings)) as database:

        def point(release):
            environments.resolve(database, settings, spec_for(release), "ours")

        point("2.8.0")
        found = changes_after_a_move(client, receiver, job, lambda: point(OLDER))
    assert found == [("regressed", CASE.stem, "dynamo", "pass", VERDICTS[OLDER])]


@needs("2.7.1", "2.8.0")
@pytest.mark.skipif(bool(ready_python("2.8.0")), reason="a bisect needs managed environments, not RELEASE_PYTHONS")
def test_a_bisect_and_a_comparison_find_the_fix_in_2_8(tmp_path):
    def run(*arguments):
        finished = canitrace(
            *arguments, "--backend", "dynamo", "--json", home=tmp_path, environments_dir=ENVIRONMENTS, cold=1
        )
        assert finished.stdout, finished.stderr
        return finished.returncode, json.loads(finished.stdout)

    code, compared = run("compare", "2.8.0", "2.7.1", CASE)
    assert (code, [(cell["kind"], cell["confirmed"]) for cell in compared["cells"]]) == (1, [("regressed", True)])
    code, bisected = run("bisect", CASE, "--from", "2.7", "--to", "2.8")
    (change,) = bisected["changes"]
    sides = [(change[side]["torch"].partition("+")[0], change[side]["verdict"]) for side in ("before", "after")]
    assert (code, sides) == (0, [("2.7.1", "wrong"), ("2.8.0", "pass")])
    assert change["after"]["id"] == compared["cells"][0]["before"]["id"]
