"""The manual names everything that a user can meet, and points at nothing that is missing."""

import re

import pytest
import typer

from app.settings import Settings
from cli.main import build
from probe.contract import Backend, Scenario, Verdict
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def commands(group=None, words="canitrace"):
    for name, command in (group or typer.main.get_command(build())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{words} {name}")
        else:
            yield f"{words} {name}", command


def test_the_settings_page_has_exactly_the_settings_that_exist():
    source = "".join(
        path.read_text() for package in ("app", "cli", "workers") for path in (ROOT / package).rglob("*.py")
    )
    named = re.compile(r"CANITRACE_[A-Z][A-Z_]*")
    existing = {f"CANITRACE_{name.upper()}" for name in Settings.model_fields} | set(named.findall(source))
    assert set(named.findall(page("settings"))) == existing


def test_every_command_is_listed():
    assert [words for words, _ in commands() if f"`{words}" not in page("command-line")] == []


def test_every_flag_is_explained():
    flags = {flag for _, command in commands() for each in command.params for flag in each.opts if flag[:2] == "--"}
    assert flags - set(re.findall(r"--[a-z][a-z-]*", MANUAL)) == set()


@pytest.mark.parametrize(("words", "name"), [(Backend, "backends"), (Verdict, "verdicts"), (Scenario, "verdicts")])
def test_every_backend_verdict_and_scenario_is_explained(words, name):
    assert [word.value for word in words if f"`{word}`" not in page(name)] == []


def test_the_readme_lists_every_page():
    assert [path.name for path in PAGES[2:] if f"(docs/{path.name})" not in PAGES[0].read_text()] == []


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for path in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", path.read_text()):
            found = path.parent / target if target else path
            if not found.exists() or (anchor and anchor not in anchors(found)):
                broken.append(f"{path.name}: {target}#{anchor}")
    assert broken == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
