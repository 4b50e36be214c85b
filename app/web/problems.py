"""The one error format of the REST API, and the status that each kind of refusal gets."""

from collections.abc import Callable, Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from app import errors
from app.rules.text import clean
from app.services.requests import describe_problems

ErrorPage = Callable[[Request, int, str], Response]

# Most specific first.
_STATUSES: dict[type[Exception], int] = {
    errors.TooLargeError: 413,
    errors.NotFoundError: 404,
    errors.BadInputError: 422,
    errors.QuotaError: 429,
    errors.NotSignedInError: 401,
    errors.ForbiddenError: 403,
    errors.UnavailableError: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}, 503: {"Retry-After": "5"}}
_FOR_PROGRAMS = ("/api/v1", "/healthz", "/readyz", "/metrics")


class Problem(BaseModel):
    detail: str = Field(description="What is wrong, in a sentence that can be shown as it is.")


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"detail": clean(detail, 4000)}, status, headers or _HEADERS.get(status))


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def install(app: FastAPI, error_page: ErrorPage) -> None:
    def answer(request: Request, error: Exception) -> Response:
        status, detail = _describe(error)
        if request.scope["path"].startswith(_FOR_PROGRAMS):
            return problem(status, detail, error.headers if isinstance(error, HTTPException) else None)
        return error_page(request, status, clean(detail, 4000))

    for kind in (errors.CanitraceError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, answer)


def _describe(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, describe_problems(error.errors())
    if isinstance(error, errors.CanitraceError):
        return status_of(error), str(error)
    return 500, "This is a fault in canitrace. The server's log has the details."
