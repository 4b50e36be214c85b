"""Who is making a request: the bearer of a token, a signed-in browser, or anyone where the dashboard is public."""

import hmac
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.errors import ForbiddenError, NotSignedInError
from app.services import tokens
from app.services.tokens import Actor
from app.store.tables.tokens import Role
from app.web.context import service_of

CSRF_FIELD = "csrf_token"
CSRF_HEADER = "X-CSRF-Token"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_bearer = HTTPBearer(auto_error=False, description="Make one with `canitrace token create`.")


def _identify(request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> Actor:
    service = service_of(request)
    service.database_check.require_answer()
    if bearer is not None:
        request.state.actor = actor = authenticate(request, bearer.credentials)
        return actor
    if secret := request.cookies.get(_cookie_name(request)):
        with service.database.read() as session:
            resumed = tokens.resume_session(session, secret)
        if resumed:
            request.state.actor, request.state.by_cookie = resumed, True
            return resumed
    if service.settings.public and request.method in SAFE_METHODS:
        return tokens.ANONYMOUS
    raise NotSignedInError("Sign in, or send the header `Authorization: Bearer TOKEN`.")


async def _reader(request: Request, actor: Annotated[Actor, Depends(_identify)]) -> Actor:
    # A browser sends its cookie whichever page made the request, so a change needs proof that the page was ours.
    if getattr(request.state, "by_cookie", False) and request.method not in SAFE_METHODS:
        proof = request.headers.get(CSRF_HEADER) or await _proof_in_form(request)
        if not isinstance(proof, str) or not hmac.compare_digest(proof.encode(), csrf_token(request).encode()):
            raise ForbiddenError("The form's CSRF token is missing or out of date. Reload the page and try again.")
    return actor


async def _proof_in_form(request: Request) -> object:
    # The form is read once, and by default a field over 1 MB is refused, which a pasted script may be.
    form = await request.form(max_part_size=int(service_of(request).settings.max_request_mb * 1e6))
    return form.get(CSRF_FIELD)


Reader = Annotated[Actor, Depends(_reader)]


async def _submitter(actor: Reader) -> Actor:
    actor.require(Role.SUBMITTER, "submit or change anything")
    return actor


async def _admin(actor: Reader) -> Actor:
    actor.require(Role.ADMIN, "do this")
    return actor


Submitter = Annotated[Actor, Depends(_submitter)]
Admin = Annotated[Actor, Depends(_admin)]
# For a router's `dependencies`, so that no route can forget it.
READER_REQUIRED = Depends(_reader)


def authenticate(request: Request, secret: str) -> Actor:
    service = service_of(request)
    address = request.client.host if request.client else ""
    with service.database.read() as session:
        return service.throttle.attempt(address, secret.strip(), lambda text: tokens.authenticate(session, text))


def sign_in(request: Request, response: Response, token_secret: str) -> None:
    service_of(request).database_check.require_answer()
    actor = authenticate(request, token_secret)
    with service_of(request).database.write() as session:
        secret = tokens.start_session(session, actor)
    response.set_cookie(
        _cookie_name(request),
        secret,
        max_age=int(tokens.SESSION_LIFE.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https",
    )


def sign_out(request: Request, response: Response) -> None:
    with service_of(request).database.write() as session:
        tokens.end_session(session, request.cookies.get(_cookie_name(request), ""))
    response.delete_cookie(_cookie_name(request))


def csrf_token(request: Request) -> str:
    secret = request.cookies.get(_cookie_name(request), "")
    return hmac.new(secret.encode(errors="replace"), b"csrf", "sha256").hexdigest()


def _cookie_name(request: Request) -> str:
    # Browsers share cookies between ports, and one machine may run several servers.
    return f"canitrace_{request.url.port or 'session'}"
