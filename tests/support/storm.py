"""Runs cells on two workers while one part of the service after another fails. The tests and a benchmark share it."""

import random
import time
from contextlib import contextmanager

from tests.support.cluster import new_scripts
from tests.support.processes import wait_for

BACKENDS = ["fx", "jit_trace", "jit_script"]
# Short, as a lost lease has to be waited out, but long enough for a busy machine to renew one in time.
LEASE_SECONDS = 5
_WAIT_SECONDS = 900

_HELD = """
SELECT id, attempt FROM batches WHERE state = 'running' AND worker LIKE %s
AND EXISTS (SELECT FROM cells WHERE batch_id = batches.id AND result_id IS NULL)
"""
_TALLY = {
    "cells": "SELECT count(*) FROM cells",
    "results": "SELECT count(*) FROM results",
    "cells with a result of their own": """
        SELECT count(DISTINCT results.id) FROM cells
        JOIN batches ON batches.id = batch_id JOIN results ON results.id = result_id
        WHERE (results.revision_id, results.backend, results.scenario)
            = (batches.revision_id, cells.backend, cells.scenario)
    """,
    "results that say pass": "SELECT count(*) FROM results WHERE verdict = 'pass'",
    "results with a graph": "SELECT count(DISTINCT result_id) FROM result_graphs",
}


class Storm:
    """Needs a cluster whose web process is up."""

    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.random = random.Random(seed)
        self.jobs = []
        self.workers = [self.start_worker(), self.start_worker()]

    def run(self, cells, faults, on_fault=lambda name, done: None):
        """Spreads the faults over the job, in random order. If it ends too soon for one, that one gets more cells."""
        self._submit(cells // len(BACKENDS))
        for number, fault in enumerate(self.random.sample(faults, len(faults)), start=1):
            self._wait_for_results(cells * number // (len(faults) + 2))
            self._keep_work_queued()
            on_fault(fault.__name__.replace("_", " "), self._count(_TALLY["results"]))
            fault(self)
        for job_id in self.jobs:
            self.cluster.finished_results(job_id, _WAIT_SECONDS)
        for worker in self.workers:
            worker.require_alive()

    def tally(self):
        """All of these are equal when nothing was lost, doubled or mixed up."""
        through_rest = sum(self.cluster.job(job_id)["done"] for job_id in self.jobs)
        return {name: self._count(query) for name, query in _TALLY.items()} | {"done, by REST": through_rest}

    def batches_taken_again(self):
        return self._count("SELECT count(*) FROM batches WHERE attempt > 1")

    def start_worker(self):
        return self.cluster.start_worker(lease_seconds=LEASE_SECONDS)

    def pause(self):
        time.sleep(self.random.uniform(0.2, 2.0))

    @contextmanager
    def worker_caught_in_a_batch(self):
        """Freezes before it looks, so that the worker cannot finish in between. Gives (worker, batch, attempt)."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while time.monotonic() < deadline:
            self._keep_work_queued()
            worker = self.random.choice(self.workers)
            worker.require_alive()
            name = f"%-{worker.process.pid}-cpu-%"
            if self.cluster.sql(_HELD, name):
                with worker.frozen():
                    if held := self.cluster.sql(_HELD, name):
                        yield worker, *held[0]
                        return
            time.sleep(0.05)
        raise AssertionError("No worker took a batch.")

    def _submit(self, batches):
        self.jobs.append(self.cluster.submit(new_scripts(batches), backends=BACKENDS, fresh=True))

    def _keep_work_queued(self):
        if not self._count("SELECT count(*) FROM batches WHERE state IN ('queued', 'running')"):
            self._submit(1)

    def _wait_for_results(self, count):
        wait_for(lambda: self._count(_TALLY["results"]) >= count, _WAIT_SECONDS, f"{count} results")

    def _count(self, query):
        return self.cluster.sql(query)[0][0]


def worker_killed_and_replaced(storm):
    """The new one has another disk, so only the lease tells anyone of the death."""
    with storm.worker_caught_in_a_batch() as (worker, _, _):
        worker.kill()
    storm.workers[storm.workers.index(worker)] = storm.start_worker()


def worker_killed_and_restarted(storm):
    with storm.worker_caught_in_a_batch() as (worker, _, _):
        worker.kill()
    worker.start()


def worker_frozen(storm):
    """It thaws with a cell under way in a batch that is no longer its own."""
    with storm.worker_caught_in_a_batch() as (_, batch_id, attempt):
        taken = "SELECT FROM batches WHERE id = %s AND (attempt > %s OR state <> 'running')"
        wait_for(lambda: storm.cluster.sql(taken, batch_id, attempt), _WAIT_SECONDS, "the batch to be taken back")


def redis_flushed(storm):
    storm.cluster.redis.flush()


def redis_restarted(storm):
    with storm.cluster.redis.stopped():
        storm.pause()


def redis_frozen(storm):
    with storm.cluster.redis.frozen():
        storm.pause()


def postgres_restarted(storm):
    with storm.cluster.postgres.stopped():
        storm.pause()


def postgres_killed(storm):
    storm.cluster.postgres.kill()
    storm.pause()
    storm.cluster.postgres.start()


def postgres_frozen(storm):
    """For longer than a lease."""
    with storm.cluster.postgres.frozen():
        time.sleep(LEASE_SECONDS + 1)


def web_restarted(storm):
    storm.cluster.web.kill()
    storm.cluster.web.start()
    storm.cluster.wait_until_ready()


MAIN_FAULTS = [
    worker_killed_and_replaced,
    worker_frozen,
    redis_flushed,
    redis_restarted,
    postgres_restarted,
    web_restarted,
]
ALL_FAULTS = [*MAIN_FAULTS, worker_killed_and_restarted, redis_frozen, postgres_killed, postgres_frozen]
