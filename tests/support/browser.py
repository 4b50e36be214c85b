"""A real Chromium that notes every console error and every request to another host."""

import json
import re
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import ADMIN_TOKEN
from tools.fetch_test_programs import require

DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 390, "height": 844}
# Only keeps a broken test from hanging.
PATIENCE_MS = 120_000
# Colours fade when the scheme changes, and axe would judge one that is halfway.
_UNTIL_COLOURS_SETTLE = """async () => {
  do await new Promise(requestAnimationFrame);
  while (document.getAnimations().some((each) => each instanceof CSSTransition));
}"""


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # Every name but the loopback address fails to resolve, so not even a faulty page reaches out.
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=arguments)
        try:
            yield browser
        finally:
            browser.close()


class Visit:
    """One person's browser at a server. `problems` collects what no page may do."""

    def __init__(self, browser, url, **options):
        self.url, self.problems = url, []
        self.context = browser.new_context(base_url=url, **{"viewport": DESKTOP, **options})
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.on("console", self._on_console)
        self.context.on("weberror", lambda error: self.problems.append(f"uncaught: {error.error}"))
        self.context.on("request", self._on_request)
        self._pages_asked_for = set()
        self.page = self.context.new_page()
        self.page.on("dialog", self._on_dialog)

    def sign_in(self, token=ADMIN_TOKEN):
        assert self.context.request.get("/sign-in", params={"token": token}, max_redirects=0).status == 303
        return self.page

    def _on_request(self, request):
        if request.is_navigation_request():
            self._pages_asked_for.add(request.url)
        if not request.url.startswith((f"{self.url}/", f"blob:{self.url}/", "data:")):
            self.problems.append(f"request to another host: {request.url}")

    def _on_console(self, message):
        # Chromium also logs a page that is a refusal, such as the sign-in form.
        refusal = re.search(r"status of 4\d\d", message.text) and message.location["url"] in self._pages_asked_for
        if message.type == "error" and not refusal:
            self.problems.append(f"console: {message.text} ({message.location['url']})")

    def _on_dialog(self, dialog):
        """Says yes to a question. No page of ours calls `alert`, so that is someone's text being run."""
        if dialog.type == "alert":
            self.problems.append(f"alert: {dialog.message}")
        dialog.accept()


def serious_axe_findings(page):
    page.evaluate(_UNTIL_COLOURS_SETTLE)
    violations = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    return [
        f"{each['id']}: {json.dumps([[node['html'][:200], node['failureSummary']] for node in each['nodes'][:3]])}"
        for each in violations
        if each["impact"] in ("serious", "critical")
    ]


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def assert_usable(page):
    """In light on a desktop and in dark at 390 px: axe finds nothing serious, and the page fits the width."""
    for scheme, viewport in (("dark", PHONE), ("light", DESKTOP)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(viewport)
        findings = serious_axe_findings(page)
        assert not findings, f"{page.url} in {scheme}: {findings}"
        assert not scrolls_sideways(page), f"{page.url} at {viewport['width']} px"
