"""The REST API: a module per noun."""

from fastapi import APIRouter

from app.web.api import (
    causes,
    diagnoses,
    environments,
    graphs,
    jobs,
    matrix,
    models,
    results,
    suites,
    sweeping,
    tokens,
    workers,
)
from app.web.auth import READER_REQUIRED
from app.web.problems import REFUSALS

router = APIRouter(prefix="/api/v1", dependencies=[READER_REQUIRED], responses=REFUSALS)
for module in (
    jobs,
    results,
    diagnoses,
    matrix,
    graphs,
    causes,
    models,
    suites,
    sweeping,
    environments,
    workers,
    tokens,
):
    router.include_router(module.router)
