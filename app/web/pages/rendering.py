"""Turns a template into a response."""

import re
import secrets
from collections.abc import Iterable
from enum import Enum
from functools import cache, partial
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from canitrace.app.resources import resource_folder
from canitrace.app.rules import speed
from canitrace.app.rules.all_clear import in_lines
from canitrace.app.rules.verdicts import ABOUT_THE_BACKEND, LOAD_WORDING, WHOSE_FAULT, WORDING
from canitrace.app.services.tokens import ANONYMOUS
from canitrace.app.store.tables.tokens import Role
from canitrace.app.web import auth
from canitrace.app.web.pages.formats import FILTERS, highlighted_lines, long_text
from canitrace.probe.contract import MAX_CALLS, Device, Scenario, Verdict
from canitrace.probe.contract.backends import BACKENDS, ordered, runnable


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource_folder("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        FILTERS, gap_lines=in_lines, highlighted_lines=highlighted_lines, long_text=long_text, zip=zip
    )
    templates.globals.update(
        WORDING=WORDING,
        LOAD_WORDING=LOAD_WORDING,
        WHOSE_FAULT=WHOSE_FAULT,
        ABOUT_THE_BACKEND=ABOUT_THE_BACKEND,
        MAX_CALLS=MAX_CALLS,
        SPEED_HEADINGS=list(speed.HEADINGS),
        BACKENDS=list(BACKENDS),
        runnable=runnable,
        with_backends=lambda stored: ordered([*BACKENDS, *stored]),
        SCENARIOS=list(Scenario),
        DEVICES=list(Device),
        VERDICTS=list(Verdict),
        url=url,
    )
    return templates


def render(request: Request, template: str, /, status: int = 200, **context: Any) -> Response:
    actor = getattr(request.state, "actor", ANONYMOUS)
    shared = {
        "request": request,
        "actor": actor,
        "signed_in": actor is not ANONYMOUS,
        "may_submit": actor.may(Role.SUBMITTER),
        "csrf_token": auth.csrf_token(request),
        "form_key": secrets.token_hex(16),
        "here": partial(here, request),
    }
    pieces = _templates().get_template(template).generate(shared | context)
    # A refused form echoes what was sent, which may not be valid Unicode.
    return HTMLResponse(
        b"".join(piece.encode(errors="replace") for piece in pieces), status, {"Cache-Control": "private, no-cache"}
    )


def redirect(location: str) -> Response:
    return RedirectResponse(location, 303)


def url(path: str, /, **parameters: Any) -> str:
    """Parameters that are None, False or empty are left out, and a list repeats its name."""
    pairs = [(name, _as_text(each)) for name, value in parameters.items() for each in _values(value)]
    return f"{path}?{urlencode(pairs)}" if pairs else path


def here(request: Request, path: str | None = None, /, **changes: Any) -> str:
    """This page's address with some parameters changed, or its parameters on another path."""
    kept = {name: request.query_params.getlist(name) for name in request.query_params}
    return url(path or quote(request.scope["path"]), **(kept | changes))


def on_this_site(location: str) -> str:
    return location if re.fullmatch(r"/(?![/\\])[!-~]*", location) else "/"


def _values(value: Any) -> Iterable[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    return [each for each in values if each is not None and each is not False and each != ""]


def _as_text(value: Any) -> str:
    return "true" if value is True else str(value.value if isinstance(value, Enum) else value)
