from collections.abc import Sequence
from typing import Protocol

from fastapi import Request

from app.web.api.paging import next_url


class _HasId(Protocol):
    id: int


def older_url(request: Request, found: Sequence[_HasId], limit: int) -> str | None:
    """For a list that goes newest first, and was asked for one more than `limit`."""
    return next_url(request, before=found[limit - 1].id if found[limit:] else None)
