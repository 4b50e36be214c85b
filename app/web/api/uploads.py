from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from canitrace.app.errors import BadInputError
from canitrace.app.services import uploads
from canitrace.app.services.uploads import UploadView
from canitrace.app.services.uploads.receiving import PART_BYTES, arrival_from
from canitrace.app.web.auth import Submitter
from canitrace.app.web.context import Reading, TheService

router = APIRouter(prefix="/files", tags=["files"])
Digest = Annotated[str, Path(pattern="^[0-9a-f]{64}$", description="The file's SHA-256.")]
_BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


class UploadList(BaseModel):
    files: list[UploadView]


@router.get("", summary="List the large files that this token has uploaded")
def list_files(actor: Submitter, session: Reading) -> UploadList:
    return UploadList(files=uploads.listed(session, actor))


@router.get("/{digest}", summary="Whether this token has uploaded a file")
def get_file(digest: Digest, actor: Submitter, session: Reading) -> UploadView:
    return uploads.find(session, actor, digest)


@router.put("/{digest}", status_code=204, summary="Upload a large file", openapi_extra={"requestBody": _BYTES})
async def put_file(digest: Digest, actor: Submitter, service: TheService, request: Request) -> None:
    """The body is the file. A model then names it under `large_files`."""
    length = request.headers.get("content-length", "")
    if not length.isdecimal():
        raise HTTPException(411, "An upload needs a Content-Length.")
    arrival = await run_in_threadpool(arrival_from, service.database, service.settings, actor, digest, int(length))
    try:
        part = bytearray()
        async for chunk in request.stream():
            part += chunk
            while len(part) >= PART_BYTES:
                await run_in_threadpool(arrival.add, bytes(part[:PART_BYTES]))
                del part[:PART_BYTES]
        await run_in_threadpool(arrival.add, bytes(part))
        await run_in_threadpool(arrival.finish)
    except ClientDisconnect as error:
        raise BadInputError("The upload was broken off.") from error
    finally:
        await run_in_threadpool(arrival.close)


@router.delete("/{digest}", status_code=204, summary="Remove an uploaded file")
def remove_file(digest: Digest, actor: Submitter, service: TheService) -> None:
    """A stored model that reads it gives `error` from then on, unless another token has sent it too."""
    with service.database.write() as session:
        uploads.give_up(session, actor, digest)
