"""The pages for a graph, and for the difference between two."""

from fastapi import APIRouter

from app.web.pages.graphing import diff, graph

router = APIRouter()
for module in (graph, diff):
    router.include_router(module.router)
