"""A sweep that runs twice on a real server, with its environment moved in between."""

import re
import time

from tests.support.processes import wait_for


def changes_after_a_move(client, receiver, job, move, cron="* * * * *", make_due=lambda: None):
    """As (kind, model, backend, verdict before, verdict after), having checked that each is told once everywhere."""
    sweep = {"name": "watch", "cron": cron, "timezone": "Europe/Paris", "job": job, "webhook": receiver.url}
    made = client.post("/api/v1/sweeps", json=sweep)
    assert made.status_code == 201, made.text
    path = made.headers["Location"]

    def runs():
        time.sleep(0.5)
        return client.get(f"{path}/runs").json()["runs"]

    def run_by_its_schedule():
        """Paused as soon as it has started, so that the move falls between two runs however long one takes."""
        earlier = len(runs())
        client.post(f"{path}/resume").raise_for_status()
        make_due()
        wait_for(lambda: len(runs()) > earlier, 600, "the due time")
        client.post(f"{path}/pause").raise_for_status()
        ended = wait_for(lambda: (run := runs()[0])["finished_at"] and run, 1800, "the run")
        assert (ended["state"], ended["problem"], bool(ended["due_at"])) == ("done", None, True)
        return ended

    assert (run_by_its_schedule()["changes"], receiver.calls) == ({}, [])
    move()
    run_by_its_schedule()
    wait_for(lambda: all(each["delivered_at"] for each in client.get(f"{path}/deliveries").json()["deliveries"]))

    changes = client.get("/api/v1/changes").json()["changes"]
    (notice,) = receiver.notices
    on_the_page = [int(each) for each in re.findall(r'id="change-(\d+)"', client.get("/changes").text)]
    assert [each["id"] for each in notice["changes"]] == [each["id"] for each in changes] == on_the_page
    assert receiver.all_signed_with(made.json()["webhook_secret"])
    due_times = [each["run"]["due_at"] for each in client.get(f"{path}/jobs").json()["jobs"]]
    assert len(due_times) == len(set(due_times)) >= 2
    return sorted(
        (each["kind"], each["model"], each["backend"], each["before"]["verdict"], each["after"]["verdict"])
        for each in changes
    )
