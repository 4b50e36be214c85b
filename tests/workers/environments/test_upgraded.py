"""An adopted interpreter in which torch is upgraded."""

import hashlib
import json
import shutil
import threading

import pytest
from sqlalchemy import select, update

from canitrace.app.errors import BadInputError
from canitrace.app.services import environments, matrix, queue
from canitrace.app.services.environments import adopted, interpreters
from canitrace.app.services.jobs import submission
from canitrace.app.services.matrix.shapes import MatrixQuery
from canitrace.app.services.results import recording
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.store.tables.environments import Environment
from canitrace.probe.contract import Device
from canitrace.workers.environments import Environments
from canitrace.workers.slots import SlotContext
from tests.support.index import make_interpreter, site_packages
from tests.support.store import answer_all, claim_next, job_request, script, setup_for, submit


@pytest.fixture
def install(tmp_path):
    def replace_all(**versions):
        shutil.rmtree(tmp_path / "venv", ignore_errors=True)
        return str(make_interpreter(tmp_path / "venv", **versions))

    return replace_all


def site_of(machine):
    return SlotContext(machine.settings, machine.database, machine.environments, None, None, 0, threading.Event())


def shown(database):
    with database.read() as session:
        found = matrix.matrix(session, MatrixQuery())
    return [column.torch for column in found.columns], sum(len(row.cells) for row in found.rows)


@pytest.mark.parametrize("now", [{"torch": "2.8.0"}, {"torch": "2.7.1", "numpy": "2.0"}])
def test_the_old_verdicts_do_not_show_under_what_is_installed_now(database, settings, install, now):
    python = install(torch="2.7.1")
    submit(database, settings, environments=[python])
    answer_all(database)
    environments.resolve(database, settings, install(**now))
    assert shown(database) == ([now["torch"]], 0)
    environments.resolve(database, settings, install(torch="2.7.1"))
    assert shown(database) == (["2.7.1"], 1)


def test_the_same_command_resumes_a_job_only_until_an_upgrade(database, settings, install):
    request = job_request(environments=[install(torch="2.7.1")])

    def resumed():
        plan = submission.plan(database, settings, LOCAL_ADMIN, request)
        with database.write() as session:
            return submission.resume(session, plan)

    job_id = submission.submit(database, settings, LOCAL_ADMIN, request)
    assert resumed() == job_id
    install(torch="2.8.0")
    assert resumed() is None


def test_a_worker_does_not_finish_a_job_on_another_torch_than_it_began_on(machine, database, settings, install):
    python = install(torch="2.7.1")
    submit(database, settings, environments=[python], models=[script("a")])
    answer_all(database)
    submit(database, settings, environments=[python], models=[script("a"), script("b")])
    first = claim_next(database)
    with database.write() as session:
        recording.reuse_for_batch(session, first, setup_for(session, first.lane))
    install(torch="2.8.0")
    with pytest.raises(BadInputError, match=r"had torch 2\.7\.1 when this job was queued, and now has torch 2\.8\.0"):
        site_of(machine).describe(claim_next(database).lane)
    assert shown(database) == (["2.8.0"], 0)


def test_in_a_cluster_a_job_that_has_not_begun_moves_on_with_its_column(machine, database, settings, install):
    server = settings.model_copy(update={"broker_url": "redis://unused"})
    seen = []
    for torch in ("2.7.1", "2.8.0", "2.8.0"):
        python = install(torch=torch)
        submit(database, server, environments=[python], fresh=True)
        with database.read() as session:
            (lane,) = queue.waiting_lanes(session, Device.CPU)
        site_of(machine).describe(lane)
        seen.append(lane.environment_id)
        assert shown(database) == ([torch], int(len(seen) == 3))
        answer_all(database)
    assert seen[0] != seen[1] == seen[2]
    with database.read() as session:
        assert session.scalars(select(Environment.id).where(adopted.is_superseded())).all() == seen[:1]


def test_one_that_was_stored_by_its_path_alone_keeps_its_results(database, settings, install):
    python = install(torch="2.7.1")
    submit(database, settings, environments=[python])
    answer_all(database)
    with database.write() as session:
        session.execute(update(Environment).values(digest=hashlib.sha256(json.dumps(python).encode()).hexdigest()))
    environments.resolve(database, settings, python)
    assert shown(database) == (["2.7.1"], 1)


def test_code_that_a_pth_file_puts_on_the_path_is_never_taken_for_unchanged(machine, install, tmp_path):
    wanted = machine.want(install(torch="2.8.0"))
    packages = site_packages(tmp_path / "venv")
    (packages / "vendored").mkdir()
    (packages / "ours.pth").write_text("vendored")
    fingerprints = set()
    for file, text in [("vendored/layers.py", "1"), ("vendored/layers.py", "22"), ("copied.py", "3")]:
        (packages / file).write_text(text)
        contents = machine.environments.describe(wanted)
        fingerprints.add(contents.fingerprint)
    assert (len(fingerprints), contents.editable) == (3, False)
    (tmp_path / "project").mkdir()
    (packages / "ours.pth").write_text(str(tmp_path / "project"))
    assert machine.environments.describe(wanted).editable


def test_a_command_takes_one_look_and_the_next_command_takes_its_own(machine, install, monkeypatch):
    monkeypatch.setattr(interpreters, "_MOMENT_SECONDS", 600)
    first = Environments(machine.settings, machine.database, "here", for_one_job=True)
    wanted = machine.want(install(torch="2.7.1", numpy="1.0"))
    install(torch="2.7.1", numpy="2.0")
    assert first.describe(wanted).packages["numpy"] == "1.0"

    second = Environments(machine.settings, machine.database, "here", for_one_job=True)
    assert second.describe(wanted).packages["numpy"] == "2.0"

    install(torch="2.7.1", numpy="3.0")
    monkeypatch.setattr(interpreters, "_MOMENT_SECONDS", 0)
    assert second.describe(wanted).packages["numpy"] == "3.0"
