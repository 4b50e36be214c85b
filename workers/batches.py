"""Runs one claimed batch: reuses what is stored, runs the rest, and records each result as it arrives."""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager
from functools import partial

from sqlalchemy.orm import Session

from canitrace.app.errors import CanitraceError, DatabaseUnavailableError
from canitrace.app.rules import documents, drift, outside
from canitrace.app.rules.artifacts import Description
from canitrace.app.rules.diagnosis.findings import Findings
from canitrace.app.rules.diagnosis.operators import has_a_wrong_number
from canitrace.app.rules.shrinking.findings import Shrunk
from canitrace.app.rules.text import one_line
from canitrace.app.services import diagnoses, models, queue, shrinks
from canitrace.app.services.diagnoses import repros
from canitrace.app.services.environments import architectures
from canitrace.app.services.environments.commands import CancelledError
from canitrace.app.services.jobs import architecture_cells, drift_checks
from canitrace.app.services.models import hub
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.queue import Claim
from canitrace.app.services.results import artifacts, recording, references
from canitrace.app.services.results.recording import Finished
from canitrace.app.store import graphs
from canitrace.app.store.tables.jobs import Cell
from canitrace.app.store.tables.models import Revision
from canitrace.app.store.tables.results import Result
from canitrace.probe.contract import Fault, ModelKind, Outcome, Reference, Scenario, Verdict
from canitrace.probe.contract.backends import LOAD, runnable
from canitrace.workers import large_files, loading, machine, measuring
from canitrace.workers.diagnosing import Patient, diagnose
from canitrace.workers.drifting import compare_numbers
from canitrace.workers.environments import NoSuitableBuildError, NotBuiltError
from canitrace.workers.interpreter import Contents, Interpreter, Wanted
from canitrace.workers.keeping import Keeping
from canitrace.workers.kernels.cache import KernelCache
from canitrace.workers.probing.batch import BatchPlan, CellRun
from canitrace.workers.probing.launching import ProbeSpec
from canitrace.workers.probing.limits import Limits
from canitrace.workers.probing.process import ProbeStartError, StoppedError, list_architectures
from canitrace.workers.probing.runner import CellRunner
from canitrace.workers.slots import SlotContext, wanted_by

log = logging.getLogger(__name__)


def tenant_of(submitter_id: int | None) -> str:
    return "local" if submitter_id is None else f"token-{submitter_id}"


class BatchRun:
    def __init__(self, context: SlotContext, claim: Claim, gpu: machine.Gpu | None) -> None:
        self.claim = claim
        self.called_off = threading.Event()
        self.interpreter: Interpreter | None = None
        self._context = context
        self._gpu = gpu
        self._lane = claim.lane
        self._reference: Reference | None = None
        self._cores = measuring.Cores(context.settings.home, self._stopped)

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
        setup_id = context.setup_id(contents, self._lane, self._gpu)
        if self._lane.before_id:
            self._compare_numbers(wanted_by(self._lane, self._lane.before_id), contents, setup_id)
        elif cells := context.transact(lambda session: self._reuse(session, setup_id)):
            self._run_cells(cells, contents, setup_id)
        # Only now, so that every result is stored whatever becomes of a diagnosis.
        if self._lane.job.diagnose and (
            findings := context.transact(lambda session: diagnoses.due(session, self.claim))
        ):
            self._diagnose(findings)
        if self._lane.job.diagnose and self._lane.job.keep:
            self._keep_with_workarounds()
        self._shrink()
        context.transact(lambda session: queue.finish(session, self.claim))

    def _reuse(self, session: Session, setup_id: int) -> Sequence[Cell]:
        recording.reuse_for_lane(session, self._lane, setup_id)
        recording.reuse_for_batch(session, self.claim, setup_id)
        if self._lane.turn is not None:
            self._reference = references.for_batch(session, self.claim)
            recording.reuse_in_turn(session, self.claim, setup_id, self._reference)
        return queue.pending_cells(session, self.claim)

    @property
    def _limits(self) -> Limits:
        return Limits(self._lane.job.timeout_seconds, self._context.memory_limit_bytes)

    @contextmanager
    def _runner(
        self, backends: Sequence[str], cold: bool, wanted: Wanted | None = None
    ) -> Iterator[tuple[CellRunner, Draft]]:
        context = self._context
        with context.database.read() as session:
            revision = session.get(Revision, self.claim.revision_id)
            if revision is None:
                raise queue.LeaseLostError
            model = models.draft_of(session, revision)
        # A submitter's code keeps to that submitter's sandbox and hub files, in anyone's job.
        tenant = tenant_of(self._lane.job.submitter_id if model.is_trusted else model.sender_id)
        self._fetch_repositories(model, tenant)
        repositories = [hub.Pinned.parse(text) for text in model.repositories]
        backends = list(dict.fromkeys(backends))
        withheld = self._could_leak(model, backends)
        files = large_files.gather(context.database, context.settings, model.outside, withheld, self._stopped)
        kernels = KernelCache.of(context.settings, context.turns) if context.settings.kernel_cache else None
        device = self._lane.device
        plan = BatchPlan(model.source, model.files, backends, device, self._limits, repositories, files, kernels)
        with (
            context.environments.use(wanted or wanted_by(self._lane)) as interpreter,
            closing(CellRunner(context.pool, self._spec(interpreter, tenant), plan, cold, self._stopped)) as runner,
        ):
            self.interpreter = interpreter
            yield runner, model

    def _could_leak(self, model: Draft, backends: Sequence[str]) -> bool:
        """Whether someone else's code would run beside the model's large files, which no reader is shown."""
        return self._is_others(model) and any(row and row.runs_any_code for row in map(runnable, backends))

    def _is_others(self, model: Draft) -> bool:
        job = self._lane.job
        return not job.by_admin and job.submitter_id != model.sender_id

    def _keeping(self, runner: CellRunner, model: Draft) -> Keeping:
        withheld = self._is_others(model) and bool(model.outside.in_place or model.outside.uploaded)
        return Keeping(self._context, runner, withheld, self._stopped)

    def _run_cell(self, runner: CellRunner, model: Draft, cell: Cell) -> tuple[CellRun, Description | None]:
        is_load = model.source.saved and (cell.backend, cell.scenario) == (LOAD, Scenario.DEFAULT)
        if is_load and not model.source.has_reference:
            return loading.run(self._context, runner, self._reference, self._stopped), None
        if self._lane.job.keep:
            return self._keeping(runner, model).run(cell.backend, cell.scenario)
        return runner.run(cell.backend, cell.scenario), None

    def _run_cells(self, cells: Sequence[Cell], contents: Contents, setup_id: int) -> None:
        cold = self._context.settings.cold or self._lane.job.cold
        with self._runner([cell.backend for cell in cells], cold) as (runner, model):
            for cell in cells:
                with self._cores.taken():
                    run, artifact = self._run_cell(runner, model, cell)
                outcome = documents.as_told_of(model.source, run.outcome)
                outcome = outside.with_advice(outcome, model.outside, bool(model.source.import_paths))
                steady = run.steady and not contents.editable
                tight = (outcome.time_limit or math.inf) < self._context.settings.timeout_seconds
                packed = [graphs.pack(graph) for graph in outcome.graphs]
                files = outcome.files if outcome.reference else []
                finished = Finished(outcome, run.log, run.seconds, packed, steady, tight, files, artifact=artifact)
                if self._lane.job.measure:
                    finished = measuring.with_speed(finished, runner, self._cores, model.source, cell)
                self._record(cell, setup_id, finished)
                fields = {"model": model.name, "torch": contents.packages.get("torch"), "backend": cell.backend}
                fields["verdict"] = outcome.verdict
                log.info("%(model)s, torch %(torch)s, %(backend)s: %(verdict)s", fields, extra=fields)
            if (
                model.source.kind not in (ModelKind.SCRIPT, ModelKind.SAVED)
                and self.interpreter
                and not contents.editable
            ):
                self._report_architectures(self.interpreter, contents)

    def _compare_numbers(self, before: Wanted, contents: Contents, setup_id: int) -> None:
        context = self._context
        earlier = context.describe_beside(before)
        setups = context.setup_id(earlier, self._lane, self._gpu), setup_id

        @contextmanager
        def opening(wanted: Wanted) -> Iterator[CellRunner]:
            # The disk may have room for only one of the two.
            context.environments.build(wanted)
            with self._runner([], context.settings.cold, wanted) as (runner, _), self._cores.taken():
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

    def _diagnose(self, findings: Sequence[Result]) -> None:
        with self._runner([result.backend for result in findings], self._context.settings.cold) as (runner, _):
            for result in findings:
                self._diagnose_one(runner, result.id)

    def _diagnose_one(self, runner: CellRunner, result_id: int) -> None:
        context = self._context
        with context.database.read() as session:
            result = session.get(Result, result_id)
            if result is None:
                raise queue.LeaseLostError
            source = models.source_of(result.revision)
            write_repro = partial(repros.write, repros.subject_of(session, result), repros.title_of(result))
            outcome = diagnoses.outcome_of(result)
            own = [graphs.load(session, link.graph_id) for link in result.graphs if has_a_wrong_number(outcome)]
            patient = Patient(result.backend, result.scenario, outcome, self._limits, write_repro, own)
        if source.saved:
            nothing = Findings(notes=["A saved program cannot be changed, so no workaround or culprit is looked for."])
            context.transact(lambda session: diagnoses.record(session, self.claim, result_id, nothing, []))
            return
        with self._cores.taken():
            found = diagnose(runner, patient, context.settings.diagnosis_seconds)
        for location in found.findings.locations():
            documents.locate(source, location)
        packed = [graphs.pack(graph) for graph in found.graphs]
        context.transact(lambda session: diagnoses.record(session, self.claim, result_id, found.findings, packed))

    def _keep_with_workarounds(self) -> None:
        context, claim = self._context, self.claim
        with context.database.read() as session:
            mended = artifacts.awaiting_a_workarounds(session, claim.lane.job, claim.batch_id)
        if not mended:
            return
        with self._runner([result.backend for result, _ in mended], context.settings.cold) as (runner, model):
            for result, diagnosis in mended:
                workaround = diagnoses.view(diagnosis).workarounds[0]
                with self._cores.taken():
                    made = self._keeping(runner, model).with_workaround(result.backend, result.scenario, workaround)
                context.transact(partial(recording.record_artifact, claim=claim, result_id=result.id, made=made))

    def _shrink(self) -> None:
        context = self._context
        with context.database.read() as session:
            if (asked := shrinks.due(session, self.claim)) is None:
                return
            # Imported here, so that an ordinary check does not wait for the formatter.
            from canitrace.workers import shrinking

            finding, seconds = shrinking.finding_of(session, asked.result_id), asked.budget_seconds

        def report(progress: Shrunk, ended: bool = False) -> bool:
            return context.transact(lambda session: shrinks.record(session, self.claim, progress, ended=ended))

        with self._runner([finding.backend], context.settings.cold) as (runner, _), self._cores.taken():
            report(shrinking.shrink(runner, finding, seconds, report), ended=True)

    def _list_architectures(self) -> None:
        with self._context.environments.use(wanted_by(self._lane)) as interpreter:
            spec = self._spec(interpreter, tenant_of(self._lane.job.submitter_id))
            names = list_architectures(spec, self._stopped)
        settings = self._context.settings
        self._context.transact(lambda it: architecture_cells.add_architectures(it, settings, self.claim, names))

    def _give_up(self, reason: str, verdict: Verdict = Verdict.ERROR) -> None:
        context = self._context
        log.warning("Batch %s ends as %s: %s", self.claim.batch_id, verdict, reason)
        setup_id = context.setup_id_without_contents(self._lane, self._gpu)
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

    def _fetch_repositories(self, model: Draft, tenant: str) -> None:
        """From a thread that can be left behind, as a download cannot be interrupted."""
        if not model.repositories and not model.source.hub_id:
            return
        fetched: Future[None] = Future()

        def fetch() -> None:
            try:
                hub.fetch_for(
                    model, self._context.hub_cache(tenant), use_token=self._lane.job.by_admin and model.is_trusted
                )
                fetched.set_result(None)
            except Exception as error:
                fetched.set_exception(error)

        threading.Thread(target=fetch, name="hub", daemon=True).start()
        while not wait([fetched], timeout=0.1).done:
            if self._stopped():
                raise StoppedError
        fetched.result()

    def _spec(self, interpreter: Interpreter, tenant: str) -> ProbeSpec:
        return self._context.probe_spec(interpreter, tenant, self._gpu)

    def _stopped(self) -> bool:
        return self.called_off.is_set() or self._context.stopping.is_set()
