"""Runs cells on two workers through kills, freezes, flushes and restarts, and counts their results."""

import argparse
import sys

from tests.support.cluster import Cluster
from tests.support.services import Postgres
from tests.support.storm import ALL_FAULTS, Storm


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=2, help="How often each kind of fault strikes.")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    faults = ALL_FAULTS * options.rounds
    with Cluster(Postgres(durable=True)) as cluster:
        cluster.start_web()
        storm = Storm(cluster, options.seed)
        storm.run(options.cells, faults, lambda name, done: print(f"{done:5} done: {name}", flush=True))
        tally, tracebacks = storm.tally(), cluster.tracebacks()
        print(f"\n{len(faults)} faults; {storm.batches_taken_again()} batches were taken more than once.")
    for name, count in tally.items():
        print(f"{name:34}{count:6}   target {tally['cells']}")
    print(f"{'tracebacks in the logs':34}{len(tracebacks):6}   target 0", *tracebacks[:3], sep="\n")
    return int(len(set(tally.values())) > 1 or bool(tracebacks))


if __name__ == "__main__":
    sys.exit(main())
