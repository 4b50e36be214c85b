"""The pages for a graph, and for the difference between two."""

from fastapi import APIRouter

router = APIRouter()
