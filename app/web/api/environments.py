from fastapi import APIRouter
from pydantic import BaseModel

from app.services import environments
from app.services.environments import TrackView
from app.web.context import Reading

router = APIRouter(prefix="/environments", tags=["environments"])


class EnvironmentList(BaseModel):
    environments: list[TrackView]


@router.get("", summary="List environments, in version order")
def list_environments(session: Reading) -> EnvironmentList:
    return EnvironmentList(environments=environments.list_tracks(session))
