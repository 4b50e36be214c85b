import dataclasses
import hashlib
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select, update

from canitrace.app.services import models, retention
from canitrace.app.services.jobs import submission
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.services.uploads.receiving import PART_BYTES
from canitrace.app.settings import Settings
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.models import Revision
from canitrace.app.store.tables.uploads import Upload, UploadPart, UploadSender
from canitrace.workers import large_files
from canitrace.workers.batch_runners import BatchRunners
from tests.support.projects import LARGE, request_for, write
from tests.support.store import SCRIPT, add_column, answer_all, claim_next, job_request, script, submit
from tests.support.web import Web

CONTENT = b"\0\xff" * (PART_BYTES // 2) + b"end"
DIGEST = hashlib.sha256(CONTENT).hexdigest()
RUNS_CODE = "compile[options={'cpp.cxx':('cc',)}]"
FILE = f"/api/v1/files/{DIGEST}"


@pytest.fixture
def web(settings, database):
    add_column(database, "ours", "2.8.0")
    return Web(settings.model_copy(update={"max_request_mb": 1, "max_file_mb": 5, "max_uploads_mb": 6}), database)


def post(client, **fields):
    return client.post(
        "/api/v1/jobs", json={"models": [script() | fields], "environments": ["ours"], "backends": ["fx"]}
    )


def stored(database):
    with database.read() as session:
        return [session.scalar(select(func.count()).select_from(table)) for table in (Upload, UploadPart)]


def gathered(database, settings, name="relu"):
    with database.read() as session:
        outside = models.draft_of(session, models.current_revision(session, models.find(session, name))).outside
    return large_files.gather(database, settings, outside, False, lambda: False)


def test_a_file_is_stored_once_and_its_hash_alone_gives_nobody_else_anything(web, database, settings):
    ada, bob, admin = web.client("submitter", "ada"), web.client("submitter", "bob"), web.client("admin")
    unknown = bob.get(FILE).json(), post(bob, large_files={"w.pt": DIGEST}).json()
    assert web.client("reader").put(FILE, content=CONTENT).status_code == 403
    assert ada.put(FILE, content=CONTENT).status_code == 204
    assert [(each["digest"], each["size"]) for each in ada.get("/api/v1/files").json()["files"]] == [
        (DIGEST, len(CONTENT))
    ]
    for other in (bob, admin):
        assert (other.get(FILE).json(), post(other, large_files={"w.pt": DIGEST}).json()) == unknown
        assert (other.put(FILE, content=b"guess").status_code, other.delete(FILE).status_code) == (422, 404)
    assert bob.put(FILE, content=CONTENT).status_code == 204
    assert (post(bob, large_files={"w.pt": DIGEST}).status_code, stored(database)) == (202, [1, 2])
    assert [Path(file.path).read_bytes() for file in gathered(database, settings).to_show] == [CONTENT]

    assert (ada.delete(FILE).status_code, stored(database)) == (204, [1, 2])
    assert (bob.delete(FILE).status_code, stored(database)) == (204, [0, 0])
    assert "no longer on the server" in gathered(database, settings).why_lacking(["w.pt"])
    assert list((settings.home / "files").iterdir()) == []


def test_another_tokens_options_that_can_run_code_never_run_beside_a_file(web, database, settings):
    ada, bob = web.client("submitter", "ada"), web.client("submitter", "bob")
    ada.put(FILE, content=CONTENT)
    post(ada, large_files={"w.pt": DIGEST})
    answer_all(database)
    model_id, withheld = ada.get("/api/v1/models").json()["models"][0]["id"], []
    for client, backend in ((ada, RUNS_CODE), (bob, "export"), (bob, RUNS_CODE)):
        accepted = client.post(f"/api/v1/models/{model_id}/run", json={"column_id": 1, "backends": [backend]})
        assert accepted.status_code == 202, accepted.text
        claim = claim_next(database)
        with database.read() as session:
            model = models.draft_of(session, session.get(Revision, claim.revision_id))
        withheld.append(BatchRunners(SimpleNamespace(settings=settings), claim, None)._could_leak(model, [backend]))
    assert withheld == [False, False, True]
    assert large_files.gather(database, Settings(), model.outside, True, lambda: False).to_show == ()


def test_what_is_damaged_or_over_a_limit_is_refused_and_leaves_nothing(web, database):
    ada = web.client("submitter")
    assert "What arrived has the SHA-256" in ada.put(FILE, content=CONTENT[:-1]).json()["detail"]
    assert "CANITRACE_MAX_FILE_MB" in ada.put(FILE, content=CONTENT * 2).json()["detail"]
    assert (ada.put(FILE, content=iter([CONTENT])).status_code, stored(database)) == (411, [0, 0])
    assert [ada.put(FILE, content=CONTENT).status_code for _ in range(2)] == [204, 204]
    other = f"/api/v1/files/{hashlib.sha256(CONTENT[1:]).hexdigest()}"
    assert "CANITRACE_MAX_UPLOADS_MB" in ada.put(other, content=CONTENT[1:]).json()["detail"]
    assert stored(database) == [1, 2]


def test_no_request_names_a_path_on_the_server(web):
    admin = web.client("admin")
    admin.put(FILE, content=CONTENT)
    for fields in (
        *({name: {"files": {"w.pt": sys.executable}}} for name in ("on_disk", "_on_disk", "outside")),
        {"large_files": {"w.pt": sys.executable}},
        {"large_files": {"../w.pt": DIGEST}},
        {"large_files": {"relu.py/w.pt": DIGEST}},
        {"large_files": {"w": DIGEST}, "unsent": ["w"]},
        {"large_files": {"w": DIGEST}, "project": {"script": "a.py", "folders": ["w/x"]}},
        {"unsent": [sys.executable]},
        {"project": {"script": "../a.py"}},
        {"project": {"script": "a.py", "import_paths": [sys.prefix]}},
        {"project": {"script": "a.py", "folders": [".."]}},
        {"same_archive": True},
    ):
        assert post(admin, **fields).status_code == 422, fields


def test_a_file_goes_with_its_model_or_once_it_is_old_and_of_an_earlier_revision(web, database):
    def pruned_when_old():
        with database.write() as session:
            session.execute(update(UploadSender).values(used_at=now() - timedelta(days=31)))
        return retention.prune(database, 30).files

    ada = web.client("submitter")
    ada.put(FILE, content=CONTENT)
    assert retention.prune(database, 0).files == 0
    post(ada, large_files={"w.pt": DIGEST})
    answer_all(database)
    assert pruned_when_old() == 0
    post(ada, large_files={"w.pt": DIGEST}, script=f"{SCRIPT}#")
    post(ada)
    assert pruned_when_old() == 0
    answer_all(database)
    assert (pruned_when_old(), stored(database)) == (1, [0, 0])

    ada.put(FILE, content=CONTENT)
    post(ada, large_files={"w.pt": DIGEST})
    model_id = ada.get("/api/v1/models").json()["models"][0]["id"]
    assert (ada.delete(f"/api/v1/models/{model_id}").status_code, stored(database)) == (204, [0, 0])


def test_a_stored_revision_is_not_reused_once_its_file_in_place_has_changed(web, database, settings, tmp_path):
    write(tmp_path, {"relu.py": SCRIPT, "w.pt": LARGE})
    request = request_for(tmp_path / "relu.py", includes=[tmp_path / "w.pt"])
    submit(database, settings, models=[request], environments=["ours"])
    assert (answer_all(database), stored(database)) == (1, [0, 0])
    runs = []
    for content in (None, b"8"):
        write(tmp_path, {"w.pt": content} if content else {})
        with database.read() as session:
            outline = models.outline_of(models.current_revision(session, models.find(session, "relu")))
        run_stored(database, settings, outline)
        runs.append(answer_all(database))
    assert runs == [0, 1]
    assert "has changed or gone" in gathered(database, settings).why_lacking(["w.pt"])


def run_stored(database, settings, outline):
    plan = submission.plan(database, settings, LOCAL_ADMIN, job_request(environments=["ours"]))
    with database.write() as session:
        submission.enqueue(
            session, settings, LOCAL_ADMIN, dataclasses.replace(plan, selection=submission.Selection([outline]))
        )


def test_a_command_whose_workers_are_elsewhere_stores_the_named_files(web, database, settings, tmp_path):
    write(tmp_path, {"relu.py": SCRIPT, "w.pt": LARGE})
    request = request_for(tmp_path / "relu.py", includes=[tmp_path / "w.pt"])
    submit(database, settings.model_copy(update={"broker_url": "redis://"}), models=[request], environments=["ours"])
    (tmp_path / "w.pt").unlink()
    assert [Path(file.path).read_bytes() for file in gathered(database, settings).to_show] == [LARGE]
