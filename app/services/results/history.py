"""Earlier and neighbouring results: of one cell, and of one model."""

from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from canitrace.app.services import models, results
from canitrace.app.services.validation import Caveats
from canitrace.app.store.tables.models import Revision
from canitrace.app.store.tables.results import Result, ResultGraph, Setup
from canitrace.probe.contract import Device, Scenario, Verdict


class Run(BaseModel):
    """A result in brief."""

    id: int
    revision_id: int
    environment_id: int
    torch: str | None
    transformers: str | None
    backend: str
    scenario: Scenario
    device: Device
    verdict: Verdict
    summary: str
    caveats: Caveats
    created_at: datetime


def of_cell(session: Session, result_id: int, limit: int, before: int | None = None) -> list[Run]:
    """Newest first: every run of this result's cell, itself included."""
    result = results.find(session, result_id)
    same = [Result.revision_id == result.revision_id, Result.backend == result.backend]
    same += [Result.scenario == result.scenario, Result.environment_id == result.environment_id]
    return _newest(session, [*same, Setup.device == result.setup.device], limit, before)


def of_model(session: Session, model_id: int, limit: int, before: int | None = None) -> list[Run]:
    """Newest first, through all its revisions."""
    revision_ids = session.scalars(select(Revision.id).where(Revision.model_id == models.find(session, model_id).id))
    # One at a time, as each comes sorted from the index and all together would not.
    runs = [run for each in revision_ids.all() for run in _newest(session, [Result.revision_id == each], limit, before)]
    return sorted(runs, key=lambda run: -run.id)[:limit]


def with_graphs(session: Session, result_ids: list[int]) -> set[int]:
    return set(session.scalars(select(ResultGraph.result_id).where(ResultGraph.result_id.in_(result_ids))))


def _newest(session: Session, conditions: list[ColumnElement[bool]], limit: int, before: int | None) -> list[Run]:
    columns = (getattr(Result if hasattr(Result, name) else Setup, name) for name in Run.model_fields)
    runs = select(*columns).join_from(Result, Setup).where(*conditions).order_by(Result.id.desc()).limit(limit)
    return [
        Run(**row) for row in session.execute(runs if before is None else runs.where(Result.id < before)).mappings()
    ]
