"""The REST API's own documentation."""

from fastapi import APIRouter

router = APIRouter()
