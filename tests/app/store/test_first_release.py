"""What users stored with release 5014517 opens whole.

That release wrote first_release/ from real runs on torch 2.7.1 and 2.8.0: a database, what its REST answered from that
database, and a baseline. Only paths and secrets were replaced. The files never change.
"""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from canitrace.app.resources import resource_folder
from canitrace.app.rules import baselines
from canitrace.app.store.database import open_database
from tests.support.processes import ADMIN_TOKEN
from tests.support.sweeps import Lab
from tests.support.web import Web

FOLDER = Path(__file__).with_name("first_release")
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
CHANGED_ON_PURPOSE = (
    # An architecture's row belongs to nobody.
    "/models/5 owner:",
    # Models that ran on neither side are no longer passed over.
    *(f"/compare?before=older&after=ours {field}:" for field in ("answer", "counts not_comparable", "to_run missing")),
)


@pytest.fixture
def database(settings, store_url):
    settings.home.mkdir()
    with closing(sqlite3.connect(settings.home / "canitrace.db")) as connection:
        connection.executescript((FOLDER / "database.sql").read_text())
    if store_url:
        copy_to_postgres(settings.home / "canitrace.db", store_url)
    with closing(open_database(settings)) as database:
        yield database


def copy_to_postgres(path, url):
    source, tables = sa.create_engine(f"sqlite:///{path}"), sa.MetaData()
    target = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg"))
    tables.reflect(source)
    with source.connect() as reading, target.begin() as writing:
        # A test's database comes with every migration applied.
        writing.execute(sa.text("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
        config = Config(attributes={"connection": writing})
        config.set_main_option("script_location", str(resource_folder("migrations")))
        command.upgrade(config, "0001")
        writing.execute(sa.text("SET LOCAL TIME ZONE 'UTC'"))
        for table in tables.sorted_tables:
            rows = reading.execute(table.select()).mappings().all()
            if rows and table.name != "alembic_version":
                writing.execute(sa.Table(table.name, sa.MetaData(), autoload_with=writing).insert(), rows)
                if "id" in table.c:
                    counter = sa.func.pg_get_serial_sequence(table.name, "id")
                    writing.execute(sa.select(sa.func.setval(counter, sa.func.max(table.c.id))))
    source.dispose()
    target.dispose()


@pytest.fixture
def client(settings, database):
    client = Web(settings, database).client()
    client.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
    return client


def differences(old, new, where):
    """Later releases may add fields, and built-in suites or members of them."""
    if where == "/suites suites":
        old, new = ([suite for suite in suites if not suite["built_in"]] for suites in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in old for line in differences(old[key], new.get(key, "gone"), f"{where} {key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [line for index, each in enumerate(old) for line in differences(each, new[index], f"{where} {index}")]
    return [] if old == new else [f"{where}: {str(old)[:200]} became {str(new)[:200]}"]


def test_rest_gives_every_field_as_it_did(client):
    found = [
        line for path, old in ANSWERS.items() for line in differences(old, client.get(f"/api/v1{path}").json(), path)
    ]
    assert [line for line in found if not line.startswith(CHANGED_ON_PURPOSE)] == [], "\n".join(found)


def test_every_page_opens(client):
    pages = [path for path in ANSWERS if path.count("/") <= 2 and path not in ("/matrix", "/models", "/suites")]
    assert {path: status for path in ["/", *pages] if (status := client.get(path).status_code) != 200} == {}


def test_tokens_work_or_stay_revoked(client):
    def status(name):
        return client.get("/api/v1/jobs", headers={"Authorization": f"Bearer the-token-of-{name}"}).status_code

    assert [status(name) for name in ("team", "dashboard", "retired")] == [200, 200, 401]


def test_a_sweep_goes_on_from_its_old_answers(client, database, settings):
    lab = Lab(database, settings)
    lab.point("ours", "2.9.0")
    lab.truth = {("duck", "2.7.1"): "wrong", ("relu", "2.9.0"): "wrong"}
    assert [each for each in lab.run() if each[1] == "relu"] == [("regressed", "relu", "2.8.0", "2.9.0")]
    assert not lab.last_run.first_run
    assert "no change recorded" in client.get("/sweeps/1").text


def test_old_results_still_give_a_repro(client, tmp_path):
    results = [answer for path, answer in ANSWERS.items() if path.startswith("/results/") and "verdict" in answer]
    for result in results:
        compile(client.get(f"/api/v1/results/{result['id']}/repro").raise_for_status().text, "repro.py", "exec")
    failed = next(each for each in results if (each["model"], each["backend"]) == ("gated", "fx"))
    (tmp_path / "repro.py").write_text(client.get(f"/api/v1/results/{failed['id']}/repro").text)
    ran = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, failed["error"]["message"] in ran.stderr) == (1, True)


def test_the_baseline_opens_and_is_written_back_as_it_was():
    content = (FOLDER / "baseline.json").read_bytes()
    entries = baselines.parse(content, "baseline.json")
    assert baselines.write(baselines.updated(entries, entries)) == content.decode()
    assert [each.kind for each in baselines.standings(entries, entries)] == [None] * 6
