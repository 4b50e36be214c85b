"""The button that shrinks a finding, and the page that follows it."""

import sys

from playwright.sync_api import expect

from tests.support.browser import assert_usable
from tests.support.scripts import script


def test_the_page_shows_the_short_script_when_it_is_confirmed(page):
    page.goto("/submit")
    page.locator("[name=name]").fill("to be shrunk")
    page.locator("[name=script]").fill(script("def model(x):\n    x = x.cos()\n    return x if x.sum() > 0 else -x"))
    for box in page.locator("[name=backends]").all():
        box.set_checked(box.get_attribute("value") == "fx")
    for box in page.locator("[name=environments]").all():
        box.uncheck()
    page.get_by_label("Other environments").fill(sys.executable)
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("#state")).to_have_text("done")
    page.locator("#cells").get_by_role("link", name="fail").click()

    page.get_by_role("button", name="Shrink", exact=True).click()
    section = page.locator("#shrunk")
    expect(section).to_contain_text("has the finding in a brand-new process", timeout=180_000)
    expect(section).to_contain_text("torch.fx.symbolic_trace(model)")
    expect(section).not_to_contain_text("cos")
    assert_usable(page)
