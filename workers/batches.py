"""Runs one claimed batch: reuses what is stored, runs the rest, and records each result as it arrives."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from sqlalchemy.orm import Session

from canitrace.app.errors import CanitraceError, DatabaseUnavailableError
from canitrace.app.rules import documents, drift, outside
from canitrace.app.rules.artifacts import Description
from canitrace.app.rules.diagnosis.findings import Findings
from canitrace.app.rules.shrinking.findings import Shrunk
from canitrace.app.rules.text import one_line
from canitrace.app.services import diagnoses, queue, shrinks
from canitrace.app.services.environments import architectures
from canitrace.app.services.environments.commands import CancelledError
from canitrace.app.services.jobs import architecture_cells, drift_checks
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.queue import Claim
from canitrace.app.services.results import recording, references
from canitrace.app.services.results.recording import Finished
from canitrace.app.store import graphs
from canitrace.app.store.tables.jobs import Cell
from canitrace.probe.contract import Fault, ModelKind, Outcome, Reference, Scenario, Verdict
from canitrace.probe.contract.backends import LOAD
from canitrace.workers import loading, machine, measuring
from canitrace.workers.batch_runners import BatchRunners, tenant_of
from canitrace.workers.drifting import compare_numbers
from canitrace.workers.environments import NoSuitableBuildError, NotBuiltError
from canitrace.workers.follow_ups import follow_up
from canitrace.workers.interpreter import Contents, Interpreter, Wanted
from canitrace.workers.probing.batch import CellRun
from canitrace.workers.probing.process import ProbeStartError, StoppedError, list_architectures
from canitrace.workers.probing.runner import CellRunner
from canitrace.workers.slots import SlotContext, wanted_by

log = logging.getLogger(__name__)


class BatchRun:
    def __init__(self, context: SlotContext, claim: Claim, gpu: machine.Gpu | None) -> None:
        self.claim = claim
        self.runners = BatchRunners(context, claim, gpu)
        self._context = context
        self._lane = claim.lane
        self._reference: Reference | None = None

    def run(self, environment_failure: Exception | None) -> None:
        if self.claim.losses >= queue.MAX_LOSSES:
            self._give_up(f"This model lost its worker {self.claim.losses} times in a row, so it is not run again.")
        elif environment_failure is not None:
            lacks_build = isinstance(environment_failure, NoSuitableBuildError)
            self._give_up(str(environment_failure), Verdict.UNAVAILABLE if lacks_build else Verdict.ERROR)
        else:
            try:
                self._run()
            except (DatabaseUnavailableError, NotBuiltError, CancelledError) as error:
                raise StoppedError from error
            except (CanitraceError, ProbeStartError, OSError) as error:
                self._give_up(str(error))

    def _run(self) -> None:
        context = self._context
        if self.claim.revision_id is None:
            self._list_architectures()
            return
        contents = context.describe(self._lane)
        setup_id = context.setup_id(contents, self._lane, self.runners.gpu)
        if self._lane.before_id:
            self._compare_numbers(wanted_by(self._lane, self._lane.before_id), contents, setup_id)
        elif cells := context.transact(lambda session: self._reuse(session, setup_id)):
            self._run_cells(cells, contents, setup_id)
        # Only now, so that every result is stored whatever becomes of a diagnosis.
        follow_up(self.runners)
        context.transact(lambda session: queue.finish(session, self.claim))

    def _reuse(self, session: Session, setup_id: int) -> Sequence[Cell]:
        recording.reuse_for_lane(session, self._lane, setup_id)
        recording.reuse_for_batch(session, self.claim, setup_id)
        if self._lane.turn is not None:
            self._reference = references.for_batch(session, self.claim)
            recording.reuse_in_turn(session, self.claim, setup_id, self._reference)
        return queue.pending_cells(session, self.claim)

    def _run_cell(self, runner: CellRunner, model: Draft, cell: Cell) -> tuple[CellRun, Description | None]:
        is_load = model.source.saved and (cell.backend, cell.scenario) == (LOAD, Scenario.DEFAULT)
        if is_load and not model.source.has_reference:
            return loading.run(self._context, runner, self._reference, self.runners.stopped), None
        if self._lane.job.keep:
            return self.runners.keeping(runner, model).run(cell.backend, cell.scenario)
        return runner.run(cell.backend, cell.scenario), None

    def _run_cells(self, cells: Sequence[Cell], contents: Contents, setup_id: int) -> None:
        cold = self._context.settings.cold or self._lane.job.cold
        with self.runners.opened([cell.backend for cell in cells], cold) as (runner, model):
            for cell in cells:
                with self.runners.cores.taken():
                    run, artifact = self._run_cell(runner, model, cell)
                outcome = documents.as_told_of(model.source, run.outcome)
                outcome = outside.with_advice(outcome, model.outside, bool(model.source.import_paths))
                steady = run.steady and not contents.editable
                tight = (outcome.time_limit or math.inf) < self._context.settings.timeout_seconds
                packed = [graphs.pack(graph) for graph in outcome.graphs]
                files = outcome.files if outcome.reference else []
                finished = Finished(outcome, run.log, run.seconds, packed, steady, tight, files, artifact=artifact)
                if self._lane.job.measure:
                    finished = measuring.with_speed(finished, runner, self.runners.cores, model.source, cell)
                self._record(cell, setup_id, finished)
                fields = {"model": model.name, "torch": contents.packages.get("torch"), "backend": cell.backend}
                fields["verdict"] = outcome.verdict
                log.info("%(model)s, torch %(torch)s, %(backend)s: %(verdict)s", fields, extra=fields)
            if (
                model.source.kind not in (ModelKind.SCRIPT, ModelKind.SAVED)
                and self.runners.interpreter
                and not contents.editable
            ):
                self._report_architectures(self.runners.interpreter, contents)

    def _compare_numbers(self, before: Wanted, contents: Contents, setup_id: int) -> None:
        context = self._context
        earlier = context.describe_beside(before)
        setups = context.setup_id(earlier, self._lane, self.runners.gpu), setup_id

        @contextmanager
        def opening(wanted: Wanted) -> Iterator[CellRunner]:
            # The disk may have room for only one of the two.
            context.environments.build(wanted)
            with self.runners.opened([], context.settings.cold, wanted) as (runner, _), self.runners.cores.taken():
                yield runner

        sides = partial(opening, before), partial(opening, wanted_by(self._lane))
        for check in context.transact(lambda session: drift_checks.due(session, self.claim)):
            finding = compare_numbers(*sides, check.scenario, context.settings.home / "scratch")
            finding.steady = not (earlier.editable or contents.editable)
            record = partial(drift_checks.record, claim=self.claim, check_id=check.id, finding=finding, setups=setups)
            context.transact(record)

    def _report_architectures(self, interpreter: Interpreter, contents: Contents) -> None:
        """So that the web process can tell a mistyped name from one that is newer than its list."""
        context, which = self._context, (self._lane.environment_id, contents.fingerprint)
        with context.database.read() as session:
            is_due = architectures.needs_report(session, context.settings, *which)
        if is_due and (heads := architectures.ask(interpreter.python, context.environments.commands)) is not None:
            context.transact(lambda session: architectures.report(session, *which, heads))

    def _list_architectures(self) -> None:
        with self._context.environments.use(wanted_by(self._lane)) as interpreter:
            spec = self.runners.spec(interpreter, tenant_of(self._lane.job.submitter_id))
            names = list_architectures(spec, self.runners.stopped)
        settings = self._context.settings
        self._context.transact(lambda it: architecture_cells.add_architectures(it, settings, self.claim, names))

    def _give_up(self, reason: str, verdict: Verdict = Verdict.ERROR) -> None:
        context = self._context
        log.warning("Batch %s ends as %s: %s", self.claim.batch_id, verdict, reason)
        setup_id = context.setup_id_without_contents(self._lane, self.runners.gpu)
        finished = Finished(Outcome(verdict, one_line(reason, 1000), fault=Fault.MACHINE))
        undone = Findings(finished=False, notes=[f"It could not be diagnosed. {finished.outcome.summary}"])

        def record_all(session: Session) -> None:
            claim = self.claim if self.claim.revision_id else architecture_cells.stand_in_for_list(session, self.claim)
            for cell in queue.pending_cells(session, claim):
                recording.record(session, claim, cell, setup_id, finished)
            for result in diagnoses.due(session, claim):
                diagnoses.record(session, claim, result.id, undone, [])
            for check in drift_checks.due(session, claim):
                drift_checks.record(session, claim, check.id, drift.not_run(reason))
            if shrinks.due(session, claim):
                shrinks.record(session, claim, Shrunk(notes=[finished.outcome.summary]), ended=True)
            queue.finish(session, claim)

        context.transact(record_all)

    def _record(self, cell: Cell, setup_id: int, finished: Finished) -> None:
        self._context.transact(lambda session: recording.record(session, self.claim, cell, setup_id, finished))
