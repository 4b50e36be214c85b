import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel
from sqlalchemy.orm import Session

from canitrace.app.rules.csv_rows import to_csv
from canitrace.app.rules.labels import caveat_line
from canitrace.app.services import matrix
from canitrace.app.services.matrix.shapes import Matrix, MatrixFilters, MatrixQuery
from canitrace.app.web.api.downloads import as_file, download
from canitrace.app.web.api.paging import next_offset_url
from canitrace.app.web.context import Reading
from canitrace.probe.contract import Caveat, Device, Scenario, Verdict

router = APIRouter(tags=["matrix"])


@dataclass
class MatrixPage(Matrix):
    next: str | None


class ExportedCell(BaseModel):
    model: str
    environment: str
    torch: str | None
    transformers: str | None
    backend: str
    scenario: Scenario
    device: Device
    verdict: Verdict
    summary: str
    regressed: bool
    passes_with: str | None
    cause: str | None
    result_id: int
    caveats: list[Caveat]


class Export(BaseModel):
    cells: list[ExportedCell]


@router.get("/matrix", summary="The latest results")
def get_matrix(query: Annotated[MatrixQuery, Query()], request: Request, session: Reading) -> MatrixPage:
    """A row for each model and a column for each environment, in version order. What was not run has no cell."""
    found = matrix.matrix(session, query)
    return MatrixPage(**vars(found), next=next_offset_url(request, query.offset, found.limit, found.total))


@router.get("/matrix.csv", summary="Every cell that the filters let through, as CSV", **as_file("text/csv"))
def export_csv(filters: Annotated[MatrixFilters, Query()], session: Reading) -> Response:
    """Text that a spreadsheet would take for a formula has a `'` in front."""
    cells = ((*cell, " | ".join(map(caveat_line, caveats))) for *cell, caveats in _exported(session, filters))
    rows = chain([tuple(ExportedCell.model_fields)], cells)
    return download((to_csv([row]) for row in rows), "text/csv", "matrix.csv")


@router.get("/matrix.json", summary="Every cell that the filters let through, as JSON", response_model=Export)
def export_json(filters: Annotated[MatrixFilters, Query()], session: Reading) -> Response:
    names = list(ExportedCell.model_fields)
    cells = (json.dumps(dict(zip(names, values, strict=True)), default=vars) for values in _exported(session, filters))
    listed = (", " * (number > 0) + cell for number, cell in enumerate(cells))
    return download(chain(['{"cells": ['], listed, ["]}"]), "application/json", "matrix.json")


def _exported(session: Session, filters: MatrixFilters) -> Iterator[tuple[Any, ...]]:
    """In the order of ExportedCell's fields."""
    for row, column, cell in matrix.every_cell(session, filters):
        place = (row.model, column.name, column.torch, column.transformers, cell.backend)
        outcome = (cell.verdict, cell.summary, cell.regressed, cell.passes_with, cell.cause, cell.result_id)
        yield *place, filters.scenario, filters.device, *outcome, cell.caveats
