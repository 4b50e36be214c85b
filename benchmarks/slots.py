"""A warm Celery worker's throughput with one slot and with two, on the same cells. It needs two idle cores."""

import argparse
import time
from datetime import datetime

from tests.support.cluster import Cluster, new_scripts
from tests.support.services import Postgres

BACKENDS = ["dynamo", "export"]
MODEL = """
import torch

model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.LayerNorm(32), torch.nn.Linear(32, 4))


def inputs():
    return (torch.randn(8, 16),), {}
"""


def seconds_for(cluster, worker, models):
    """From the request to the worker's log entry for the last result."""
    sent = time.time()
    job_id = cluster.submit(new_scripts(models, MODEL), backends=BACKENDS)
    # Seldom, as looking takes a core from the slots.
    while cluster.unfinished_batches(job_id):
        worker.require_alive()
        time.sleep(0.5)
    assert cluster.job(job_id)["verdicts"] == {"pass": models * len(BACKENDS)}
    return datetime.fromisoformat(worker.events(verdict="pass")[-1]["time"]).timestamp() - sent


def cells_per_second(cluster, slots, models):
    worker = cluster.start_worker(slots)
    cluster.report_of(worker)
    seconds_for(cluster, worker, slots)
    rate = models * len(BACKENDS) / seconds_for(cluster, worker, models)
    worker.stop()
    print(f"{slots} slot(s): {rate:.2f} cells a second", flush=True)
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=20)
    options = parser.parse_args()

    with Cluster(Postgres(durable=True)) as cluster:
        cluster.start_web()
        one, two = (cells_per_second(cluster, slots, options.models) for slots in (1, 2))
    print(f"two slots give {two / one:.2f} times the throughput of one (target 1.7)")


if __name__ == "__main__":
    main()
