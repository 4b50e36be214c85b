"""Fills a database through the real services, for tests that are not about running models."""

import json
import sys

from sqlalchemy import select

from canitrace.app.rules.drift import Finding
from canitrace.app.rules.speed import speed_of
from canitrace.app.services import queue, tokens
from canitrace.app.services.jobs import drift_checks, submission
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.results import recording
from canitrace.app.services.results.recording import Finished, SetupFacts
from canitrace.app.services.tokens import LOCAL_ADMIN, Actor
from canitrace.app.store import graphs
from canitrace.app.store.tables.environments import Environment, EnvironmentKind, Track
from canitrace.app.store.tables.jobs import Cell, Lane
from canitrace.app.store.tables.tokens import Role
from canitrace.probe.contract import Device, Drift, Outcome, Verdict

SCRIPT = "import torch\n\nmodel = torch.nn.ReLU()\n\n\ndef inputs():\n    return (torch.arange(-2.0, 3.0),), {}\n"


def script(name="relu", text=SCRIPT):
    return {"name": name, "script": text}


def notebook(*cells):
    """None stands for a cell of Markdown."""
    words = {"cell_type": "markdown", "metadata": {}, "source": "# A heading"}
    code = {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": []}
    listed = [words if cell is None else code | {"source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": listed, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


def person(database, name, role=Role.SUBMITTER):
    with database.write() as session:
        return Actor(tokens.create(session, LOCAL_ADMIN, name, role).id, name, role)


def job_request(**fields):
    return JobRequest(**{"models": [script()], "environments": [sys.executable], "backends": ["fx"], **fields})


def submit(database, settings, actor=LOCAL_ADMIN, **fields):
    return submission.submit(database, settings, actor, job_request(**fields))


def claim_next(database, worker="a worker", lease_seconds=60, device=Device.CPU):
    with database.write() as session:
        lanes = queue.waiting_lanes(session, device)
        return queue.claim(session, lanes[0], worker, lease_seconds) if lanes else None


def setup_for(session, lane, **changes):
    environment = session.get_one(Environment, lane.environment_id)
    packages = {"torch": environment.torch or "2.8.0", "transformers": environment.transformers or "4.57.3"}
    facts = {"python": "3.11", "platform": "linux", "packages": packages, "fingerprint": "", "device": lane.device}
    facts |= {"gpu": None, "driver": None, "compiler": "g++", "sandboxed": True, "probe": "probe", **changes}
    return recording.setup_id_for(session, SetupFacts(**facts))


def answer_all(
    database,
    outcome_for=lambda claim, cell: Outcome(Verdict.PASS, "Agrees."),
    finding_for=lambda claim, check: Finding(drift=Drift(calls=4)),
    **setup_changes,
):
    """Does what a worker does with every queued batch, with given outcomes. Returns how many cells were not reused."""
    count = 0
    while claim := claim_next(database):
        with database.write() as session:
            setup_id = setup_for(session, claim.lane, **setup_changes)
            recording.reuse_for_lane(session, claim.lane, setup_id)
            recording.reuse_for_batch(session, claim, setup_id)
            for cell in queue.pending_cells(session, claim):
                outcome = outcome_for(claim, cell)
                speed = speed_of(outcome.timed, False, "host") if outcome.timed and claim.lane.job.measure else None
                packed = [graphs.pack(graph) for graph in outcome.graphs]
                recording.record(session, claim, cell, setup_id, Finished(outcome, graphs=packed, speed=speed))
                count += 1
            for check in drift_checks.due(session, claim):
                before = Lane(environment_id=check.before_id, device=check.device)
                setups = setup_for(session, before, **setup_changes), setup_id
                drift_checks.record(session, claim, check.id, finding_for(claim, check), setups)
            queue.finish(session, claim)
    return count


def add_column(database, name, torch, transformers="4.57.3"):
    """A managed environment that is never built, or the track of that name moved to one."""
    with database.write() as session:
        digest = f"{torch} {transformers}"
        environment = session.scalar(select(Environment).filter_by(digest=digest)) or Environment(
            digest=digest, kind=EnvironmentKind.MANAGED, torch=torch, transformers=transformers
        )
        track = session.scalar(select(Track).filter_by(name=name)) or Track(name=name)
        track.environment = environment
        session.add(track)


def store_results(database, settings, model, table, scenario="default", **setup_changes):
    """`table` maps a column's name to each backend's Outcome or verdict. Returns result ids by (column, backend)."""
    ids = {}
    for column, outcomes in table.items():
        request = {"environments": [column], "backends": list(outcomes), "scenarios": [scenario], "fresh": True}
        job_id = submit(database, settings, models=[script(model) if isinstance(model, str) else model], **request)
        answer_all(database, lambda _, cell, given=outcomes: _as_outcome(given[cell.backend]), **setup_changes)
        with database.read() as session:
            cells = session.scalars(select(Cell).filter_by(job_id=job_id))
            ids |= {(column, cell.backend): cell.result_id for cell in cells}
    return ids


def _as_outcome(given):
    return given if isinstance(given, Outcome) else Outcome(Verdict(given), f"It came out as {given}.")
