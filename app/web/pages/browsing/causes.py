from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy.orm import Session

from app.errors import BadInputError, NotFoundError
from app.services import causes, notes, results, suites
from app.services.causes import CauseQuery, CauseSearch
from app.services.matrix.scope import all_columns
from app.services.notes import NoteRequest
from app.services.requests import parse
from app.web.auth import Submitter
from app.web.context import Reading, TheService
from app.web.pages.rendering import redirect, render

router = APIRouter()


@router.get("/causes")
def causes_page(query: Annotated[CauseSearch, Query()], request: Request, session: Reading) -> Response:
    found, total = causes.ranked(session, query)
    return render(
        request,
        "browsing/causes.html",
        causes=found,
        total=total,
        query=query,
        filtered=query != CauseSearch(),
        columns=all_columns(session),
        suites=suites.names(session),
    )


@router.get("/causes/{key}")
def cause_page(key: str, query: Annotated[CauseQuery, Query()], request: Request, session: Reading) -> Response:
    return _page(request, session, key, query, problem=None, typed=None)


@router.post("/causes/{key}")
def write_note(
    key: str,
    request: Request,
    actor: Submitter,
    service: TheService,
    note: Annotated[str, Form()] = "",
    link: Annotated[str, Form()] = "",
) -> Response:
    try:
        with service.database.write() as session:
            notes.write(session, actor, key, parse(NoteRequest, note=note, link=link))
    except NotFoundError:
        raise
    except BadInputError as error:
        with service.database.read() as session:
            typed = {"note": note, "link": link}
            return _page(request, session, key, CauseQuery(), status=422, problem=str(error), typed=typed)
    return redirect(f"/causes/{key}")


def _page(request: Request, session: Session, key: str, query: CauseQuery, **context: Any) -> Response:
    cause = causes.detail(session, key, query)
    example = cause.example_result_id and results.view(results.find(session, cause.example_result_id))
    columns = all_columns(session)
    return render(request, "browsing/cause.html", cause=cause, example=example, query=query, columns=columns, **context)
