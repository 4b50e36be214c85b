"""The matrix, and the pages for models, results, jobs and the service itself."""

from fastapi import APIRouter

router = APIRouter()
