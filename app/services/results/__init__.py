"""Stored results, as REST, the pages and the command line show them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session, object_session

from canitrace.app.errors import NotFoundError
from canitrace.app.rules.artifacts import ArtifactView
from canitrace.app.rules.diagnosis.findings import Workaround
from canitrace.app.rules.diagnosis.neighbours import Known, nearest_passes
from canitrace.app.rules.shrinking.findings import why_not_shrunk
from canitrace.app.rules.speed import Speed
from canitrace.app.services import diagnoses, jobs, shrinks
from canitrace.app.services.diagnoses import DiagnosisView, repros
from canitrace.app.services.results import artifacts
from canitrace.app.services.shrinks import ShrinkView
from canitrace.app.services.validation import Caveats
from canitrace.app.store.tables.diagnoses import Diagnosis, DiagnosisGraph
from canitrace.app.store.tables.environments import Track
from canitrace.app.store.tables.jobs import Batch, Cell, Lane
from canitrace.app.store.tables.results import Result, ResultGraph
from canitrace.probe.contract import (
    DIAGNOSED,
    FINDINGS,
    Check,
    Device,
    Fault,
    GraphBreak,
    Location,
    Recipe,
    Reference,
    Scenario,
    Stage,
    Verdict,
)


class ErrorView(BaseModel):
    type: str
    message: str
    file: str | None = None
    line: int | None = None
    place: str = Field(default="", description="Where that is in a notebook or a Markdown file.")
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


class CaptureView(BaseModel):
    function: str = Field(description="Such as `torch.compile`.")
    location: Location | None
    options: str
    verdict: Verdict
    summary: str
    uses: int
    graphs: list[GraphRef]
    differs_at: Location | None = Field(description="The first use that differs or raises.")


class WorkaroundView(Workaround):
    graphs: list[GraphRef] = Field(default=[], description="Those that were captured with it.")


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
    backend: str
    scenario: Scenario
    device: Device
    gpu: str | None
    driver: str | None
    peak_device_bytes: int | None = None
    verdict: Verdict
    summary: str
    caveats: Caveats = Field(default=[], description="Real differences and blind spots that leave the verdict alone.")
    fault: Fault | None = Field(default=None, description="Whose it is. Null for `pass` and `partial`.")
    tight_limit: float | None = Field(default=None, description="Seconds, if a limit below the server's decided it.")
    error: ErrorView | None
    as_written: bool = Field(default=False, description="Whether the model is a script with no `model` and `inputs()`.")
    skipped: list[str] = Field(default=[], description="What of a notebook or a Markdown file was not run.")
    captures: list[CaptureView] = Field(default=[], description="Those that the script made itself.")
    checks: list[Check] = []
    breaks: list[GraphBreak] = []
    adaptations: list[str] = []
    warnings: list[str] = []
    recipe: Recipe | None = None
    graphs: list[GraphRef]
    reused: bool = Field(description="Whether the job took it from an earlier run.")
    reusable: bool = Field(default=True, description="False if the same cell may well end otherwise next time.")
    workarounds: list[WorkaroundView] = Field(default=[], description="The smallest set of changes seen to work.")
    culprits: list[str] = Field(default=[], description="The paths of the submodules at fault.")
    layer: str | None = Field(default=None, description="The layer at fault, as `diagnosis.layer` has its title.")
    diagnosis: DiagnosisView | None = None
    artifact: ArtifactView | None = Field(default=None, description="Its program's file, if a job said `keep`.")
    reference: Reference | None = Field(default=None, description="What a saved program with no manifest is held to.")
    speed: Speed | None = Field(default=None, description="If the job said `measure`, and it agrees with eager.")
    timings: dict[str, float] = {}
    seconds: float
    created_at: datetime

    @property
    def is_finding(self) -> bool:
        return self.verdict in FINDINGS


class ResultDetail(ResultView):
    log: str
    packages: dict[str, str]
    compiler: str | None
    sandboxed: bool
    worker: str
    passes_on: list[Known] = Field(default=[], description="For a finding: the nearest known passes of this model.")
    diagnosis_job_id: int | None = Field(default=None, description="The job that is about to diagnose it.")
    shrunk: ShrinkView | None = Field(default=None, description="The shortest script that was confirmed to have it.")
    shrinking: ShrinkView | None = Field(default=None, description="The latest shrinking, which may be under way.")
    can_be_shrunk: bool = Field(default=False, exclude=True)
    # For the page, unless it is too long. REST serves it apart.
    repro: str = Field(default="", exclude=True)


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
    session = object_session(result)
    diagnosis = diagnoses.of_results(session, [result]).get(result.id) if session else None
    artifact = artifacts.of_results(session, [result]).get(result.id) if session else None
    return ResultView(**_fields(result, diagnosis), artifact=artifact, reused=reused, environment=environment)


def detail(session: Session, result_id: int) -> ResultDetail:
    result = find(session, result_id)
    setup = result.setup
    known = diagnoses.known_beside(session, result) if result.verdict in FINDINGS else []
    can_be_shrunk = why_not_shrunk(result.verdict, result.backend) is None
    shrunk = shrinks.of_result(session, result_id) if can_be_shrunk else []
    return ResultDetail(
        **_fields(result, diagnoses.of_results(session, [result]).get(result.id)),
        artifact=artifacts.of_results(session, [result]).get(result.id),
        passes_on=nearest_passes(diagnoses.as_known(result), known),
        diagnosis_job_id=diagnoses.job_under_way(session, result.id) if result.verdict in DIAGNOSED else None,
        shrunk=shrinks.best(shrunk),
        shrinking=next(iter(shrunk), None),
        can_be_shrunk=can_be_shrunk,
        repro=repros.script_if_short(session, result),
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
    diagnosed = diagnoses.of_results(session, [result for *_, result in rows[:limit]])
    files = artifacts.of_results(session, [result for *_, result in rows[:limit]])
    return ResultPage(
        results=[
            ResultView(
                **_fields(result, diagnosed.get(result.id)),
                artifact=files.get(result.id),
                reused=reused,
                environment=track,
            )
            for _, reused, track, result in rows[:limit]
        ],
        next_after=rows[limit - 1][0] if len(rows) > limit else None,
    )


def _fields(result: Result, diagnosis: Diagnosis | None) -> dict[str, Any]:
    setup, error = result.setup, result.details.get("error")
    source, graphs = result.revision.source, _references(result.graphs)
    return {
        **{name: value for name, value in result.details.items() if name != "repro"},
        **(_diagnosed(diagnosis) if diagnosis else {}),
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
        "fault": result.fault,
        "tight_limit": result.tight_limit,
        "reusable": result.reusable,
        "error": error and {**error, **(error.get("location") or {})},
        "caveats": result.caveats,
        "speed": result.speed,
        "as_written": source.get("as_written", False),
        "skipped": source.get("skipped", []),
        # A graph that was too large is not stored, and nor are those after it.
        "captures": [
            capture | {"graphs": [graphs[place] for place in capture["graphs"] if 0 <= place < len(graphs)]}
            for capture in result.details.get("captures", ())
        ],
        "graphs": graphs,
        "seconds": result.seconds,
        "created_at": result.created_at,
    }


def _diagnosed(diagnosis: Diagnosis) -> dict[str, Any]:
    found, graphs = diagnoses.view(diagnosis), _references(diagnosis.graphs)
    workarounds = [WorkaroundView(**dict(each), graphs=graphs) for each in found.workarounds]
    layer = found.layer.title if found.layer else None
    return {"diagnosis": found, "workarounds": workarounds, "culprits": found.culprits, "layer": layer}


def _references(links: Sequence[ResultGraph | DiagnosisGraph]) -> list[GraphRef]:
    return [GraphRef(id=link.graph_id, nodes=link.graph.node_count) for link in links]
