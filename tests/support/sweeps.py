"""Sweeps and bisects through the real services and queue, with verdicts from a table in place of a probe."""

from dataclasses import dataclass

import pytest
from sqlalchemy.orm import Session

from canitrace.app.rules.drift import Finding
from canitrace.app.services import bisect
from canitrace.app.services.bisect import BisectRequest, reports
from canitrace.app.services.scheduler import Scheduler
from canitrace.app.services.sweeps import changes, definitions, runs, views
from canitrace.app.services.sweeps.changes import ChangeFilter
from canitrace.app.services.sweeps.requests import SweepRequest
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.services.validation import parse
from canitrace.app.store.tables.environments import Environment
from canitrace.app.store.tables.models import Revision
from canitrace.probe.contract import Drift, Mismatch, Outcome, Verdict
from tests.support.store import add_column, answer_all, script, submit

_MOVED = Mismatch("output", "values", "1", "2 at [0] (1 of 3 differ)")
DRIFTED = Finding(drift=Drift(4, "example", _MOVED, "norm", "Norm", _MOVED))


@dataclass(frozen=True)
class Asked:
    model: str
    torch: str
    transformers: str
    backend: str
    cold: bool
    diagnose: bool


def sweep_fields(models=("relu",), environments=("ours",), job=(), **fields):
    models = [script(each) if isinstance(each, str) else each for each in models]
    job = {"models": models, "environments": list(environments), "backends": ["fx"], **dict(job)}
    return {"name": "watch", "cron": "0 3 * * *", "job": job, **fields}


class Lab:
    """`truth` maps (model, torch) to a verdict, an Outcome or a function of what was asked. The rest passes."""

    def __init__(self, database, settings):
        self.database, self.settings = database, settings
        self.scheduler = Scheduler(settings, database, wake=lambda _device, _batches: None)
        self.truth, self.setup, self.asked = {}, {}, []
        # Takes a model's name and the second side's environment. What it gives None for has the same numbers.
        self.numbers = lambda model, environment: None

    def point(self, name, torch, transformers="4.57.3"):
        add_column(self.database, name, torch, transformers)

    def submit(self, *models, actor=LOCAL_ADMIN, environments=("ours",), **fields):
        models = [script(each) if isinstance(each, str) else each for each in models]
        return submit(self.database, self.settings, actor, models=models, environments=list(environments), **fields)

    def make(self, actor=LOCAL_ADMIN, **fields):
        return definitions.create(self.database, self.settings, actor, parse(SweepRequest, **sweep_fields(**fields)))

    def apply(self, **fields):
        definitions.apply(self.database, self.settings, LOCAL_ADMIN, [parse(SweepRequest, **sweep_fields(**fields))])

    def work(self):
        answer_all(self.database, self._outcome, self._finding, **self.setup)

    def settle(self):
        """Until no run or bisect is under way."""
        for _ in range(50):
            self.scheduler.advance_runs()
            self.scheduler.advance_bisects()
            self.work()
            if not self.read(runs.ready_to_advance) and not self.read(bisect.ready_to_advance):
                return
        raise AssertionError("It does not come to an end.")

    def run(self, name="watch"):
        """What this run found, as (kind, model, earlier torch, later torch)."""
        self.asked.clear()
        run_id = self.write(runs.run_now, LOCAL_ADMIN, name).id
        self.settle()
        self.last_run = self.read(views.run_view, run_id)
        self.found = self.read(changes.recent, ChangeFilter(run=run_id), (), 1000)
        return sorted((each.kind, each.model, each.before.torch, each.after.torch) for each in self.found)

    def bisect(self, first, last, **fields):
        self.asked.clear()
        cell = {} if "result" in fields else {"model": script(), "backend": "fx"}
        request = parse(BisectRequest, **{"from": first, "to": last, **cell, **fields})
        bisect_id = bisect.start(self.database, self.settings, LOCAL_ADMIN, request)
        self.settle()
        return self.read(reports.view, bisect_id)

    def read(self, function, *arguments):
        with self.database.read() as session:
            return function(session, *arguments)

    def write(self, function, *arguments):
        with self.database.write() as session:
            return function(session, *arguments)

    def _finding(self, claim, check):
        session = Session.object_session(check)
        model = session.get_one(Revision, claim.revision_id).model.name
        return self.numbers(model, session.get_one(Environment, check.after_id)) or Finding(drift=Drift(calls=4))

    def _outcome(self, claim, cell):
        session, job = Session.object_session(cell), claim.lane.job
        environment = session.get_one(Environment, claim.lane.environment_id)
        model = session.get_one(Revision, claim.revision_id).model.name
        asked = Asked(model, environment.torch, environment.transformers, cell.backend, job.cold, job.diagnose)
        self.asked.append(asked)
        given = self.truth.get((model, environment.torch), "pass")
        given = given(asked) if callable(given) else given
        return given if isinstance(given, Outcome) else Outcome(Verdict(given), f"It came out as {given}.")


@pytest.fixture(name="lab")
def lab_fixture(database, settings):
    lab = Lab(database, settings)
    lab.point("ours", "2.7.1")
    return lab
