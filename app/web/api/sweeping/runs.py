from fastapi import APIRouter, Request
from pydantic import BaseModel

from app.services.sweeping import runs, views, webhooks
from app.services.sweeping.views import DeliveryView, RunView, SweepJobView
from app.web.api.paging import Limit, next_before_url
from app.web.auth import Submitter
from app.web.context import Cursor, Id, Reading, TheService

router = APIRouter(tags=["sweeps"])


class SweepJobList(BaseModel):
    jobs: list[SweepJobView]
    next: str | None


class RunList(BaseModel):
    runs: list[RunView]
    next: str | None


class DeliveryList(BaseModel):
    deliveries: list[DeliveryView]
    next: str | None


@router.post("/sweeps/{sweep_id}/run", status_code=202, summary="Run a sweep now")
def run_sweep(sweep_id: Id, actor: Submitter, service: TheService) -> RunView:
    """Answers with the run that is under way, if there is one."""
    with service.database.write() as session:
        return views.run_view(session, runs.run_now(session, actor, sweep_id).id)


@router.get("/sweeps/{sweep_id}/jobs", summary="The job of each run, newest first")
def list_sweep_jobs(
    sweep_id: Id, request: Request, session: Reading, limit: Limit = 20, before: Cursor = None
) -> SweepJobList:
    found = views.jobs_of(session, sweep_id, limit + 1, before)
    return SweepJobList(jobs=found[:limit], next=next_before_url(request, found, limit))


@router.get("/sweeps/{sweep_id}/runs", summary="A sweep's runs, newest first")
def list_runs(sweep_id: Id, request: Request, session: Reading, limit: Limit = 50, before: Cursor = None) -> RunList:
    found = views.runs_of(session, sweep_id, limit + 1, before)
    return RunList(runs=found[:limit], next=next_before_url(request, found, limit))


@router.get("/sweeps/{sweep_id}/deliveries", summary="A sweep's notices, and whether they arrived")
def list_deliveries(
    sweep_id: Id, request: Request, session: Reading, limit: Limit = 50, before: Cursor = None
) -> DeliveryList:
    found = views.deliveries_of(session, sweep_id, limit + 1, before)
    return DeliveryList(deliveries=found[:limit], next=next_before_url(request, found, limit))


@router.post("/sweeps/{sweep_id}/deliveries", status_code=202, summary="Send a test to a sweep's webhook")
def send_test(sweep_id: Id, actor: Submitter, service: TheService) -> DeliveryView:
    with service.database.write() as session:
        return DeliveryView.model_validate(webhooks.queue_test(session, service.settings, actor, sweep_id))


@router.post("/deliveries/{delivery_id}/retry", status_code=202, summary="Try an undelivered notice again now")
def retry_delivery(delivery_id: Id, actor: Submitter, service: TheService) -> DeliveryView:
    with service.database.write() as session:
        return DeliveryView.model_validate(webhooks.retry(session, actor, delivery_id))
