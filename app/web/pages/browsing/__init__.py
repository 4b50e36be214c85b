"""The matrix, and the pages for models, results, jobs and the service itself."""

from fastapi import APIRouter

from app.web.pages.browsing import causes, environments, jobs, matrix, models, results, submitting, tokens, workers

router = APIRouter()
for module in (matrix, models, results, causes, submitting, jobs, environments, workers, tokens):
    router.include_router(module.router)
