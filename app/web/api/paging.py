"""Lists come in pages, each with the URL of the next."""

from typing import Annotated

from fastapi import Query, Request

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on one page.")]


def next_url(request: Request, **cursor: int | None) -> str | None:
    return None if None in cursor.values() else str(request.url.include_query_params(**cursor))


def next_offset_url(request: Request, offset: int, limit: int, total: int) -> str | None:
    return next_url(request, offset=offset + limit if offset + limit < total else None)
