"""Diagnosing a result from its page."""

from fastapi import APIRouter

router = APIRouter()
