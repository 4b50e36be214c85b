from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from canitrace.app.services import models
from canitrace.app.services.matrix import overviews
from canitrace.app.services.matrix.overviews import ModelQuery
from canitrace.app.services.matrix.shapes import Row
from canitrace.app.services.results import history
from canitrace.app.services.retention import model_removal
from canitrace.app.store.tables.tokens import Role
from canitrace.app.web.auth import Reader, Submitter
from canitrace.app.web.context import LARGEST_ID, Id, Reading, TheService
from canitrace.app.web.pages import polling
from canitrace.app.web.pages.matrix_grid import Grid
from canitrace.app.web.pages.rendering import redirect, render

router = APIRouter()
_RUNS_SHOWN = 15
_REVISIONS_SHOWN = 20
_CHARACTERS_SHOWN = 200_000


class PageQuery(ModelQuery):
    before: int | None = Field(default=None, ge=0, le=LARGEST_ID)


@router.get("/models/{model_id}")
def model_page(
    model_id: Id, query: Annotated[PageQuery, Query()], request: Request, actor: Reader, session: Reading
) -> Response:
    model = overviews.overview(session, model_id, query)
    runs = history.of_model(session, model_id, _RUNS_SHOWN + 1, query.before)
    revisions = overviews.revisions(session, model_id, _REVISIONS_SHOWN + 1)
    stored = models.find(session, model_id)
    removal = (
        model_removal.survey(session, actor, stored)
        if actor.is_admin or models.owns(session, actor, model_id)
        else None
    )
    return render(
        request,
        "models/model.html",
        model=model,
        query=query,
        row=Row(model.id, model.revision.id, model.name, model.source.listed_as, model.cells, model.queued),
        grid=Grid(model.columns, [], may_run=actor.may(Role.SUBMITTER) and model.revision.current),
        text=model.text and model.text[:_CHARACTERS_SHOWN],
        runs=runs[:_RUNS_SHOWN],
        more_runs=len(runs) > _RUNS_SHOWN,
        revisions=revisions[:_REVISIONS_SHOWN],
        more_revisions=len(revisions) > _REVISIONS_SHOWN,
        removal=removal,
        why_not_remove=removal and model_removal.why_refused(session, actor, stored, removal),
        poll=polling.pace(session),
    )


@router.post("/models/{model_id}/remove")
def remove(model_id: Id, actor: Submitter, service: TheService) -> Response:
    with service.database.write() as session:
        model_removal.remove(session, actor, model_id)
    return redirect("/")
