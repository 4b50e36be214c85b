import socket
import sys

import httpx
import psutil

from tests.support.processes import canitrace, serving
from tests.support.store import SCRIPT, script

# A warm probe's own start time tells it from any other.
NAMING_ITS_PROBE = f"print('probe', open('/proc/1/stat').read().split()[21])\n{SCRIPT}"


def probe_of(server, accepted):
    (result,) = server.finished_results(accepted.json()["id"])
    return server.client.get(f"/api/v1/results/{result['id']}").json()["log"].splitlines()[0]


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        finished = canitrace("serve", "--port", port, home=tmp_path)
    assert finished.returncode == 3
    assert f"Port {port} on 127.0.0.1 is already in use" in finished.stderr


def test_a_bad_setting_is_named(tmp_path):
    finished = canitrace("serve", home=tmp_path, slots="many")
    assert (finished.returncode, "CANITRACE_SLOTS" in finished.stderr) == (2, True)


def test_the_server_listens_on_loopback_signs_in_by_its_link_and_runs_a_job_without_importing_torch(tmp_path):
    with serving(tmp_path, slots=1, cold=1) as server:
        process = psutil.Process(server.process.pid)
        assert {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
        with httpx.Client(follow_redirects=True) as browser:
            assert browser.get(server.url).status_code == 401
            landed = browser.get(server.sign_in_link)
            assert (landed.status_code, landed.url.path, landed.url.query) == (200, "/", b"")
        job_id = server.submit(models=[script()], environments=[sys.executable], backends=["fx"])
        (result,) = server.finished_results(job_id)
        assert result["verdict"] == "pass"
        nodes = server.client.get(f"/api/v1/graphs/{result['graphs'][0]['id']}").json()["nodes"]
        assert any("relu" in node["operator"] for node in nodes)
        assert not [mapped.path for mapped in process.memory_maps() if "libtorch" in mapped.path]


def test_without_a_sandbox_only_an_admins_script_runs_unless_the_operator_opts_in(tmp_path):
    secret = canitrace("token", "create", "a colleague", home=tmp_path).stdout.strip()
    assert canitrace("env", "add", sys.executable, "--name", "ours", home=tmp_path).returncode == 0
    job = {"models": [script()], "environments": ["ours"], "backends": ["fx"]}
    with serving(tmp_path, sandbox="off", cold=1) as server:
        response = server.client.post("/api/v1/jobs", json=job, headers={"Authorization": f"Bearer {secret}"})
        job_id = response.json()["id"]
        server.finished_results(server.submit(**job))
        waiting = server.job(job_id)
        assert (waiting["state"], "only an admin's scripts" in waiting["waiting"]) == ("queued", True)
        assert "No sandbox, because CANITRACE_SANDBOX is off" in server.client.get("/workers").text
    with serving(tmp_path, sandbox="off", allow_unsandboxed=1) as server:
        assert server.finished_results(job_id)[0]["verdict"] == "pass"


def test_two_submitters_never_share_a_probe(tmp_path):
    secret = canitrace("token", "create", "other", "--role", "admin", home=tmp_path).stdout.strip()
    job = {"models": [script(text=NAMING_ITS_PROBE)], "environments": [sys.executable], "backends": ["fx"]}
    with serving(tmp_path, slots=1, sandbox="require") as server:
        probes = [
            probe_of(server, server.client.post("/api/v1/jobs", json=job | {"fresh": True}, headers=headers))
            for headers in ({}, {"Authorization": f"Bearer {secret}"}, {})
        ]
    assert probes[0] == probes[2] != probes[1]


def test_a_submitters_script_keeps_to_that_submitters_probe_in_anyones_job(tmp_path):
    assert canitrace("env", "add", sys.executable, "--name", "ours", home=tmp_path).returncode == 0
    secrets = [canitrace("token", "create", name, home=tmp_path).stdout.strip() for name in ("first", "second")]
    first, second = ({"Authorization": f"Bearer {secret}"} for secret in secrets)
    admin = {}
    job = {"models": [script(text=NAMING_ITS_PROBE)], "environments": ["ours"], "backends": ["fx"], "fresh": True}
    with serving(tmp_path, slots=1, sandbox="require") as server:

        def sent_by(headers):
            return probe_of(server, server.client.post("/api/v1/jobs", json=job, headers=headers))

        def run_again_by(headers):
            (result,) = server.finished_results(1)
            return probe_of(server, server.client.post(f"/api/v1/results/{result['id']}/rerun", headers=headers))

        firsts = sent_by(first)
        assert run_again_by(admin) == run_again_by(second) == firsts
        seconds = sent_by(second)
        assert run_again_by(admin) == seconds != firsts
