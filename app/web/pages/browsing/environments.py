from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response

from app.errors import CanitraceError
from app.services.environments import columns, listing
from app.services.environments.columns import ColumnRequest
from app.web.auth import Admin
from app.web.context import Id, Service, TheService
from app.web.pages.browsing import polling
from app.web.pages.rendering import redirect, render
from app.web.problems import status_of

router = APIRouter()


@router.get("/environments")
def environments_page(request: Request, service: TheService) -> Response:
    return _page(request, service)


@router.post("/environments")
def add(
    request: Request,
    actor: Admin,
    service: TheService,
    spec: Annotated[str, Form()] = "",
    name: Annotated[str, Form()] = "",
) -> Response:
    try:
        columns.add(service.database, service.settings, actor, ColumnRequest(spec=spec, name=name.strip() or None))
    except CanitraceError as error:
        return _page(request, service, status=status_of(error), problem=str(error), spec=spec, name=name)
    return redirect("/environments")


@router.post("/environments/{column_id}/remove")
def remove(column_id: Id, actor: Admin, service: TheService) -> Response:
    with service.database.write() as session:
        columns.remove(session, actor, column_id)
    return redirect("/environments")


def _page(request: Request, service: Service, **refusal: Any) -> Response:
    with service.database.read() as session:
        tracks = listing.list_tracks(session)
        building = any(copy.state == "building" for track in tracks for copy in track.installations)
        poll = polling.WHILE_BUSY if building else polling.pace(session)
    context: dict[str, Any] = {"problem": None, "spec": "", "name": "", **refusal}
    return render(request, "browsing/environments.html", tracks=tracks, poll=poll, **context)
