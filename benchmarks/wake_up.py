"""How soon an idle Celery worker starts a batch, and how soon requests are answered with Redis or Postgres away."""

import argparse
import random
import statistics
import time
from datetime import datetime

from tests.support.cluster import Cluster
from tests.support.processes import wait_for
from tests.support.services import Postgres


def seconds_to_start(cluster, worker):
    """From just before the request is sent to the worker's log entry for the batch that it has claimed."""
    # So that the moment has no fixed relation to the worker's own polling.
    time.sleep(random.uniform(0.3, 0.8))
    sent = time.time()
    job_id = cluster.submit()
    time.sleep(0.5)
    cluster.finished_results(job_id)
    [taken] = worker.events(job=job_id, attempt=1)
    return datetime.fromisoformat(taken["time"]).timestamp() - sent


def timed(call):
    started = time.monotonic()
    return call(), time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=15)
    options = parser.parse_args()

    with Cluster(Postgres(durable=True)) as cluster:
        worker = cluster.start_worker()
        cluster.start_web()
        cluster.finished_results(cluster.submit())
        delays = [seconds_to_start(cluster, worker) for _ in range(options.jobs)]
        median, slowest = statistics.median(delays), max(delays)
        print(
            f"submitted to started, {len(delays)} jobs: median {median:.3f} s, slowest {slowest:.3f} s (target 0.5 s)"
        )

        for fault in ("stopped", "frozen"):
            with getattr(cluster.redis, fault)():
                job_id, seconds = timed(cluster.submit)
                [result] = cluster.finished_results(job_id)
            print(f"Redis {fault}: accepted in {seconds:.3f} s (target 3 s), and ran: {result['verdict']}")

        for fault in ("stopped", "frozen"):
            with getattr(cluster.postgres, fault)():
                answers = [timed(lambda: cluster.client.get("/api/v1/jobs").status_code) for _ in range(2)]
            said = ", then ".join(f"{status} in {seconds:.3f} s" for status, seconds in answers)
            print(f"Postgres {fault}: {said} (target: a quick 503)")
            wait_for(lambda: cluster.client.get("/readyz").is_success)


if __name__ == "__main__":
    main()
