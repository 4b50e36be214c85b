from fastapi import APIRouter
from pydantic import BaseModel

from app.services import workers
from app.services.workers import WorkerView
from app.web.context import Reading

router = APIRouter(prefix="/workers", tags=["workers"])


class WorkerList(BaseModel):
    workers: list[WorkerView]


@router.get("", summary="List workers")
def list_workers(session: Reading) -> WorkerList:
    return WorkerList(workers=workers.list_workers(session))
