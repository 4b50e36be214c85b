"""What every request passes before any route sees it: its Host, origin, size and text. And the security headers."""

import ipaddress
import logging
import re
import socket
import time
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from canitrace.app.errors import BadInputError
from canitrace.app.rules.request_bounds import check_json, json_in_ascii, unstorable_text
from canitrace.app.settings import Settings
from canitrace.app.web.posted_form import SAFE_METHODS
from canitrace.app.web.problems import SECURITY_HEADERS, answer, problem, status_of

_HOST = re.compile(r"(?P<name>[\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>\d{1,5}))?", re.ASCII)

_UPLOAD = re.compile("/api/v1/files/[0-9a-f]{64}")

log = logging.getLogger("canitrace.app.requests")


class Guards:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._hosts = {name.lower() for name in ("localhost", socket.gethostname(), *settings.allowed_hosts)}
        self._max_bytes = int(settings.max_request_mb * 1e6)
        self._too_large = f"The request is over the limit of {settings.max_request_mb:g} MB (CANITRACE_MAX_REQUEST_MB)."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, started, received = Request(scope), time.monotonic(), 0
        state = request.state
        is_json, body = "json" in request.headers.get("content-type", "json").lower(), bytearray()

        async def receive_checked() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_bytes:
                raise HTTPException(413, self._too_large)
            if is_json and message["type"] == "http.request":
                # Handed on whole, once it is known what parsing it will take.
                body.extend(message.get("body", b""))
                checked = b"" if message.get("more_body") else await run_in_threadpool(self._checked_json, body)
                return {**message, "body": checked}
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
                if cookie := getattr(state, "set_cookie", None):
                    MutableHeaders(scope=message).append("set-cookie", cookie)
                # Never the query string: the sign-in link has a token in it.
                fields = {"method": request.method, "path": scope["path"], "status": message["status"]}
                log.info("request", extra={**fields, "ms": round((time.monotonic() - started) * 1000)})
            await send(message)

        handler: ASGIApp = self._app
        if refusal := self._refusal(request):
            # Only a request of our own page is answered with a page.
            handler = answer(request, HTTPException(*refusal)) if refusal[0] == 413 else problem(*refusal)
        elif "\0" in scope["path"] or b"%00" in scope["query_string"]:
            handler = answer(request, BadInputError("The address holds a NUL character (%00)."))
        await handler(scope, receive if _is_upload(request) else receive_checked, send_with_headers)

    def _checked_json(self, body: bytearray) -> bytes:
        try:
            document = bytes(json_in_ascii(body, self._max_bytes))
            body.clear()
            check_json(document, "The request", self._max_bytes)
        except BadInputError as error:
            # FastAPI lets no other kind through while it reads a body.
            raise HTTPException(status_of(error), str(error)) from error
        if fault := unstorable_text(document):
            raise HTTPException(422, fault)
        return document

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        host = request.headers.get("host", "").lower()
        if not self._serves(host) and request.scope["path"] not in ("/healthz", "/readyz"):
            return 400, f"This server does not answer to the name {host[:100]!r}. Add it to CANITRACE_ALLOWED_HOSTS."
        if request.method not in SAFE_METHODS and _from_another_site(request, host):
            return 403, "Refused: the request comes from another site's page."
        length = request.headers.get("content-length", "0")
        if length.isdecimal() and (len(length) > 18 or (int(length) > self._max_bytes and not _is_upload(request))):
            return 413, self._too_large
        return None

    def _serves(self, host: str) -> bool:
        """DNS rebinding needs a name, so any address is safe to answer to."""
        match = _HOST.fullmatch(host)
        if match is None or int(match["port"] or 0) > 65535:
            return False
        try:
            ipaddress.ip_address(match["name"].strip("[]"))
        except ValueError:
            return match["name"] in self._hosts or "*" in self._hosts
        return True


def _is_upload(request: Request) -> bool:
    """Its route streams the body, once it has checked the token and limits of its own."""
    return request.method == "PUT" and _UPLOAD.fullmatch(request.scope["path"]) is not None


def _from_another_site(request: Request, host: str) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    try:
        return origin is not None and urlsplit(origin).netloc.lower() != host
    except ValueError:
        return True
