"""From the form to a downloaded file, and back through the form as a saved program."""

import re
import sys

from playwright.sync_api import expect

from tests.support.browser import assert_usable
from tests.support.scripts import script


def run_and_open_the_pass(page):
    for box in page.locator("[name=environments]").all():
        box.uncheck()
    page.get_by_label("Other environments").fill(sys.executable)
    expect(page.locator("#estimate")).to_contain_text("1 cell")
    page.get_by_role("button", name="Run", exact=True).click()
    open_the_pass(page)


def open_the_pass(page):
    expect(page.locator("#state")).to_have_text("done")
    page.locator("#cells").get_by_role("link", name="pass").click()


def test_a_result_gives_its_file_and_the_form_takes_it_back(page, tmp_path):
    page.goto("/submit")
    page.locator("[name=name]").fill("to be kept")
    page.locator("[name=script]").fill(script("model = nn.Linear(4, 2)"))
    for box in page.locator("[name=backends]").all():
        box.set_checked(box.get_attribute("value") == "jit_script")
    run_and_open_the_pass(page)
    page.get_by_role("button", name="Run again, and keep the file").click()
    open_the_pass(page)
    expect(page.locator("#file")).to_contain_text("RANDOM WEIGHTS")
    assert_usable(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="With its manifest and examples").click()
    assert re.fullmatch(r"to-be-kept-jit_script-torch-.*-RANDOM-WEIGHTS\.zip", download.value.suggested_filename)
    download.value.save_as(tmp_path / "kept.zip")

    page.goto("/submit")
    page.get_by_label("Saved file").check()
    page.locator("[name=program_file]").set_input_files(tmp_path / "kept.zip")
    expect(page.get_by_label("Backends with options")).to_be_hidden()
    assert_usable(page)
    run_and_open_the_pass(page)
    expect(page.get_by_role("heading", name="Loads, and gives the same values")).to_be_visible()
    page.locator(".crumbs").get_by_role("link", name="model.pt").click()
    expect(page.locator("main")).to_contain_text("It is held to the outputs in its manifest.")
