from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.releases import ENVIRONMENTS, spec_for


def test_a_release_is_named_on_the_web_process_and_held_only_by_the_worker(release):
    with Cluster(cold=1) as cluster:
        worker = cluster.start_worker(environments_dir=ENVIRONMENTS)
        web = cluster.start_web()
        [result] = cluster.finished_results(cluster.submit(environments=[spec_for(release)]), seconds=1800)
        assert (result["verdict"], result["torch"].partition("+")[0]) == ("pass", release)
        assert any(label.startswith(f"torch {release}") for label in cluster.report_of(worker)["environments"])
        assert not list(Path(web.environment["CANITRACE_HOME"]).glob("environments/*/bin/python"))
