"""Stored results, as REST, the pages and the command line show them."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import NotFoundError
from app.services import jobs
from app.store.tables.environments import Track
from app.store.tables.jobs import Batch, Cell, Lane
from app.store.tables.results import Result
from probe.contract import Backend, Check, Device, GraphBreak, Recipe, Scenario, Stage, Verdict


class ErrorView(BaseModel):
    type: str
    message: str
    file: str | None = None
    line: int | None = None
    source: str = Field(default="", description="The text of the line at fault.")
    context: str = Field(default="", description="The lines around it, from `context_start` on.")
    context_start: int = 1
    stage: Stage
    break_id: str | None = None
    hints: list[str] = []
    traceback: str = ""


class GraphRef(BaseModel):
    id: int
    nodes: int = Field(description="How many nodes it has.")


class WorkaroundView(BaseModel):
    name: str
    verdict: Verdict


class ResultView(BaseModel):
    id: int
    model: str
    model_id: int
    revision_id: int
    environment: str | None = Field(default=None, description="The column that it was asked for under, in a job.")
    environment_id: int
    torch: str | None
    transformers: str | None
    python: str
    backend: Backend
    scenario: Scenario
    device: Device
    gpu: str | None
    driver: str | None
    peak_device_bytes: int | None = None
    verdict: Verdict
    summary: str
    error: ErrorView | None
    checks: list[Check] = []
    breaks: list[GraphBreak] = []
    adaptations: list[str] = []
    warnings: list[str] = []
    recipe: Recipe | None = None
    graphs: list[GraphRef]
    reused: bool = Field(description="Whether the job took it from an earlier run.")
    workarounds: list[WorkaroundView] = []
    culprits: list[str] = []
    timings: dict[str, float] = {}
    seconds: float
    created_at: datetime


class ResultDetail(ResultView):
    log: str
    packages: dict[str, str]
    compiler: str | None
    sandboxed: bool
    worker: str


class ResultPage(BaseModel):
    results: list[ResultView]
    # Pass it as `after` for the next page.
    next_after: int | None


def find(session: Session, result_id: int) -> Result:
    result = session.get(Result, result_id)
    if result is None:
        raise NotFoundError(f"There is no result {result_id}.")
    return result


def view(result: Result, reused: bool = False, environment: str | None = None) -> ResultView:
    return ResultView(**_fields(result), reused=reused, environment=environment)


def detail(session: Session, result_id: int) -> ResultDetail:
    result = find(session, result_id)
    setup = result.setup
    return ResultDetail(
        **_fields(result),
        reused=False,
        log=result.log,
        packages=setup.packages,
        compiler=setup.compiler,
        sandboxed=setup.sandboxed,
        worker=result.worker,
    )


def of_job(session: Session, job_id: int, limit: int, after: int = 0) -> ResultPage:
    """In the job's own order, whatever order they arrived in."""
    jobs.find(session, job_id)
    cells = (
        select(Cell.id, Cell.reused, Track.name, Result).join_from(Cell, Result).join(Batch, Batch.id == Cell.batch_id)
    )
    cells = cells.join(Lane).join(Track).where(Cell.job_id == job_id, Cell.id > after)
    rows = session.execute(cells.order_by(Cell.id).limit(limit + 1)).all()
    return ResultPage(
        results=[view(result, reused, track) for _, reused, track, result in rows[:limit]],
        next_after=rows[limit - 1][0] if len(rows) > limit else None,
    )


def _fields(result: Result) -> dict[str, Any]:
    setup, error = result.setup, result.details.get("error")
    return {
        **result.details,
        "id": result.id,
        "model": result.revision.model.name,
        "model_id": result.revision.model_id,
        "revision_id": result.revision_id,
        "environment_id": result.environment_id,
        "torch": setup.torch,
        "transformers": setup.transformers,
        "python": setup.python,
        "backend": result.backend,
        "scenario": result.scenario,
        "device": setup.device,
        "gpu": setup.gpu,
        "driver": setup.driver,
        "verdict": result.verdict,
        "summary": result.summary,
        "error": error and {**error, **(error.get("location") or {})},
        "graphs": [GraphRef(id=link.graph_id, nodes=link.graph.node_count) for link in result.graphs],
        "seconds": result.seconds,
        "created_at": result.created_at,
    }
