"""Answers that are files."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

from fastapi import Response
from fastapi.responses import StreamingResponse

_IN_MEMORY_BYTES = 2**24
_AT_ONCE = 2**18


def as_file(*media_types: str) -> dict[str, Any]:
    """For a route's decorator, so that the schema says what it answers with."""
    content = {each: {"schema": {"type": "string"}} for each in media_types}
    return {"response_class": Response, "responses": {200: {"content": content}}}


def download(content: str | Iterable[str], media_type: str, name: str) -> Response:
    """`name` goes into a header as it is, so a user's text in it must have been through `file_name`."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    if isinstance(content, str):
        return Response(content, media_type=media_type, headers=headers)
    # Written out first, so that a slow reader holds no connection to the database, and a fault is no cut-off file.
    file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (closed once it is sent)
    for part in content:
        file.write(part.encode())
    return StreamingResponse(_from_the_start(file), media_type=media_type, headers=headers)


def _from_the_start(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(_AT_ONCE), b"")
