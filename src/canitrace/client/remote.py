"""Jobs, sweeps and repros on a server, through its REST API."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from canitrace.app.errors import BadInputError, NotSignedInError, UnavailableError
from canitrace.app.rules.all_clear import Gap
from canitrace.app.services.jobs import JobView
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.models.requests import ModelRequest
from canitrace.app.services.results import ResultView
from canitrace.app.services.shrinks import ShrinkView
from canitrace.app.services.sweeps.requests import SweepRequest
from canitrace.app.services.uploads.receiving import digest_of_file
from canitrace.app.settings import Settings
from canitrace.client.shrink import Shrinking
from canitrace.probe.contract import LeftFile

# A job outlives a restart of the server or its database, so waiting for it should too.
_OUTAGE_SECONDS = 120
_TIMEOUT = httpx.Timeout(120, connect=10)
_CHUNK_BYTES = 1 << 20
_MOST_NAMED = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RemoteJob:
    client: httpx.Client
    id: int
    if_interrupted = "It goes on running on the server."

    def view(self) -> JobView:
        return JobView.model_validate(self.get(f"jobs/{self.id}"))

    def results(self) -> list[ResultView]:
        return [ResultView.model_validate(each) for each in self._all("results", "results")]

    def not_run(self) -> list[Gap]:
        return [Gap.model_validate(each) for each in self._all("unanswered", "cells")]

    def fetch(self, result_id: int, file: LeftFile) -> Iterator[bytes]:
        try:
            with self.client.stream("GET", f"results/{result_id}/artifact", params={"file": file.name}) as response:
                if not response.is_success:
                    response.read()
                    _read(response, lambda _: None)
                yield from response.iter_bytes(_CHUNK_BYTES)
        except httpx.HTTPError as error:
            raise UnavailableError(f"The download of {file.name} was broken off: {error}") from error

    @contextmanager
    def confirm(self, result_ids: list[int]) -> Iterator["RemoteJob"]:
        accepted = _call(self.client, "POST", f"jobs/{self.id}/confirm", json={"results": result_ids})
        yield RemoteJob(self.client, accepted["id"])

    def _all(self, path: str, noun: str) -> Iterator[Any]:
        query = ""
        while True:
            page = self.get(f"jobs/{self.id}/{path}?{query}")
            yield from page[noun]
            if page["next"] is None:
                return
            # Only its query: behind a proxy the server may not know its own address, and the token goes to no other.
            query = page["next"].partition("?")[2]

    def get(self, path: str) -> Any:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return _call(self.client, "GET", path)
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)


@contextmanager
def remote_job(settings: Settings, server: str, request: JobRequest) -> Iterator[RemoteJob]:
    with _connect(settings, server) as client:
        sent = request.model_copy(update={"models": list(_as_sent(client, request.models))})
        body = sent.model_dump_json(exclude_defaults=True)
        yield RemoteJob(client, _call(client, "POST", "jobs", content=body)["id"])


def _as_sent(client: httpx.Client, models: Sequence[ModelRequest]) -> Iterator[ModelRequest]:
    """With their named large files uploaded, and a project's archive only once."""
    on_disk = [model.on_disk for model in models if model.on_disk]
    if unsent := list(dict.fromkeys(name for each in on_disk for name in each.large_unsent)):
        more = f" and {len(unsent) - _MOST_NAMED:,} more" * (len(unsent) > _MOST_NAMED)
        log.warning("Large files are sent only with --include. Left out: %s%s.", ", ".join(unsent[:_MOST_NAMED]), more)
    paths = dict.fromkeys(each.files[name] for each in on_disk for name in each.named)
    digests, last = {path: _upload(client, path) for path in paths}, None
    for model in models:
        if files := model.on_disk:
            model = model.as_uploaded({name: digests[files.files[name]] for name in files.named})
        is_repeated = model.project is not None and model.archive is not None and model.archive == last
        yield model.model_copy(update={"archive": None, "same_archive": True}) if is_repeated else model
        last = model.archive or last


def _upload(client: httpx.Client, path: Path) -> str:
    digest = digest_of_file(path)
    with suppress(BadInputError):
        return str(_call(client, "GET", f"files/{digest}")["digest"])
    with path.open("rb") as file:
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(path.stat().st_size)}
        options = {"content": iter(partial(file.read, _CHUNK_BYTES), b""), "headers": headers}
        try:
            _answer(client, "PUT", f"files/{digest}", lambda _: None, options)
        except (BadInputError, UnavailableError) as error:
            raise type(error)(f"Cannot send {path}. {error}") from error
    return digest


def apply_sweeps(settings: Settings, server: str, requests: Sequence[SweepRequest]) -> None:
    with _connect(settings, server) as client:
        _call(client, "PUT", "sweeps", json={"sweeps": [each.model_dump(mode="json") for each in requests]})


def repro(settings: Settings, server: str, result_id: int, culprit: str | None, as_report: bool) -> str:
    path, query = f"results/{result_id}/{'report' if as_report else 'repro'}", {"culprit": culprit} if culprit else {}
    with _connect(settings, server) as client:
        return str(_answer(client, "GET", path, lambda response: response.text, {"params": query}))


@contextmanager
def remote_shrinking(settings: Settings, server: str, result_id: int, seconds: float | None) -> Iterator[Shrinking]:
    path = f"results/{result_id}/shrink"
    with _connect(settings, server) as client:
        job = RemoteJob(client, _call(client, "POST", path, params={"seconds": seconds} if seconds else {})["id"])
        stop, cancel = (partial(_call, client, "POST", each) for each in (f"{path}/stop", f"jobs/{job.id}/cancel"))
        yield Shrinking(lambda: ShrinkView.model_validate(job.get(path)), job.view, stop, cancel)


def _connect(settings: Settings, server: str) -> httpx.Client:
    if not server.startswith(("http://", "https://")):
        raise BadInputError(f"--server takes a URL such as http://127.0.0.1:8000, not {server!r}.")
    token = settings.token.get_secret_value() if settings.token else ""
    if not token or not (token.isascii() and token.isprintable()):
        raise NotSignedInError("Set CANITRACE_TOKEN to a token of that server.")
    try:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        return httpx.Client(base_url=f"{server.rstrip('/')}/api/v1/", headers=headers, timeout=_TIMEOUT)
    except httpx.InvalidURL as error:
        raise BadInputError(f"--server is not a URL: {error}") from error


def _call(client: httpx.Client, method: str, path: str, **options: Any) -> Any:
    return _answer(client, method, path, httpx.Response.json, options)


def _answer(
    client: httpx.Client, method: str, path: str, read: Callable[[httpx.Response], Any], options: dict[str, Any]
) -> Any:
    server = client.base_url.netloc.decode()
    try:
        response = client.request(method, path, **options)
    except httpx.HTTPError as error:
        raise UnavailableError(f"The server {server} cannot be reached: {error}") from error
    return _read(response, read)


def _read(response: httpx.Response, read: Callable[[httpx.Response], Any]) -> Any:
    server = response.url.netloc.decode()
    try:
        if response.is_success:
            return read(response)
        message = f"The server refused: {response.json()['detail']}"
    except (ValueError, KeyError, TypeError):
        raise UnavailableError(f"{server} answered {response.status_code}, and not as canitrace does.") from None
    refused = response.is_client_error and response.status_code != httpx.codes.TOO_MANY_REQUESTS
    raise BadInputError(message) if refused else UnavailableError(message)
