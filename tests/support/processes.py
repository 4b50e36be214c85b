"""Runs the real `canitrace` command."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

CANITRACE = str(Path(sys.executable).with_name("canitrace"))
ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
ADMIN_TOKEN = "the-first-admin-token"


def variables(home, **settings):
    """`variables(home, lease_seconds=3)` sets CANITRACE_HOME and CANITRACE_LEASE_SECONDS."""
    # Or a benchmark would leave processes behind, and time a probe that an earlier command had warmed.
    settings = {"home": home, "keep_warm_seconds": 0, **settings}
    named = {f"CANITRACE_{name.upper()}": str(value) for name, value in settings.items()}
    return {**os.environ, **named}


def canitrace(*arguments, home, cwd=None, program=CANITRACE, timeout=900, **settings):
    command = [program, *map(str, arguments)]
    return subprocess.run(
        command, env=variables(home, **settings), cwd=cwd, capture_output=True, text=True, timeout=timeout
    )


def results_of(finished):
    assert finished.stdout, finished.stderr
    return json.loads(finished.stdout)["results"]


def wait_for(condition, seconds=180, what="the condition"):
    """The limit only keeps a broken test from hanging; it is no speed target."""
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.05)
    return answer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def still_running(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


def keepers_of(home):
    """The processes that keep warm probes for this home, which their sandbox or their own HOME names."""
    found = []
    for process in psutil.process_iter(["cmdline"]):
        if any(word.endswith("keeper_script.py") for word in process.info["cmdline"] or ()):
            with suppress(psutil.Error):
                if any(str(home) in word for word in [*process.cmdline(), process.environ().get("HOME", "")]):
                    found.append(process)
    return still_running(found)


class Server:
    """A running `canitrace serve`. `client` is signed in as an admin."""

    def __init__(self, process, log, url):
        self.process, self.log, self.url = process, log, url
        self.client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}, timeout=120)

    @property
    def sign_in_link(self):
        return re.search(r"Sign in: (\S+)", self.log.read_text())[1]

    def submit(self, **job):
        response = self.client.post("/api/v1/jobs", json=job)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, job_id):
        return self.client.get(f"/api/v1/jobs/{job_id}").json()

    def finished_results(self, job_id, seconds=600):
        wait_for(lambda: self.job(job_id)["state"] == "done", seconds, f"job {job_id}")
        results, url = [], f"/api/v1/jobs/{job_id}/results"
        while url:
            page = self.client.get(url).json()
            results, url = results + page["results"], page["next"]
        return results


@contextmanager
def serving(home, *arguments, port=None, cwd=None, program=CANITRACE, **settings):
    port = port or free_port()
    Path(home).mkdir(parents=True, exist_ok=True)
    log = Path(home, f"serve-{time.time_ns()}.log")
    with log.open("w") as output:
        process = subprocess.Popen(
            [program, "serve", "--port", str(port), *arguments],
            env=variables(home, **{"token": ADMIN_TOKEN, **settings}),
            cwd=cwd,
            stdout=output,
            stderr=output,
        )
    server = Server(process, log, f"http://127.0.0.1:{port}")

    def answers():
        assert process.poll() is None, log.read_text()
        try:
            return server.client.get("/healthz").is_success
        except httpx.TransportError:
            return False

    try:
        wait_for(answers, what="the server")
        yield server
    finally:
        server.client.close()
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()
