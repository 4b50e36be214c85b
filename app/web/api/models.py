from fastapi import APIRouter

from app.services import models
from app.web.auth import Submitter
from app.web.context import Id, TheService

router = APIRouter(prefix="/models", tags=["models"])


@router.delete("/{model_id}", status_code=204, summary="Remove a model and its results")
def remove_model(model_id: Id, actor: Submitter, service: TheService) -> None:
    with service.database.write() as session:
        models.remove(session, actor, model_id)
