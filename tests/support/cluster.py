"""A team's service as real processes: Postgres, Redis, `canitrace serve` and workers, each with a home of its own."""

import itertools
import json
import sys
from contextlib import ExitStack, suppress

import httpx
import psycopg

from tests.support.processes import ADMIN_TOKEN, CANITRACE, free_port, variables, wait_for
from tests.support.services import Keeper, Postgres, Redis, frozen
from tests.support.store import SCRIPT, script

ENDLESS = "import time\n" + SCRIPT + "\n\ntime.sleep(3600)\n"
_CELERY = ("celery", "kombu")
_numbers = itertools.count()


def new_scripts(count=1, text=SCRIPT):
    """Models that no stored result answers."""
    return [script(f"model-{number}", f"{text}# {number}\n") for number in itertools.islice(_numbers, count)]


class Node:
    """One `canitrace` process, which can be started again with the same home and log."""

    def __init__(self, keeper, name, command, environment):
        self._keeper, self._command, self.environment = keeper, command, environment
        self.log = keeper.folder / f"{name}.log"
        self.process = None

    def start(self):
        self.process = self._keeper.start(self._command, self.log, env=self.environment, cwd=self._keeper.folder)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(120)

    def frozen(self):
        return frozen(self.process)

    def require_alive(self):
        assert self.process.poll() is None, self.log.read_text()[-5000:]

    def events(self, **fields):
        """The log's entries that have these fields. It fails on a line that is not JSON."""
        entries = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [entry for entry in entries if fields.items() <= entry.items()]


class Cluster:
    def __init__(self, postgres=None, redis=None, migrated=True, **settings):
        self._services = postgres or Postgres(), redis or Redis()
        self._migrated = migrated
        self._settings = settings
        self._nodes = []
        self._connection = None

    def __enter__(self):
        with ExitStack() as stack:
            self.postgres, self.redis = map(stack.enter_context, self._services)
            self._keeper = Keeper()
            stack.callback(self._close_nodes)
            self.folder = self._keeper.folder
            self.database_url = self.postgres.create_database(migrated=self._migrated)
            self.port = free_port()
            self.url = f"http://127.0.0.1:{self.port}"
            headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
            self.client = stack.enter_context(httpx.Client(base_url=self.url, headers=headers, timeout=120))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def node(self, name, command, environment):
        self._nodes.append(Node(self._keeper, name, command, environment))
        return self._nodes[-1]

    def start(self, kind, *arguments, **settings):
        name = f"{kind}-{len(self._nodes)}"
        shared = {"database_url": self.database_url, "broker_url": self.redis.url(), "log_format": "json"}
        environment = variables(self.folder / name, **shared | self._settings | settings)
        return self.node(name, [CANITRACE, kind, *map(str, arguments)], environment).start()

    def start_web(self):
        self.web = self.start("serve", "--port", self.port, token=ADMIN_TOKEN)
        self.wait_until_ready()
        return self.web

    def start_worker(self, slots=1, **settings):
        return self.start("worker", "--slots", slots, **settings)

    def wait_until_ready(self):
        def ready():
            self.web.require_alive()
            with suppress(httpx.TransportError):
                return self.client.get("/readyz").is_success

        wait_for(ready, what="the web process")

    def answer(self, method, path, **options):
        """Waits out a 503, which a busy machine can cause by keeping Postgres from answering in time."""

        def available():
            response = self.client.request(method, path, **options)
            return response.status_code != 503 and response

        return wait_for(available, what=path)

    def call(self, method, path, **options):
        response = self.answer(method, path, **options)
        assert response.is_success, response.text
        return response

    def api(self, path, method="GET", **options):
        return self.call(method, f"/api/v1/{path}", **options).json()

    def submit(self, models=None, **fields):
        job = {"models": models or new_scripts(), "environments": [sys.executable], "backends": ["fx"], **fields}
        return self.api("jobs", "POST", json=job)["id"]

    def job(self, job_id):
        return self.api(f"jobs/{job_id}")

    def cancel(self, job_id):
        return self.api(f"jobs/{job_id}/cancel", "POST")

    def finished_results(self, job_id, seconds=600):
        wait_for(lambda: not self.unfinished_batches(job_id), seconds, f"job {job_id}")
        assert self.job(job_id)["state"] == "done"
        return self.api(f"jobs/{job_id}/results")["results"]

    def workers(self):
        return self.api("workers")["workers"]

    def report_of(self, worker):
        """Its row on the Workers page, once it has one."""

        def row():
            worker.require_alive()
            return next((each for each in self.workers() if f"-{worker.process.pid}-" in each["name"]), None)

        return wait_for(row, what="the worker's report")

    def sql(self, query, *parameters):
        """Keeps its connection, as connecting costs more than the queries that tests poll with."""
        if self._connection:
            with suppress(psycopg.OperationalError):
                return self._connection.execute(query, parameters).fetchall()
        self._connection = psycopg.connect(self.database_url, autocommit=True, connect_timeout=60)
        self._stack.callback(self._connection.close)
        return self._connection.execute(query, parameters).fetchall()

    def batches(self, job_id):
        """(state, attempt, losses, worker) for each."""
        query = "SELECT state, attempt, losses, worker FROM batches JOIN lanes ON lanes.id = lane_id WHERE job_id = %s"
        return self.sql(f"{query} ORDER BY batches.id", job_id)

    def unfinished_batches(self, job_id):
        return sum(state in ("queued", "running") for state, *_ in self.batches(job_id))

    def tracebacks(self):
        """Those of our own code. Celery logs one of its own whenever Redis goes away."""
        events = [event for node in self._nodes for event in node.events()]
        return [each["exception"] for each in events if "exception" in each and not each["logger"].startswith(_CELERY)]

    def _close_nodes(self):
        self._keeper.close()
        for node in self._nodes:
            if node.process:
                node.process.wait()
