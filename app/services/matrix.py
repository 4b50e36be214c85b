"""The latest result of each model on each track."""

from dataclasses import dataclass

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.services import environments, models
from app.store.tables.environments import Track
from app.store.tables.models import Model, Revision
from app.store.tables.results import Latest, Result
from probe.contract import Backend, Device, Scenario, Verdict


@dataclass(frozen=True)
class MatrixQuery:
    scenario: Scenario = Scenario.DEFAULT
    device: Device = Device.CPU
    limit: int = 100
    offset: int = 0


class MatrixColumn(BaseModel):
    name: str
    torch: str | None
    transformers: str | None


class MatrixCell(BaseModel):
    track: str
    backend: Backend
    verdict: Verdict
    result_id: int
    summary: str


class MatrixRow(BaseModel):
    model_id: int
    model: str
    cells: list[MatrixCell]


class Matrix(BaseModel):
    columns: list[MatrixColumn]
    rows: list[MatrixRow]


def matrix(session: Session, query: MatrixQuery) -> Matrix:
    tracks = sorted(session.scalars(select(Track)), key=environments.version_key)
    page = select(Revision.id, Model.id, Model.name).join_from(Model, Revision, models.IS_CURRENT).order_by(Model.name)
    rows = {
        revision_id: MatrixRow(model_id=model_id, model=name, cells=[])
        for revision_id, model_id, name in session.execute(page.limit(query.limit).offset(query.offset))
    }
    latest = (
        select(Latest, Track.name, Result.summary)
        .join(Track, (Track.id == Latest.track_id) & (Track.environment_id == Latest.environment_id))
        .join(Result, Result.id == Latest.result_id)
        .where(Latest.revision_id.in_(rows), Latest.scenario == query.scenario, Latest.device == query.device)
    )
    for cell, track, summary in session.execute(latest):
        rows[cell.revision_id].cells.append(
            MatrixCell(
                track=track, backend=cell.backend, verdict=cell.verdict, result_id=cell.result_id, summary=summary
            )
        )
    columns = [
        MatrixColumn(name=t.name, torch=t.environment.torch, transformers=t.environment.transformers) for t in tracks
    ]
    return Matrix(columns=columns, rows=list(rows.values()))
