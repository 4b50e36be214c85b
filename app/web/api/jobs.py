from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from app.services import jobs, results
from app.services.jobs import JobView
from app.services.requests import JobRequest
from app.services.results import ResultView
from app.web.api.paging import Limit, next_url
from app.web.auth import Submitter
from app.web.context import Cursor, Id, Reading, TheService

router = APIRouter(prefix="/jobs", tags=["jobs"])


class Accepted(BaseModel):
    id: int


class JobList(BaseModel):
    jobs: list[JobView]
    next: str | None


class ResultList(BaseModel):
    results: list[ResultView]
    next: str | None


@router.post("", status_code=202, summary="Submit a job")
def submit_job(job: JobRequest, actor: Submitter, service: TheService, response: Response) -> Accepted:
    """Queues every combination of the models, environments, backends and scenarios."""
    job_id = service.submit(actor, job)
    response.headers["Location"] = f"/api/v1/jobs/{job_id}"
    return Accepted(id=job_id)


@router.get("", summary="List jobs, newest first")
def list_jobs(request: Request, session: Reading, limit: Limit = 50, before: Cursor = None) -> JobList:
    found = jobs.recent(session, limit + 1, before)
    return JobList(jobs=found[:limit], next=next_url(request, before=found[limit - 1].id if found[limit:] else None))


@router.get("/{job_id}", summary="A job's state and progress")
def get_job(job_id: Id, session: Reading) -> JobView:
    return jobs.view(session, job_id)


@router.get("/{job_id}/results", summary="A job's results so far")
def list_job_results(
    job_id: Id, request: Request, session: Reading, limit: Limit = 500, after: Cursor = None
) -> ResultList:
    page = results.of_job(session, job_id, limit, after or 0)
    return ResultList(results=page.results, next=next_url(request, after=page.next_after))


@router.post("/{job_id}/cancel", summary="Cancel a job")
def cancel_job(job_id: Id, actor: Submitter, service: TheService) -> JobView:
    """Its results so far stay. A job that has already ended is left as it is."""
    with service.database.write() as session:
        jobs.cancel(session, actor, job_id)
        return jobs.view(session, job_id)
