"""Shrinking a result from its page."""

from fastapi import APIRouter, Response

from canitrace.app.web.api.shrinks import queue_shrink, stop_shrink
from canitrace.app.web.auth import Submitter
from canitrace.app.web.context import Id, TheService
from canitrace.app.web.pages.rendering import redirect

router = APIRouter()


@router.post("/results/{result_id}/shrink")
def shrink(result_id: Id, actor: Submitter, service: TheService) -> Response:
    queue_shrink(service, actor, result_id)
    return redirect(f"/results/{result_id}#shrunk")


@router.post("/results/{result_id}/shrink/stop")
def stop(result_id: Id, actor: Submitter, service: TheService) -> Response:
    stop_shrink(result_id, actor, service)
    return redirect(f"/results/{result_id}#shrunk")
