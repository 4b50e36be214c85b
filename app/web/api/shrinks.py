"""Routes for shrinking a finding's script."""

from typing import Annotated

from fastapi import APIRouter, Query

from canitrace.app.services import results, shrinks
from canitrace.app.services.results import reruns
from canitrace.app.services.shrinks import ShrinkView
from canitrace.app.services.tokens import Actor
from canitrace.app.web.api.jobs import Accepted
from canitrace.app.web.auth import Submitter
from canitrace.app.web.context import Id, Reading, Service, TheService

router = APIRouter(prefix="/results", tags=["diagnosis"])
Seconds = Annotated[float | None, Query(gt=0, le=86_400, description="Its budget, by default the server's.")]


def queue_shrink(service: Service, actor: Actor, result_id: int, seconds: float | None = None) -> int:
    with service.database.write() as session:
        job_id = reruns.shrink(session, service.settings, actor, result_id, seconds)
    return service.announce(job_id)


@router.post("/{result_id}/shrink", status_code=202, summary="Shrink a finding to a short script")
def shrink(result_id: Id, actor: Submitter, service: TheService, seconds: Seconds = None) -> Accepted:
    """Answers with the id of a job. When that is done, the result has `shrunk`."""
    return Accepted(id=queue_shrink(service, actor, result_id, seconds))


@router.get("/{result_id}/shrink", summary="How far a result's latest shrinking has come")
def get_shrink(result_id: Id, session: Reading) -> ShrinkView:
    return shrinks.newest(session, results.find(session, result_id).id)


@router.post("/{result_id}/shrink/stop", summary="Stop shrinking, and keep the best so far")
def stop_shrink(result_id: Id, actor: Submitter, service: TheService) -> ShrinkView:
    """The script is still confirmed in a brand-new process, so it goes on running for a short while."""
    with service.database.write() as session:
        shrinks.stop(session, actor, results.find(session, result_id).id)
        return shrinks.newest(session, result_id)
