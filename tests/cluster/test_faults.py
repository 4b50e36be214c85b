"""benchmarks/faults.py is the long form."""

from tests.support.cluster import Cluster
from tests.support.storm import MAIN_FAULTS, Storm


def test_every_cell_gets_exactly_one_result_through_kills_freezes_flushes_and_restarts():
    with Cluster() as cluster:
        cluster.start_web()
        storm = Storm(cluster, seed=1)
        storm.run(30, MAIN_FAULTS)
        tally = storm.tally()
        assert tally["cells"] >= 30
        assert tally == dict.fromkeys(tally, tally["cells"])
        assert storm.batches_taken_again() >= 1
        assert not cluster.tracebacks()
