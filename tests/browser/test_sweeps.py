import sys

import pytest
from playwright.sync_api import expect

from canitrace.app.services.jobs import job_rows
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.store.tables.results import Result
from canitrace.app.store.tables.sweeps import Bisect
from tests.support.browser import assert_usable
from tests.support.index import this_torch_with_helper
from tests.support.receiver import receiver_fixture  # noqa: F401
from tests.support.store import script
from tests.support.sweeps import Lab

ODD = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def seed():
    def seed(database, settings):
        lab = Lab(database, settings)
        lab.point("ours", "2.7.1")
        lab.point("next", "2.8.0", "5.27.1")
        lab.truth = {(ODD, "2.8.0"): "wrong", ("mends", "2.7.1"): "fail", ("goes", "2.8.0"): "unavailable"}
        lab.truth["fluke", "2.8.0"] = lambda asked: "pass" if asked.cold else "crash"
        lab.make(name=ODD, models=[ODD, "mends", "goes", "fluke"], environments=["ours", "next"], paused=True)
        lab.run(ODD)
        lab.point("mixed", "2.8.0")
        with database.write() as session:
            releases = [{"release": "2.7.1", "others": ["4.57.3"]}, {"release": "2.8.0", "others": ["5.27.1"]}]
            cell = {"backend": "fx", "scenario": "default", "device": "cpu"}
            bisect = Bisect(**cell, package="torch", plan={"releases": releases})
            bisect.revision_id = session.get_one(Result, lab.found[0].after.id).revision_id
            bisect.job = job_rows.new_job(session, LOCAL_ADMIN, "Bisecting", 60)
            session.add(bisect)
        lab.settle()

    return seed


def test_making_a_sweep_running_it_and_seeing_a_notice_fail_and_arrive(page, server, receiver):
    server.finished_results(server.submit(models=[script("swept")], environments=[sys.executable], backends=["fx"]))
    page.goto("/sweeps")
    page.get_by_role("link", name="Make a sweep").click()
    page.get_by_label("Name", exact=True).fill("ours by night")
    page.get_by_label("Cron line").fill("0 25 * * *")
    page.get_by_label("Other models").fill("swept")
    page.get_by_label("Environments").fill(sys.executable)
    page.get_by_label("Webhook").fill(receiver.url)
    for box in page.locator("[name=backends]:not([value=fx])").all():
        box.uncheck()
    page.get_by_label("Cron line").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Bad hour")
    assert_usable(page)
    page.get_by_label("Cron line").fill("0 3 29 2 *")
    page.get_by_role("button", name="Save the sweep").click()
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_role("group", name="Runs")).to_contain_text("first run: 1 pass")

    receiver.statuses = [503] * 100
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_role("group", name="Notices")).to_contain_text("status 503")
    assert_usable(page)
    receiver.statuses = []
    page.request.post("/deliveries/1/retry", form={"csrf_token": page.locator("[name=csrf_token]").first.input_value()})
    expect(page.get_by_role("group", name="Notices").get_by_text("delivered", exact=True)).to_be_visible()
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("paused")


def test_editing_a_sweep_keeps_the_scripts_that_came_with_it(seeded_page, seeded_server):
    page = seeded_page
    page.goto("/sweeps")
    assert_usable(page)
    page.get_by_role("link", name=ODD).click()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("goes").uncheck()
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    page.get_by_role("button", name="Save the sweep").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{ODD} paused")
    saved = seeded_server.client.get("/api/v1/sweeps/1").json()
    assert (saved["timezone"], saved["job"]["models"][0]["script"]) == ("Asia/Tokyo", script()["script"])
    assert saved["models"] == [ODD, "mends", "fluke"]


def test_from_a_change_to_its_bisect_and_to_the_two_columns_side_by_side(seeded_page):
    page = seeded_page
    page.goto("/changes")
    expect(page.locator("tbody td:first-child")).to_have_text(["regressed", "removed", "fixed", "flaky"])
    assert_usable(page)
    page.locator("tbody a.verdict.wrong").click()
    page.get_by_role("button", name="Bisect").click()
    page.get_by_label("From", exact=True).fill("soon")
    assert_usable(page)
    page.get_by_role("button", name="Start the bisect").click()
    expect(page.get_by_role("alert")).to_contain_text("'soon', which is not a release")
    expect(page.get_by_label("To", exact=True)).to_have_value("2.8.0")

    page.goto("/bisects")
    page.get_by_role("link", name="torch 2.7.1 to 2.8.0").click()
    expect(page.get_by_text("pass on torch 2.7.1, wrong on 2.8.0, both with transformers 4.57.3.")).to_be_visible()
    assert_usable(page)

    page.goto("/compare?before=ours&after=next")
    expect(page.get_by_text("Not as it is: of 4 cells compared, 1 regressed, and 1 worked")).to_be_visible()
    expect(page.get_by_role("button", name="torch or transformers?")).to_be_visible()
    assert_usable(page)
    page.get_by_role("link", name="1 fixed").click()
    expect(page.get_by_role("group", name="Cells side by side").get_by_role("rowheader")).to_have_text(["mendsfx"])


def test_what_a_comparison_lacks_is_on_its_first_screen_with_the_button_that_runs_it(page, server, tmp_path):
    sides = {name: this_torch_with_helper(tmp_path / name, name) for name in "12"}
    for name, python in sides.items():
        server.client.post("/api/v1/environments", json={"spec": python, "name": f"side-{name}"}).raise_for_status()
    for environments, backend in ((["side-1", "side-2"], "fx"), (["side-1"], "jit_trace")):
        server.finished_results(server.submit(models=[script("half")], environments=environments, backends=[backend]))
    page.goto("/compare?before=side-1&after=side-2&q=half")
    expect(page.get_by_text("Not known: 1 of 2 cells was not checked, and eager's numbers")).to_be_in_viewport()
    gaps = ["half, jit_trace on side-2: It was not run.", "half, eager: Its numbers have not been compared."]
    expect(page.get_by_role("list", name="Not checked").get_by_role("listitem")).to_have_text(gaps)
    expect(page.get_by_role("list", name="Not checked")).to_be_in_viewport()
    assert_usable(page)
    page.get_by_role("button", name="Run the 1 missing cell").click()
    expect(page.get_by_text("Yes: nothing gets worse in the 2 cells compared. Eager's numbers stay")).to_be_visible()


def test_a_change_names_its_columns_and_a_badge_says_where_it_shows(seeded_page):
    page = seeded_page
    page.goto("/changes")
    expect(page.locator("tbody tr").first.locator(".column")).to_have_text(["column ours", "column next"])
    page.get_by_role("link", name="mends", exact=True).click()
    expect(page.get_by_text("only with CANITRACE_PUBLIC set")).to_be_visible()
