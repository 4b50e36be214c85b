"""`serve --demo` against an index of tiny wheels. What the examples come to on real releases is in tests/releases."""

from tests.support.index import index_fixture  # noqa: F401
from tests.support.processes import serving, wait_for


def jobs_of(server):
    return server.client.get("/api/v1/jobs").json()["jobs"]


def states_of(server):
    columns = server.client.get("/api/v1/environments").json()["environments"]
    return [copy["state"] for column in columns for copy in column["installations"]]


def test_the_demo_says_what_it_downloads_answers_meanwhile_and_is_queued_once(index, tmp_path):
    index.add("torch", "2.16.0", requires=["sympy"])
    index.downloads_allowed.clear()
    with serving(tmp_path, "--demo", slots=1) as server:
        (job,) = wait_for(lambda: jobs_of(server), what="the demo's job")
        said = server.log.read_text().partition("about to download")[2]
        assert all(f"torch {version} with" in said for version in ("2.8.0", "2.7.1", "2.16.0"))
        wait_for(lambda: server.job(job["id"])["building"], what="a build")
        assert "tensor_hasattr_size" in server.client.get("/").text
        index.downloads_allowed.set()
        # These wheels hold no real torch, so running the cells would show nothing more.
        wait_for(lambda: states_of(server) == ["ready"] * 3, what="the builds")
        server.client.post(f"/api/v1/jobs/{job['id']}/cancel")
    assert len(index.downloads("torch")) == 3

    index.requests.clear()
    with serving(tmp_path, "--demo", slots=1) as server:
        assert [each["id"] for each in jobs_of(server)] == [job["id"]]
    assert ("about to download" in server.log.read_text(), index.requests) == (False, [])


def test_a_script_as_written_has_the_first_result_while_the_other_environments_download(index, tmp_path, monkeypatch):
    index.add("torch", "2.16.0", requires=["sympy"])
    index.downloads_allowed.clear()
    held = index.downloads_allowed.wait
    monkeypatch.setattr(index.downloads_allowed, "wait", lambda: len(index.downloads("torch")) < 2 or held())
    with serving(tmp_path, "--demo", slots=1) as server:
        (job,) = wait_for(lambda: jobs_of(server), what="the demo's job")
        first, *_ = wait_for(lambda: server.client.get(f"/api/v1/jobs/{job['id']}/results").json()["results"])
        assert (first["backend"], first["environment"]) == ("as_written", "2.7")
        assert states_of(server).count("ready") == 1


def test_a_demo_with_no_network_says_so_and_is_queued_at_the_next_start(index, tmp_path):
    index.down = True
    with serving(tmp_path, "--demo") as server:
        wait_for(lambda: "The demo was not queued" in server.log.read_text(), what="the warning")
        assert jobs_of(server) == []
    index.down = False
    with serving(tmp_path, "--demo") as server:
        assert [job["title"] for job in wait_for(lambda: jobs_of(server))] == ["Demo"]
