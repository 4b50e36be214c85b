"""Whether a Celery worker's memory, open files, temporary files, threads and processes stay flat as it runs cells."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.cluster import Cluster, new_scripts
from tests.support.store import SCRIPT

BACKENDS = ["fx", "jit_trace"]
SCENARIOS = ["default", "bf16"]
STEPS = 10
# Allocators keep a little for themselves. Counts may be a database connection or two apart.
ALLOWED_GROWTH = {"worker MB": 10, "probes MB": 10, "open files": 3, "temp files": 0, "threads": 1, "processes": 0}
# Each cell leaves a file behind, as real ones do.
MODEL = "import tempfile\n" + SCRIPT + "\n\ntempfile.mkstemp()\n"


def measure(worker, folders):
    head = psutil.Process(worker.process.pid)
    probes = head.children(recursive=True)
    return {
        "worker MB": round(head.memory_info().rss / 1e6, 1),
        "probes MB": round(sum(each.memory_info().rss for each in probes) / 1e6, 1),
        "open files": sum(each.num_fds() for each in [head, *probes]),
        "temp files": sum(1 for folder in folders for _ in folder.rglob("*")),
        "threads": head.num_threads(),
        "processes": len(probes),
    }


def run_cells(cluster, worker, cells):
    models = new_scripts(max(cells // (len(BACKENDS) * len(SCENARIOS)), 2), MODEL)
    job_id = cluster.submit(models, backends=BACKENDS, scenarios=SCENARIOS)
    while cluster.unfinished_batches(job_id):
        worker.require_alive()
        time.sleep(1)
    job = cluster.job(job_id)
    assert job["verdicts"] == {"pass": job["total"]}, job
    return job["total"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=5000)
    parser.add_argument("--slots", type=int, default=2)
    options = parser.parse_args()

    with Cluster() as cluster, tempfile.TemporaryDirectory() as temporary:
        cluster.start_web()
        os.environ["TMPDIR"] = temporary
        worker = cluster.start_worker(options.slots)
        home = Path(worker.environment["CANITRACE_HOME"])
        cluster.report_of(worker)
        print(f"{'cells':>8}", *(f"{name:>11}" for name in ALLOWED_GROWTH))
        done, samples = 0, []
        for _ in range(STEPS):
            done += run_cells(cluster, worker, options.cells // STEPS)
            samples.append(measure(worker, [home, Path(temporary)]))
            print(f"{done:8}", *(f"{value:11}" for value in samples[-1].values()), flush=True)
    growth = {name: round(samples[-1][name] - samples[0][name], 1) for name in ALLOWED_GROWTH}
    print(f"{'growth':>8}", *(f"{value:11}" for value in growth.values()))
    print(f"{'target':>8}", *(f"{f'<= {value}':>11}" for value in ALLOWED_GROWTH.values()))
    return int(any(growth[name] > allowed for name, allowed in ALLOWED_GROWTH.items()))


if __name__ == "__main__":
    sys.exit(main())
