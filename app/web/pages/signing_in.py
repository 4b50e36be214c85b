"""Signing in and out, and the page that a refused request gets."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from app.web import auth
from app.web.pages.rendering import here, on_this_site, redirect, render

router = APIRouter()


@router.get("/sign-in")
def sign_in_page(request: Request, token: str = "", next: str = "/") -> Response:
    if token:
        return sign_in(request, token, next)
    return render(request, "sign_in.html", next=next, problem=None)


@router.post("/sign-in")
def sign_in(request: Request, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/") -> Response:
    request.state.signing_in_for = next
    # The redirect also takes the link's token out of the address bar.
    response = redirect(on_this_site(next))
    auth.sign_in(request, response, token)
    return response


@router.post("/sign-out", dependencies=[auth.READER_REQUIRED])
def sign_out(request: Request) -> Response:
    response = redirect("/sign-in")
    auth.sign_out(request, response)
    return response


def error_page(request: Request, status: int, detail: str) -> Response:
    wanted = getattr(request.state, "signing_in_for", None)
    if wanted is None and status != HTTPStatus.UNAUTHORIZED:
        return render(request, "error.html", status, heading=HTTPStatus(status).phrase, detail=detail)
    asked_for = here(request, token=None) if request.method == "GET" else "/"
    problem = detail if wanted is not None or "authorization" in request.headers else None
    response = render(request, "sign_in.html", status, next=wanted or asked_for, problem=problem)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
