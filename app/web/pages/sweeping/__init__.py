"""The pages for sweeps, changes, comparing and bisecting, and the badges."""

from fastapi import APIRouter

from app.web.pages.sweeping import badges, bisects, changes, editing, sweeps

router = APIRouter()
for module in (changes, editing, sweeps, bisects, badges):
    router.include_router(module.router)
