"""Results in the two short forms that comparing them takes: for the rules, and for a reader."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import case, func, select
from sqlalchemy.orm import Session, defer, lazyload

from canitrace.app.rules.all_clear import Gap
from canitrace.app.rules.changes import Side
from canitrace.app.rules.labels import way_of
from canitrace.app.rules.reviews import CellKey, Observation
from canitrace.app.rules.text import one_line
from canitrace.app.services.validation import Caveats
from canitrace.app.store.tables.results import Result, Setup
from canitrace.probe.contract import Device, Scenario, Verdict
from canitrace.probe.contract.backends import LOAD

MOST_GAPS = 100
_BREAKS = case((Result.verdict == Verdict.PARTIAL, func.json_array_length(Result.details["breaks"])), else_=0)
# For a query that joins Result and Setup.
OBSERVED: tuple[Any, ...] = (
    Result.id,
    Result.revision_id,
    Result.backend,
    Result.scenario,
    Setup.device,
    Result.setup_id,
    Result.reusable,
    Result.verdict,
    Result.cause,
    _BREAKS,
    Setup.probe,
    Result.fault,
    Result.seconds,
    Result.tight_limit,
    Result.caveats,
    case((Result.backend == LOAD, Result.details["reference"])),
)


class Brief(BaseModel):
    id: int = Field(description="The result's id.")
    environment: str = Field(description="The column's name.")
    torch: str | None
    transformers: str | None
    verdict: Verdict
    summary: str
    caveats: Caveats = []


class CellName(BaseModel):
    model: str
    model_id: int
    backend: str
    scenario: Scenario
    device: Device

    @property
    def how(self) -> str:
        return way_of(self.backend, self.scenario, self.device)


def observation(environment_id: int, observed: Sequence[Any]) -> Observation:
    """The environment is the one that was asked for: a result may be reused from another with the same packages."""
    result_id, revision_id, backend, scenario, device, setup_id, reusable, verdict, cause, breaks, *rest = observed
    probe, fault, seconds, tight_limit, caveats, held_to = rest
    cell = CellKey(revision_id, environment_id, backend, scenario, device)
    kinds = None if caveats is None else frozenset(each["kind"] for each in caveats)
    side = Side(verdict, cause, breaks or 0, probe, fault, seconds, tight_limit, kinds, backend == LOAD)
    if held_to:
        side = replace(side, reference=held_to["sha256"], is_reference=held_to["result_id"] is None)
    return Observation(result_id, cell, setup_id, reusable, side)


def load(session: Session, result_ids: Iterable[int | None]) -> dict[int, Result]:
    """Without their details and graphs. Give it a page's worth."""
    light = select(Result).options(defer(Result.details), lazyload(Result.graphs))
    wanted = {result_id for result_id in result_ids if result_id}
    return {result.id: result for result in session.scalars(light.where(Result.id.in_(wanted)))}


def brief(result: Result, environment: str) -> Brief:
    return Brief(
        id=result.id,
        environment=environment,
        torch=result.setup.torch,
        transformers=result.setup.transformers,
        verdict=result.verdict,
        summary=result.summary,
        caveats=result.caveats,
    )


def gap(result: Result, environment: str, why: str) -> Gap:
    words = f"{why} {one_line(result.summary)}"
    return Gap(**cell_name(result), environment=environment, why=words, result_id=result.id)


def cell_name(result: Result) -> dict[str, Any]:
    """The fields of CellName."""
    return {
        "model": result.revision.model.name,
        "model_id": result.revision.model_id,
        "backend": result.backend,
        "scenario": result.scenario,
        "device": result.setup.device,
    }
