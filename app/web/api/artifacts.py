"""The file of a result's program."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from canitrace.app.errors import NotFoundError
from canitrace.app.rules.artifacts import ArtifactView
from canitrace.app.services import results
from canitrace.app.services.results import artifacts
from canitrace.app.store.database import Database
from canitrace.app.web.api.downloads import as_file
from canitrace.app.web.auth import Reader
from canitrace.app.web.context import Id, Reading, TheService

router = APIRouter(prefix="/results", tags=["results"])
_BYTES = "application/octet-stream"


@router.get("/{result_id}/artifact", summary="The file that a result has checked", **as_file(_BYTES))
def get_artifact(
    result_id: Id,
    actor: Reader,
    service: TheService,
    session: Reading,
    file: Annotated[str | None, Query(max_length=300, description="One of its `files`, or its manifest.")] = None,
    as_zip: Annotated[bool, Query(alias="zip", description="All of them, with the manifest.")] = False,
) -> Response:
    """For a result of a job with `keep`. It gives the program, or a zip if that has external data."""
    view = artifacts.to_fetch(session, actor, results.find(session, result_id))
    program = view.files[0]
    if file == view.manifest_name:
        return _attachment([view.manifest_bytes], "application/json", file, len(view.manifest_bytes))
    if file is None and (as_zip or view.has_external_data):
        return _attachment(_zipped(service.database, view), "application/zip", f"{view.name}.zip")
    chosen = next((each for each in view.files if each.name == (file or program.name)), None)
    if chosen is None:
        raise NotFoundError(f"Result {result_id} has no file {file!r}.")
    # On its own, the program has only its name to say what it is.
    name = file or f"{view.name}.{program.name.rpartition('.')[2]}"
    return _attachment(artifacts.parts(service.database, chosen), _BYTES, name, chosen.size)


def _attachment(parts: Iterable[bytes], media_type: str, name: str, size: int | None = None) -> Response:
    """Names are ours, or the worker has checked them."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    if size is not None:
        headers["Content-Length"] = str(size)
    return StreamingResponse(iter(parts), media_type=media_type, headers=headers)


class _Outbox(io.RawIOBase):
    """zipfile writes to one that cannot seek as it would to a pipe."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, content: Any) -> int:
        self._written.append(bytes(content))
        return len(content)

    def taken(self) -> bytes:
        written, self._written = self._written, []
        return b"".join(written)


def _zipped(database: Database, view: ArtifactView) -> Iterator[bytes]:
    outbox = _Outbox()
    with zipfile.ZipFile(outbox, "w") as archive:
        archive.writestr(f"{view.name}/{view.manifest_name}", view.manifest_bytes)
        for file in view.files:
            with archive.open(f"{view.name}/{file.name}", "w", force_zip64=True) as member:
                for part in artifacts.parts(database, file):
                    member.write(part)
                    yield outbox.taken()
    yield outbox.taken()
