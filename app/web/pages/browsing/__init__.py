"""The matrix, and the pages for models, results, jobs and the service itself."""

from fastapi import APIRouter

from app.web.pages.browsing import jobs, matrix, results, submitting

router = APIRouter()
for module in (matrix, results, submitting, jobs):
    router.include_router(module.router)
