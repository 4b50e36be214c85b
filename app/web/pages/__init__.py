"""The HTML pages: a module for each thing that the product does."""

from fastapi import APIRouter

from canitrace.app.web.auth import READER_REQUIRED
from canitrace.app.web.pages import (
    api_docs,
    badges,
    bisect,
    causes,
    compare,
    diagnoses,
    environments,
    graphs,
    jobs,
    matrix,
    models,
    results,
    shrinks,
    signing_in,
    sweeps,
    tokens,
    workers,
)
from canitrace.app.web.pages.once import ONCE, Settling
from canitrace.app.web.pages.signing_in import error_page

__all__ = ["Settling", "error_page", "router"]

router = APIRouter()
router.include_router(signing_in.router)
for module in (
    matrix,
    models,
    results,
    causes,
    jobs,
    environments,
    workers,
    tokens,
    graphs,
    sweeps,
    compare,
    bisect,
    badges,
    diagnoses,
    shrinks,
    api_docs,
):
    router.include_router(module.router, dependencies=[READER_REQUIRED, ONCE])
