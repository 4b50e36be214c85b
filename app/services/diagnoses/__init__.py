"""Stored diagnoses: which results are due one, recording them, and reading them back."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import Session

from canitrace.app.rules.adapters import adapter_of
from canitrace.app.rules.diagnosis.findings import Findings
from canitrace.app.rules.diagnosis.neighbours import Known
from canitrace.app.services import queue
from canitrace.app.services.queue import Claim
from canitrace.app.store import graphs
from canitrace.app.store.database import upsert
from canitrace.app.store.graphs import PackedGraph
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.diagnoses import Diagnosis, DiagnosisGraph
from canitrace.app.store.tables.jobs import Batch, Cell, Job
from canitrace.app.store.tables.results import Latest, Result, Setup
from canitrace.probe.contract import DIAGNOSED, Outcome, Repro, Verdict


class DiagnosisView(Findings):
    created_at: datetime


def is_due(job: Job) -> ColumnElement[bool]:
    """For a query with Result: one that this job has yet to diagnose. A finished diagnosis is reused too."""
    stands = Diagnosis.job_id == job.id if job.fresh else (Diagnosis.job_id == job.id) | Diagnosis.finished
    return Result.verdict.in_(sorted(DIAGNOSED)) & ~exists().where(Diagnosis.result_id == Result.id, stands)


def due(session: Session, claim: Claim) -> Sequence[Result]:
    if not claim.lane.job.diagnose:
        return []
    found = select(Result).join(Cell).where(Cell.batch_id == claim.batch_id, is_due(claim.lane.job))
    return session.scalars(found.order_by(Cell.id)).all()


def outcome_of(result: Result) -> Outcome:
    columns = {"verdict": result.verdict, "summary": result.summary, "caveats": result.caveats or []}
    return adapter_of(Outcome).validate_python(result.details | columns)


def record(session: Session, claim: Claim, result_id: int, findings: Findings, packed: Sequence[PackedGraph]) -> None:
    """Takes the place of an earlier diagnosis, unless that was finished and this one is not."""
    queue.note_progress(session, claim)
    passing = [each.name for each in findings.workarounds if each.verdict in (Verdict.PASS, Verdict.PARTIAL)]
    stored = findings.model_dump(mode="json") | {
        "repros": adapter_of(dict[str, Repro]).dump_python(findings.repros, mode="json")
    }
    values: dict[str, object] = {
        "job_id": claim.lane.job_id,
        "passes_with": next(iter(passing), None),
        "finished": findings.finished,
    }
    values |= {"findings": stored, "created_at": now()}
    earlier_was_finished = session.scalar(select(Diagnosis.finished).where(Diagnosis.result_id == result_id))
    keeps_earlier = earlier_was_finished and not findings.finished
    changed = {"job_id": claim.lane.job_id} if keeps_earlier else values
    insert = upsert(session, Diagnosis).values(result_id=result_id, **values)
    session.execute(insert.on_conflict_do_update(index_elements=[Diagnosis.result_id], set_=changed))
    if not keeps_earlier:
        session.execute(delete(DiagnosisGraph).where(DiagnosisGraph.result_id == result_id))
        for position, graph in enumerate(packed):
            session.add(DiagnosisGraph(result_id=result_id, position=position, graph_id=graphs.store(session, graph)))


def of_results(session: Session, results: Collection[Result]) -> dict[int, Diagnosis]:
    ids = [result.id for result in results if result.verdict in DIAGNOSED]
    if not ids:
        return {}
    found = session.scalars(select(Diagnosis).where(Diagnosis.result_id.in_(ids)))
    return {diagnosis.result_id: diagnosis for diagnosis in found}


def view(diagnosis: Diagnosis) -> DiagnosisView:
    return DiagnosisView(**diagnosis.findings, created_at=diagnosis.created_at)


def job_under_way(session: Session, result_id: int) -> int | None:
    jobs = select(Job).join(Cell, Cell.job_id == Job.id).join(Batch, Batch.id == Cell.batch_id)
    for job in session.scalars(jobs.where(Cell.result_id == result_id, Job.diagnose, queue.UNFINISHED)).all():
        if session.scalar(select(Result.id).where(Result.id == result_id, is_due(job))):
            return job.id
    return None


def known_beside(session: Session, result: Result, *, ever: bool = False) -> list[Known]:
    """The newest verdict of this result's model, scenario and device, for each backend and pair of versions.

    With `ever`, also for versions that no column has shown since, at a cost that grows with the model's history.
    """
    alike = [Result.revision_id == result.revision_id, Result.scenario == result.scenario]
    if not ever:
        shown = select(Latest.result_id).where(Latest.revision_id == result.revision_id)
        alike = [Result.id.in_(shown.where(Latest.scenario == result.scenario))]
    newest = (
        select(func.max(Result.id))
        .join(Setup)
        .where(*alike, Setup.device == result.setup.device, Result.verdict != Verdict.ERROR)
        .group_by(Result.backend, Setup.torch, Setup.transformers)
    )
    columns = (Result.id.label("result_id"), Result.backend, Result.verdict, Result.summary)
    rows = select(*columns, Setup.torch, Setup.transformers).join(Setup).where(Result.id.in_(newest.correlate(None)))
    return [Known(**row) for row in session.execute(rows).mappings()]


def as_known(result: Result) -> Known:
    versions = {"torch": result.setup.torch, "transformers": result.setup.transformers}
    return Known(
        result_id=result.id, backend=result.backend, verdict=result.verdict, summary=result.summary, **versions
    )
