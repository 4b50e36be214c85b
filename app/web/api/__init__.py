"""The REST API: a module for each thing that the product does."""

from fastapi import APIRouter

from canitrace.app.web.api import (
    artifacts,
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
    suites,
    sweeps,
    tokens,
    uploads,
    workers,
)
from canitrace.app.web.auth import READER_REQUIRED
from canitrace.app.web.problems import REFUSALS

router = APIRouter(prefix="/api/v1", dependencies=[READER_REQUIRED], responses=REFUSALS)
for module in (
    jobs,
    results,
    artifacts,
    diagnoses,
    shrinks,
    matrix,
    graphs,
    causes,
    models,
    uploads,
    suites,
    sweeps,
    compare,
    bisect,
    environments,
    workers,
    tokens,
):
    router.include_router(module.router)
