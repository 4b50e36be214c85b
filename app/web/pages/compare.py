"""Can I upgrade?"""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import ConfigDict, Field

from canitrace.app.rules import speed
from canitrace.app.services import compare, jobs, suites
from canitrace.app.services.compare import ComparisonQuery, follow_ups
from canitrace.app.services.compare.follow_ups import FollowUpRequest
from canitrace.app.services.compare.side_by_side import Scope
from canitrace.app.services.matrix.scope import all_columns
from canitrace.app.web.auth import Submitter
from canitrace.app.web.context import LARGEST_ID, Reading, TheService
from canitrace.app.web.pages import polling
from canitrace.app.web.pages.rendering import redirect, render, url

router = APIRouter()


class _Choice(ComparisonQuery):
    """The page also opens with no environments chosen."""

    before: str = Field(default="", max_length=1000)
    after: str = Field(default="", max_length=1000)
    # The job that a button on the page has started.
    running: int | None = Field(default=None, ge=0, le=LARGEST_ID)


class _FollowUpForm(FollowUpRequest):
    """A form also sends its CSRF token."""

    model_config = ConfigDict(extra="ignore")


@router.get("/compare")
def compare_page(query: Annotated[_Choice, Query()], request: Request, session: Reading) -> Response:
    columns = all_columns(session)
    if len(columns) > 1:
        query.before, query.after = query.before or columns[-2].name, query.after or columns[-1].name
    chosen = query.before and query.after
    return render(
        request,
        "compare/compare.html",
        query=query,
        found=compare.compare(session, query, query.kinds, query.limit, query.offset) if chosen else None,
        labels={column.name: column.label for column in columns},
        job=jobs.view(session, query.running) if query.running else None,
        suites=suites.names(session),
        scope=_parameters(query),
        speed_tally=speed.tally,
        poll=polling.pace(session),
    )


@router.post("/compare")
def follow_up(wanted: Annotated[_FollowUpForm, Form()], actor: Submitter, service: TheService) -> Response:
    if job_id := follow_ups.start(service.database, service.settings, actor, wanted, wanted.run):
        service.announce(job_id)
    return redirect(url("/compare", **_parameters(wanted), running=job_id))


def _parameters(scope: Scope) -> dict[str, Any]:
    """As text, since an address leaves out whatever is False."""
    given = scope.model_dump(mode="json", include=set(Scope.model_fields), exclude_defaults=True)
    return {name: "false" if value is False else value for name, value in given.items()}
