"""Forms under real hands: double clicks, reloads, ended sessions, two editors, typos and a phone."""

import pytest
from playwright.sync_api import expect

from canitrace.app.rules.archives import pack
from tests.support.browser import DESKTOP, PHONE, assert_usable
from tests.support.diagnoses import store_diagnosis
from tests.support.processes import ADMIN_TOKEN
from tests.support.store import SCRIPT, add_column, store_results


@pytest.fixture(scope="module")
def seed():
    def fill(database, settings):
        add_column(database, "2.8", "2.8.0")
        add_column(database, "a-column-with-a-long-name", "2.7.1")
        result = store_results(database, settings, "net", {"2.8": {"fx": "fail"}})["2.8", "fx"]
        store_diagnosis(database, result, "no cache")
        return result

    return fill


def listed(server, what):
    return server.client.get(f"/api/v1/{what}").json()[what]


def fill_in_a_job(page, name):
    page.goto("/submit")
    page.locator("[name=name]").fill(name)
    page.locator("[name=script]").fill(SCRIPT)
    page.get_by_text("More options").click()
    # No worker here has a GPU, so the job stays queued and no environment is built.
    page.get_by_label("Device").select_option("cuda")


def send_twice(page, path, button):
    """As a double click on a slow line does: the server gets both, and only the second answer is seen."""

    def repeat(route):
        if route.request.method == "POST":
            route.fetch(max_redirects=0)
        route.continue_()

    page.route(f"**{path}", repeat)
    button.click()


def test_run_acts_once_when_sent_twice_and_again_after_going_back(seeded_page, seeded_server):
    page, before = seeded_page, len(listed(seeded_server, "jobs"))
    fill_in_a_job(page, "twice")
    page.get_by_role("button", name="Run").dblclick(delay=30)
    # Not `wait_for_url`, which gives up when the second click calls off the first one's navigation.
    expect(page).to_have_url(f"/jobs/{before + 1}")
    assert len(listed(seeded_server, "jobs")) == before + 1
    page.go_back()
    expect(page.locator("[name=name]")).to_have_value("twice")
    page.get_by_role("button", name="Run").click()
    page.wait_for_url(f"**/jobs/{before + 2}")


def test_a_cell_that_was_not_run_is_queued_once_and_can_be_again_once_cancelled(seeded_page, seeded_server):
    page, before = seeded_page, len(listed(seeded_server, "jobs"))
    page.goto("/?q=net&device=cuda&backend=fx")
    cell = page.locator("#run button[name=cell]")
    send_twice(page, "/matrix/run", cell.first)
    for jobs in (before + 1, before + 2):
        expect(cell).to_have_count(1)
        found = listed(seeded_server, "jobs")
        assert len(found) == jobs
        seeded_server.client.post(f"/api/v1/jobs/{found[0]['id']}/cancel")
        expect(cell).to_have_count(2)
        if jobs == before + 1:
            cell.first.click()


def test_a_token_sent_twice_and_reloaded_is_one_token_whose_secret_is_seen(seeded_page, seeded_server):
    page = seeded_page
    page.goto("/tokens")
    page.locator("[name=name]").fill("laptop")
    send_twice(page, "/tokens", page.get_by_role("button", name="Create"))
    secret = page.locator("#secret").inner_text()
    page.reload()
    expect(page.locator("#secret")).to_have_text(secret)
    assert [token["name"] for token in listed(seeded_server, "tokens")].count("laptop") == 1
    assert seeded_server.client.get("/jobs", headers={"Authorization": f"Bearer {secret}"}).status_code == 200


def test_a_job_that_is_sent_after_the_session_has_ended_runs_on_signing_in(seeded_page, seeded_server):
    page, text = seeded_page, f"\n# 模型 \N{ROCKET}\n{SCRIPT}"
    fill_in_a_job(page, "kept")
    page.locator("[name=script]").fill(text)
    page.locator("[name=archive_file]").set_input_files(
        {"name": "more.zip", "mimeType": "application/zip", "buffer": pack({"helper.py": b"x = 1"})}
    )
    page.get_by_label("fx", exact=True).uncheck()
    expect(page.locator("#estimate")).to_contain_text("18 cells")
    page.context.clear_cookies()
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("alert")).to_contain_text("you are no longer signed in")
    assert_usable(page)
    page.get_by_label("Token").fill(ADMIN_TOKEN)
    page.get_by_role("button", name="Sign in and send it").click()
    page.wait_for_url("**/jobs/*")
    model_id = next(each["id"] for each in listed(seeded_server, "models") if each["name"] == "kept")
    model = seeded_server.client.get(f"/api/v1/models/{model_id}").json()
    assert (model["text"], model["files"]) == (text, ["helper.py", "kept.py"])


def test_the_later_of_two_editors_of_a_note_sees_both_texts(visit, seeded_server):
    first, second = (visit(seeded_server).sign_in() for _ in range(2))
    for page, text in ((first, "Fixed in 2.9"), (second, "Has a workaround")):
        page.goto(f"/causes/{listed(seeded_server, 'causes')[0]['key']}")
        page.get_by_text("Add a note").click()
        page.locator("[name=note]").fill(text)
    for page in (first, second):
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".note")).to_have_text("Fixed in 2.9")
    expect(second.get_by_role("alert")).to_contain_text("while you were editing it")
    expect(second.locator("[name=note]")).to_have_value("Has a workaround")
    second.get_by_role("button", name="Save").click()
    expect(second.locator(".note")).to_have_text("Has a workaround")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
def test_a_typo_keeps_the_form_and_run_stays_put_as_the_estimate_arrives(visit, seeded_server, viewport):
    page = visit(seeded_server, viewport=viewport).sign_in()
    page.goto("/submit")
    page.get_by_label("Architecture", exact=True).check()
    run = page.get_by_role("button", name="Run")
    top = "button => button.getBoundingClientRect().top + scrollY"
    before = run.evaluate(top)
    page.get_by_label("Architectures").fill("arch:qwen33")
    expect(page.locator("#estimate")).to_contain_text("To download first")
    assert run.evaluate(top) == before
    run.click()
    expect(page.get_by_role("alert")).to_have_text("Unknown architecture 'qwen33'. Did you mean 'qwen3'?")
    expect(page.get_by_label("Architectures")).to_have_value("arch:qwen33")


def test_revoke_and_remove_are_on_a_phones_screen_and_revoke_says_what_goes(visit, seeded_server):
    page = visit(seeded_server, viewport=PHONE).sign_in()
    for path, label in (("/environments", "Remove"), ("/tokens", "Revoke")):
        page.goto(path)
        box = page.get_by_role("button", name=label).first.bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] < PHONE["width"]
    assert "jobs are cancelled" in page.locator("[data-confirm]").first.get_attribute("data-confirm")


def test_a_workarounds_lines_are_copied(visit, seeded_server):
    page = visit(seeded_server, permissions=["clipboard-read", "clipboard-write"]).sign_in()
    page.goto(f"/results/{seeded_server.seeded}")
    page.get_by_role("button", name="Copy the lines of no cache").click()
    expect(page.locator("#announcer")).to_have_text("Copied.")
    assert "model.config.use_cache = False" in page.evaluate("navigator.clipboard.readText()")


def test_an_archive_over_the_limit_is_refused_before_the_form_is_left(seeded_page):
    fill_in_a_job(seeded_page, "large")
    archive = seeded_page.locator("[name=archive_file]")
    archive.set_input_files({"name": "more.zip", "mimeType": "application/zip", "buffer": bytes(25_000_001)})
    seeded_page.get_by_role("button", name="Run").click()
    assert archive.evaluate("input => input.validationMessage") == "This server takes up to 25 MB."
    expect(seeded_page.locator("[name=script]")).to_have_value(SCRIPT)
