"""The HTML pages."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

router = APIRouter()


def error_page(request: Request, status: int, detail: str) -> Response:
    return PlainTextResponse(detail, status)
