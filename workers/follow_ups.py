"""What a batch does once its results are stored: diagnoses, files made with a workaround, and shrinking."""

from functools import partial

from canitrace.app.rules import documents
from canitrace.app.rules.diagnosis.findings import Findings
from canitrace.app.rules.diagnosis.operators import has_a_wrong_number
from canitrace.app.rules.shrinking.findings import Shrunk
from canitrace.app.services import diagnoses, models, queue, shrinks
from canitrace.app.services.diagnoses import repros
from canitrace.app.services.results import artifacts, recording
from canitrace.app.store import graphs
from canitrace.app.store.tables.results import Result
from canitrace.workers.batch_runners import BatchRunners
from canitrace.workers.diagnosing import Diagnosed, Patient, diagnose
from canitrace.workers.probing.runner import CellRunner

_IS_SAVED = "A saved program cannot be changed, so no workaround or culprit is looked for."


def follow_up(runners: BatchRunners) -> None:
    job = runners.claim.lane.job
    if job.diagnose:
        _diagnose(runners)
    if job.diagnose and job.keep:
        _keep_with_workarounds(runners)
    _shrink(runners)


def _diagnose(runners: BatchRunners) -> None:
    context = runners.context
    if findings := context.transact(lambda session: diagnoses.due(session, runners.claim)):
        with runners.opened([result.backend for result in findings], context.settings.cold) as (runner, model):
            for result in findings:
                if model.source.saved:
                    _record(runners, result.id, Diagnosed(Findings(notes=[_IS_SAVED]), []))
                else:
                    _record(runners, result.id, _diagnosed(runners, runner, result.id))


def _diagnosed(runners: BatchRunners, runner: CellRunner, result_id: int) -> Diagnosed:
    context = runners.context
    with context.database.read() as session:
        result = session.get(Result, result_id)
        if result is None:
            raise queue.LeaseLostError
        source = models.source_of(result.revision)
        write_repro = partial(repros.write, repros.subject_of(session, result), repros.title_of(result))
        outcome = diagnoses.outcome_of(result)
        own = [graphs.load(session, link.graph_id) for link in result.graphs if has_a_wrong_number(outcome)]
        patient = Patient(result.backend, result.scenario, outcome, runners.limits, write_repro, own)
    with runners.cores.taken():
        found = diagnose(runner, patient, context.settings.diagnosis_seconds)
    for location in found.findings.locations():
        documents.locate(source, location)
    return found


def _record(runners: BatchRunners, result_id: int, found: Diagnosed) -> None:
    claim, packed = runners.claim, [graphs.pack(graph) for graph in found.graphs]
    runners.context.transact(lambda session: diagnoses.record(session, claim, result_id, found.findings, packed))


def _keep_with_workarounds(runners: BatchRunners) -> None:
    context, claim = runners.context, runners.claim
    with context.database.read() as session:
        mended = artifacts.awaiting_a_workarounds(session, claim.lane.job, claim.batch_id)
    if not mended:
        return
    with runners.opened([result.backend for result, _ in mended], context.settings.cold) as (runner, model):
        for result, diagnosis in mended:
            workaround = diagnoses.view(diagnosis).workarounds[0]
            with runners.cores.taken():
                made = runners.keeping(runner, model).with_workaround(result.backend, result.scenario, workaround)
            context.transact(partial(recording.record_artifact, claim=claim, result_id=result.id, made=made))


def _shrink(runners: BatchRunners) -> None:
    context, claim = runners.context, runners.claim
    with context.database.read() as session:
        if (asked := shrinks.due(session, claim)) is None:
            return
        # Imported here, so that an ordinary check does not wait for the formatter.
        from canitrace.workers import shrinking

        finding, seconds = shrinking.finding_of(session, asked.result_id), asked.budget_seconds

    def report(progress: Shrunk, ended: bool = False) -> bool:
        return context.transact(lambda session: shrinks.record(session, claim, progress, ended=ended))

    with runners.opened([finding.backend], context.settings.cold) as (runner, _), runners.cores.taken():
        report(shrinking.shrink(runner, finding, seconds, report), ended=True)
