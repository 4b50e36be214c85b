"""The pages for sweeps, changes, comparing and bisecting."""

from fastapi import APIRouter

router = APIRouter()
