"""The manual names everything that a user can meet, and points at nothing that is missing."""

import re
import shlex

import pytest
import typer
from fastapi import FastAPI

from canitrace.app.services.results import ResultView
from canitrace.app.settings import Settings
from canitrace.app.web import api
from canitrace.cli.main import build
from canitrace.probe.contract import Scenario, Verdict
from canitrace.probe.contract.backends import BACKENDS
from tests.support.processes import ROOT

DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *DOCS]
OUR_OWN_WORDS = r"\b(?:tracks?|lanes?|setups?|probes?|twins?)\b(?!\.py)"


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def source_of(*folders):
    """Links are not followed, so src/canitrace stands for its own files alone."""
    return "".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))


def rows(name, heading):
    """The cells of each row of the page's tables whose first column has this heading, which is a pattern."""
    tables = re.findall(rf"^\| (?:{heading}) \|.*\n\|-.*\n((?:\|.*\n)+)", page(name), re.MULTILINE)
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", row)[1:-1]] for row in "".join(tables).splitlines()]


def entries(name, heading):
    """What has a row of its own there. A mention elsewhere on the page does not count."""
    return {word for first, *_ in rows(name, heading) for word in re.findall(r"`([^`]+)`", first) or [first]}


def commands(group, words="canitrace"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{words} {name}")
        else:
            yield f"{words} {name}", {flag for each in command.params for flag in each.opts if flag[:2] == "--"}


FLAGS = dict(commands(typer.main.get_command(build())))


def command_of(line):
    return next((command for command in FLAGS if f"{line} ".startswith(f"{command} ")), line)


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def test_the_settings_page_has_exactly_the_settings_that_exist():
    existing = {f"CANITRACE_{name.upper()}" for name in Settings.model_fields}
    existing |= set(re.findall(r"CANITRACE_[A-Z][A-Z_]*|HF_TOKEN", source_of("app", "cli", "src/canitrace", "workers")))
    assert entries("settings", "Variable") == existing


def test_the_settings_page_gives_the_real_defaults():
    given = {name.strip("`"): default.strip("`").replace(",", "") for name, default, _ in rows("settings", "Variable")}
    simple = {
        f"CANITRACE_{name.upper()}": {"False": "off", "True": "on"}.get(str(field.default), str(field.default))
        for name, field in Settings.model_fields.items()
        if isinstance(field.default, int | float | str)
    }
    assert {name: given.get(name) for name in simple} == simple


def test_the_command_line_page_has_exactly_the_commands_that_exist():
    assert {command_of(entry) for entry in entries("command-line", "Command")} == set(FLAGS)


def test_the_command_line_page_has_exactly_the_flags_that_exist():
    assert flags_in(" ".join(entries("command-line", "Flag"))) == FLAGS["canitrace check"]
    assert flags_in(page("command-line")) == {"--help", "--version"}.union(*FLAGS.values())


def test_every_example_uses_a_command_and_flags_that_exist():
    text = "".join(path.read_text() for path in PAGES)
    blocks = "".join(re.findall(r"^ *```.*\n((?:.*\n)*?) *```$", text, re.MULTILINE))
    examples = re.findall(r"(?:^ *|\$ |\$\(|=\.\.\. |web |worker )(canitrace [^#>&)\n]*)", blocks, re.MULTILINE)
    lines = [" ".join(shlex.split(example)) for example in examples]
    assert len(lines) > 15
    assert [line for line in lines if command_of(line) not in FLAGS or flags_in(line) - FLAGS[command_of(line)]] == []


@pytest.mark.parametrize(
    ("words", "name", "heading"),
    [
        (BACKENDS, "backends", r"Backend(?= \| Runs)"),
        (Verdict, "verdicts", ".*bout the backend"),
        (Scenario, "verdicts", "Scenario"),
    ],
    ids=["backends", "verdicts", "scenarios"],
)
def test_each_backend_verdict_and_scenario_has_a_row(words, name, heading):
    assert entries(name, heading) == set(map(str, words))


def test_each_kind_of_caveat_has_a_row():
    source = source_of("probe/judge") + source_of("probe/backends") + source_of("probe/diagnosis")
    assert set(re.findall(r'(?:Caveat|task\.note)\(\s*"(\w+)"', source)) <= entries("verdicts", "Kind")


def test_each_workaround_has_a_row():
    # Read as text, as importing it would import torch.
    names = re.findall(r'Workaround\(\s*"([^"]+)"', source_of("probe/diagnosis/workarounds"))
    assert entries("diagnosis", "Name") == set(names)


def test_each_metric_has_a_row():
    assert entries("deployment", "Metric") == set(re.findall(r'MetricFamily\(\s*"(\w+)"', source_of("app")))


def test_the_rest_page_has_exactly_the_routes_that_exist():
    app = FastAPI()
    app.include_router(api.router)
    existing = {
        f"{method.upper()} {re.sub(r'{[a-z]+_id}', '{id}', path.removeprefix(api.router.prefix))}"
        for path, methods in app.openapi()["paths"].items()
        for method in methods
    }
    assert set(re.findall(r"`((?:GET|POST|PUT|DELETE) /[^`]*)`", page("rest"))) == existing


def test_the_rest_page_has_exactly_the_fields_of_a_result():
    assert entries("rest", "Field") == set(ResultView.model_fields)


def test_the_readme_lists_every_page():
    assert [path.name for path in DOCS if f"({path.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


def test_the_words_of_the_code_stay_on_the_pages_about_the_code():
    for_users = [PAGES[0], *(path for path in DOCS if path.stem not in ("design", "extending"))]
    assert {path.name: found for path in for_users if (found := re.findall(OUR_OWN_WORDS, path.read_text()))} == {}


def test_every_page_that_the_code_names_exists():
    others = ("Makefile", ".env.example", "docker-compose.yml")
    text = source_of("app", "benchmarks", "cli", "probe", "src/canitrace", "tools", "workers")
    named = set(re.findall(r"docs/[\w/-]+\.md", text + "".join((ROOT / name).read_text() for name in others)))
    assert "docs/settings.md" in named and [name for name in named if not (ROOT / name).exists()] == []


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for path in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]*)\)", path.read_text()):
            target, _, anchor = link.partition("#")
            found = path.parent / target if target else path
            if not found.exists() or (anchor and anchor not in anchors(found)):
                broken.append(f"{path.name}: {link}")
    assert broken == []


def test_every_file_and_benchmark_that_is_named_exists():
    text = "".join(path.read_text() for path in PAGES)
    named = set(
        re.findall(
            r"(?<![\w/.])(?:app|benchmarks|cli|docs|examples|probe|src/canitrace|tests|tools|workers)/[\w/.-]*[\w/]",
            text,
        )
    )
    named |= {f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.([a-z_]+)", text)}
    to_be_written = {"probe/backends/core_aten.py"}
    named |= {f"benchmarks/{name}.py" for name in entries("performance", "NAME") if name}
    assert [name for name in named - to_be_written if not (ROOT / name).exists()] == []


def anchors(path):
    prose = re.sub(r"^ *```.*?^ *```$", "", path.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
