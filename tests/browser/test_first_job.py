"""From the sign-in form to a result, with a real worker and a real torch."""

import re
import sys

from playwright.sync_api import expect

from tests.support.browser import assert_usable
from tests.support.processes import ADMIN_TOKEN


def choose_backends(page, *wanted):
    for box in page.locator("[name=backends]").all():
        box.set_checked(box.get_attribute("value") in wanted)


def test_a_newcomer_signs_in_submits_an_example_watches_it_finish_and_reads_the_result(visit, server):
    page = visit(server).page
    page.goto("/submit")
    page.get_by_label("Token").fill("not the token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Token").fill(ADMIN_TOKEN)
    page.keyboard.press("Enter")

    page.get_by_role("link", name="tensor_hasattr_custom").click()
    expect(page.locator("[name=script]")).to_have_value(re.compile("marker"))
    page.locator("[name=name]").fill("my first model")
    for box in page.locator("[name=environments]").all():
        box.uncheck()
    page.get_by_label("Other environments").fill(sys.executable)
    choose_backends(page, "dynamo", "export")
    expect(page.locator("#estimate")).to_contain_text("2 cells")
    expect(page.locator("#estimate")).to_contain_text("Nothing needs to be downloaded")
    page.get_by_role("button", name="Run", exact=True).click()

    expect(page).to_have_url(re.compile(r"/jobs/\d+$"))
    page.evaluate("window.notReloaded = true")
    expect(page.locator("#state")).to_have_text("done")
    assert page.evaluate("window.notReloaded")
    page.locator("#cells").get_by_role("link", name="wrong").click()

    expect(page.get_by_role("heading", name="Silently wrong")).to_be_visible()
    eager, captured = page.locator(".values dd").all_inner_texts()
    assert eager != captured
    expect(page.get_by_role("group", name="The graph's operators")).to_contain_text("aten")
    assert_usable(page)

    page.get_by_role("button", name="Run again").click()
    expect(page.locator("#state")).to_have_text("done")
    page.locator("#cells").get_by_role("link", name="wrong").click()
    expect(page.locator("aside").get_by_role("row", name=re.compile("(ago|now).*wrong"))).to_have_count(2)

    page.goto("/?q=my+first")
    page.get_by_role("link", name="export: wrong").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("where eager has")
