from fastapi import APIRouter
from pydantic import BaseModel

from app.services import workers
from app.services.workers import WorkerView
from app.web.api.paging import Window
from app.web.context import Reading

router = APIRouter(prefix="/workers", tags=["workers"])


class WorkerList(BaseModel):
    workers: list[WorkerView]
    next: str | None


@router.get("", summary="List workers")
def list_workers(session: Reading, window: Window) -> WorkerList:
    found = workers.list_workers(session)
    return WorkerList(workers=window.of(found), next=window.after(found))
