from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from app.rules.changes import ChangeKind
from app.services.sweeping import changes
from app.services.sweeping.changes import ChangeQuery, ChangeView
from app.web.api.paging import next_before_url
from app.web.context import Reading

router = APIRouter(tags=["sweeps"])


class ChangeList(BaseModel):
    changes: list[ChangeView]
    counts: dict[ChangeKind, int] = Field(description="Over all pages, whatever `kind` is.")
    next: str | None


@router.get("/changes", summary="What sweeps have found, newest first")
def list_changes(query: Annotated[ChangeQuery, Query()], request: Request, session: Reading) -> ChangeList:
    found = changes.recent(session, query, query.kinds, query.limit + 1, query.before)
    counts = changes.counts(session, query)
    return ChangeList(changes=found[: query.limit], counts=counts, next=next_before_url(request, found, query.limit))
