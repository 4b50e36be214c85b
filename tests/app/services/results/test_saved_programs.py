"""Who may have a result's file, how long it stays, and what a saved program is held to."""

import base64
import hashlib
from datetime import timedelta

import pytest
from sqlalchemy import func, select, update

from canitrace.app.errors import TooLargeError, UnavailableError
from canitrace.app.rules import archives
from canitrace.app.rules.artifacts import Description
from canitrace.app.services import compare, queue
from canitrace.app.services.bisect.steps import verdicts_of
from canitrace.app.services.compare.side_by_side import FollowUp, Scope
from canitrace.app.services.results import artifacts, recording, references
from canitrace.app.services.results.recording import Finished
from canitrace.app.services.retention import model_removal
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.services.uploads import kept
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.jobs import Cell
from canitrace.app.store.tables.results import Result
from canitrace.app.store.tables.sweeps import BisectStep
from canitrace.app.store.tables.uploads import UploadPart, UploadSender
from canitrace.probe.contract import Device, Fault, LeftFile, Outcome, Reference, Verdict
from canitrace.probe.contract.saved import REFERENCE
from tests.support.store import add_column, claim_next, script, setup_for, submit
from tests.support.web import Web

PROGRAM = {"program": "net.pt2", "archive": base64.b64encode(archives.pack({"net.pt2": b"PK"})).decode()}


@pytest.fixture
def store(database, settings, tmp_path):
    for version in ("2.8.0", "2.9.0", "2.10.0"):
        add_column(database, version, version)

    def store(name, content, limits=settings):
        file = LeftFile(name, len(content), hashlib.sha256(content).hexdigest())
        (tmp_path / "left").write_bytes(content)
        kept.store(database, limits, file, tmp_path / "left", lambda: None)
        return file

    return store


def work(database, finished_for):
    """Takes a worker's steps for every batch. Gives the torch of each cell that was not reused."""
    ran = []
    while claim := claim_next(database):
        with database.write() as session:
            setup_id = setup_for(session, claim.lane)
            recording.reuse_for_lane(session, claim.lane, setup_id)
            recording.reuse_for_batch(session, claim, setup_id)
            reference = references.for_batch(session, claim)
            recording.reuse_in_turn(session, claim, setup_id, reference)
            cells = queue.pending_cells(session, claim)
        for cell in cells:
            finished = finished_for(reference, claim.lane.turn)
            with database.write() as session:
                recording.record(session, claim, cell, setup_id, finished)
                ran.append(session.scalars(select(Result).order_by(Result.id.desc())).first().setup.torch)
        with database.write() as session:
            queue.finish(session, claim)
    return ran


def loading(store, verdict=Verdict.PASS):
    def finished_for(reference, turn):
        if reference:
            return Finished(Outcome(verdict, "It was held to another.", reference=reference))
        file = store(REFERENCE, str(turn).encode())
        own = Outcome(Verdict.UNVERIFIED, "It is the reference.", fault=Fault.MODEL, reference=Reference(file.sha256))
        return Finished(own, files=[file])

    return finished_for


def saving(store, content=b"the program"):
    def finished_for(*_):
        made = Description(files=[store("model.pt2", content)], verdict=Verdict.PASS)
        return Finished(Outcome(Verdict.PASS, "Agrees."), artifact=made)

    return finished_for


def compared(database, before, after):
    with database.read() as session:
        return compare.compare(session, Scope(before=before, after=after), compare.EVERYTHING, None)


def test_the_oldest_goes_first_and_a_result_is_reused_only_under_the_same_reference(database, settings, store):
    def run(*environments):
        submit(database, settings, models=[PROGRAM], environments=environments, backends=None)
        with database.read() as session:
            assert len(queue.waiting_lanes(session, Device.CPU)) == 1
        return work(database, loading(store))

    assert run("2.10.0", "2.8.0") == ["2.8.0", "2.10.0"]
    assert run("2.8.0", "2.10.0") == []
    assert compared(database, "2.8.0", "2.10.0").all_clear == "yes"
    assert run("2.9.0", "2.10.0") == ["2.9.0", "2.10.0"]
    # Each agrees with a reference of its own, which says nothing of the two.
    found = compared(database, "2.8.0", "2.10.0")
    assert (found.all_clear, found.to_run[FollowUp.MISSING]) == ("not_known", 1)
    assert run("2.10.0") == ["2.10.0"]
    assert compared(database, "2.9.0", "2.10.0").all_clear == "not_known"


@pytest.mark.parametrize(
    ("verdict", "forwards", "back"),
    [("pass", "yes", "yes"), ("wrong", "no", "no"), ("unavailable", "no", "not_known"), ("fail", "no", "not_known")],
)
def test_a_reference_is_right_only_beside_a_side_that_was_held_to_it(
    database, settings, store, verdict, forwards, back
):
    submit(database, settings, models=[PROGRAM], environments=["2.8.0", "2.9.0"], backends=None)
    work(database, loading(store, Verdict(verdict)))
    answers = [compared(database, *pair).all_clear for pair in (("2.8.0", "2.9.0"), ("2.9.0", "2.8.0"))]
    assert answers == [forwards, back]
    with database.read() as session:
        steps = [(BisectStep(release=each.setup.torch, other=""), each) for each in session.scalars(select(Result))]
        assert sorted(verdicts_of(steps).values()) == sorted(["pass", verdict])


def test_weights_that_readers_are_not_shown_are_for_the_token_that_had_the_file_made(database, settings, store):
    web, digest = Web(settings, database), hashlib.sha256(b"weights").hexdigest()
    ada, bob = web.client("submitter", "ada"), web.client("submitter", "bob")
    ada.put(f"/api/v1/files/{digest}", content=b"weights")
    private = script("private") | {"large_files": {"w.pt": digest}}
    job = {"environments": ["2.8.0"], "backends": ["export"], "keep": True}
    ada.post("/api/v1/jobs", json=job | {"models": [private, script("open")]})
    work(database, saving(store))
    with database.read() as session:
        ids = {each.revision.model.name: each.id for each in session.scalars(select(Result))}
    for client, name, status in [(ada, "private", 200), (bob, "private", 403), (bob, "open", 200)]:
        assert client.get(f"/api/v1/results/{ids[name]}/artifact").status_code == status
    assert web.client("admin").get(f"/api/v1/results/{ids['private']}/artifact").content == b"the program"
    assert "/artifact" not in bob.get(f"/results/{ids['private']}").text
    # A kept file is nobody's upload.
    assert bob.get(f"/api/v1/files/{hashlib.sha256(b'the program').hexdigest()}").status_code == 404


def test_a_file_goes_with_its_last_model_and_damage_is_never_served_in_full(database, settings, store):
    submit(
        database, settings, models=[script("a"), script("b")], environments=["2.8.0"], backends=["export"], keep=True
    )
    work(database, saving(store))
    with database.write() as session:
        model_removal.remove(session, LOCAL_ADMIN, "a")
        file = artifacts.to_fetch(session, LOCAL_ADMIN, session.scalars(select(Result)).one()).files[0]
    assert b"".join(artifacts.parts(database, file)) == b"the program"
    with database.write() as session:
        session.execute(update(UploadPart).values(content=b"THE PROGRAM"))
    got = []
    with pytest.raises(UnavailableError, match="damaged"):
        got.extend(artifacts.parts(database, file))
    assert b"".join(got) == b""
    with database.write() as session:
        model_removal.remove(session, LOCAL_ADMIN, "b")
        assert session.scalar(select(func.count()).select_from(UploadPart)) == 0


def test_the_least_used_files_make_room_but_none_of_the_last_hour(database, settings, store):
    job = {"environments": ["2.8.0"], "backends": ["export"], "keep": True}
    submit(database, settings, **job)
    work(database, saving(store, b"1" * 600))
    tight = settings.model_copy(update={"max_kept_mb": 0.001})
    with pytest.raises(TooLargeError, match="CANITRACE_MAX_KEPT_MB"):
        store("model.pt2", b"2" * 600, tight)
    with pytest.raises(TooLargeError, match="CANITRACE_MAX_FILE_MB"):
        store("model.pt2", b"2" * 600, settings.model_copy(update={"max_file_mb": 0.0001}))
    job_id = submit(database, settings, **job)
    assert work(database, saving(store)) == []
    with database.write() as session:
        assert session.scalar(select(Cell.reused).filter_by(job_id=job_id))
        session.execute(update(UploadSender).values(used_at=now() - timedelta(hours=2)))
    store("model.pt2", b"2" * 600, tight)
    submit(database, settings, **job)
    assert work(database, saving(store)) == ["2.8.0"]
