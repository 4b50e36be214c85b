from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from canitrace.app.services import jobs, matrix, suites
from canitrace.app.services.matrix.scope import all_columns
from canitrace.app.services.matrix.shapes import MatrixFilters, MatrixQuery
from canitrace.app.services.results import reruns
from canitrace.app.services.results.reruns import CellsRequest
from canitrace.app.services.validation import parse
from canitrace.app.store.tables.tokens import Role
from canitrace.app.web.auth import Reader, Submitter
from canitrace.app.web.context import Reading, TheService
from canitrace.app.web.pages import polling
from canitrace.app.web.pages.matrix_grid import Grid, added_up, pass_rates
from canitrace.app.web.pages.rendering import on_this_site, redirect, render

router = APIRouter()


@router.get("/")
def matrix_page(query: Annotated[MatrixQuery, Query()], request: Request, actor: Reader, session: Reading) -> Response:
    found = matrix.matrix(session, query, summaries=query.backend is not None)
    return render(
        request,
        "matrix/matrix.html",
        matrix=found,
        query=query,
        filtered=query.model_dump(exclude={"limit", "offset"}) != MatrixFilters().model_dump(),
        grid=Grid(found.columns, found.backends, actor.may(Role.SUBMITTER)),
        added_up=added_up,
        pass_rates=pass_rates,
        suites=suites.names(session),
        transformers=list(dict.fromkeys(each.transformers for each in all_columns(session) if each.transformers)),
        jobs=jobs.unfinished(session, limit=3),
        poll=polling.pace(session),
    )


@router.post("/matrix/run")
def run_cell(
    actor: Submitter,
    service: TheService,
    # The ids of the model and the column, and a backend or else all of `backends`.
    cell: Annotated[str, Form(pattern=r"^[0-9]{1,18}:[0-9]{1,18}:(\w+(\[.*\])?)?$")],
    backends: Annotated[list[str], Form()],
    scenario: Annotated[str, Form()],
    device: Annotated[str, Form()],
    back: Annotated[str, Form()] = "/",
) -> Response:
    model_id, column_id, backend = cell.split(":", 2)
    with service.database.read() as session:
        chosen = [backend] if backend else reruns.those_that_suit(session, int(model_id), backends)
    cells = parse(CellsRequest, column_id=column_id, backends=chosen, scenario=scenario, device=device)
    with service.database.write() as session:
        job_id = reruns.run_cells(session, service.settings, actor, int(model_id), cells)
    service.announce(job_id)
    return redirect(on_this_site(back))
