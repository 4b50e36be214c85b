"""Routes for sweeps, changes, comparing and bisecting."""

from fastapi import APIRouter

from app.web.api.sweeping import bisects, changes, comparing, runs, sweeps

router = APIRouter()
for module in (sweeps, runs, changes, comparing, bisects):
    router.include_router(module.router)
