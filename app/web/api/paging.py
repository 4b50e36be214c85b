"""Lists come in pages, each with the URL of the next."""

from collections.abc import Sequence
from typing import Annotated, Protocol

from fastapi import Query, Request

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on one page.")]


class _HasId(Protocol):
    id: int


def next_url(request: Request, **cursor: int | None) -> str | None:
    return None if None in cursor.values() else str(request.url.include_query_params(**cursor))


def next_offset_url(request: Request, offset: int, limit: int, total: int) -> str | None:
    return next_url(request, offset=offset + limit if offset + limit < total else None)


def next_before_url(request: Request, found: Sequence[_HasId], limit: int) -> str | None:
    """For a list that goes from newest to oldest, of which one item more than `limit` was asked for."""
    return next_url(request, before=found[limit - 1].id if found[limit:] else None)
