"""Stored speeds. One stands for every result of its cell on the same setup, so a later run does not hide it."""

from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from canitrace.app.rules.speed import Speed
from canitrace.app.store.tables.jobs import Cell, Job
from canitrace.app.store.tables.results import Result
from canitrace.probe.contract import Scenario

# A revision, a setup, a backend and a scenario.
Key = tuple[int, int, str, Scenario]


def newest(session: Session, revisions: Select[Any] | list[int]) -> dict[Key, Speed]:
    # Few jobs measure, so this reads few results.
    measured = select(Cell.result_id).where(Cell.job_id.in_(select(Job.id).where(Job.measure)), ~Cell.reused)
    found = select(Result.revision_id, Result.setup_id, Result.backend, Result.scenario, Result.speed)
    found = found.where(Result.id.in_(measured), Result.revision_id.in_(revisions), Result.speed.is_not(None))
    stored = {(row[0], row[1], row[2], row[3]): row[4] for row in session.execute(found.order_by(Result.id))}
    return {key: Speed.model_validate(speed) for key, speed in stored.items()}
