from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from canitrace.app.rules.text import file_name
from canitrace.app.services import compare
from canitrace.app.services.compare import Comparison, ComparisonQuery, follow_ups, report
from canitrace.app.services.compare.follow_ups import FollowUpRequest
from canitrace.app.services.compare.report import ReportFormat
from canitrace.app.services.compare.side_by_side import Scope
from canitrace.app.services.jobs import chosen_cells
from canitrace.app.web.api.downloads import as_file, download
from canitrace.app.web.api.jobs import Accepted
from canitrace.app.web.api.paging import next_offset_url
from canitrace.app.web.auth import Submitter
from canitrace.app.web.context import Id, Reading, TheService

router = APIRouter(tags=["comparing"])


class ComparisonPage(Comparison):
    next: str | None


class ReportQuery(Scope):
    format: ReportFormat = ReportFormat.HTML


class FollowUpJob(BaseModel):
    id: int | None = Field(description="The job, or null when there was nothing to run.")


class ConfirmRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    results: list[int] = Field(min_length=1, description="Ids of results of this job.")


@router.get("/compare", name="compare", summary="Can I upgrade? Two environments side by side")
def compare_environments(
    query: Annotated[ComparisonQuery, Query()], request: Request, session: Reading
) -> ComparisonPage:
    """From stored results. It runs nothing."""
    found = compare.compare(session, query, query.kinds, query.limit, query.offset)
    return ComparisonPage(**dict(found), next=next_offset_url(request, query.offset, query.limit, found.total))


@router.get(
    "/compare/report", summary="The same as one page, in HTML or Markdown", **as_file("text/html", "text/markdown")
)
def comparison_report(query: Annotated[ReportQuery, Query()], session: Reading) -> Response:
    name = f"{file_name('upgrade', query.before, 'to', query.after)}.{query.format}"
    media_type = "text/html" if query.format is ReportFormat.HTML else "text/markdown"
    return download(report.write(session, query, query.format), media_type, name)


@router.post("/compare", status_code=202, summary="Run what a comparison lacks")
def follow_up(wanted: FollowUpRequest, actor: Submitter, service: TheService) -> FollowUpJob:
    job_id = follow_ups.start(service.database, service.settings, actor, wanted, wanted.run)
    return FollowUpJob(id=job_id and service.announce(job_id))


@router.post("/jobs/{job_id}/confirm", status_code=202, summary="Run some of a job's cells again, in new processes")
def confirm(job_id: Id, wanted: ConfirmRequest, actor: Submitter, service: TheService) -> Accepted:
    """Answers with the id of a new job."""
    with service.database.write() as session:
        again = chosen_cells.confirm(session, service.settings, actor, job_id, wanted.results)
    return Accepted(id=service.announce(again))
