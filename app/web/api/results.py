from fastapi import APIRouter

from app.services import results
from app.services.results import ResultDetail
from app.web.api.jobs import Accepted
from app.web.auth import Submitter
from app.web.context import Id, Reading, TheService

router = APIRouter(prefix="/results", tags=["results"])


@router.get("/{result_id}", summary="A result, with its log and packages")
def get_result(result_id: Id, session: Reading) -> ResultDetail:
    return results.detail(session, result_id)


@router.post("/{result_id}/rerun", status_code=202, summary="Run this cell again")
def run_again(result_id: Id, actor: Submitter, service: TheService) -> Accepted:
    """Answers with the id of a new job."""
    return Accepted(id=service.run_again(actor, result_id))
