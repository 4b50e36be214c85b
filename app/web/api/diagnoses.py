"""Routes for diagnoses, repro scripts and bug reports."""

from fastapi import APIRouter

router = APIRouter()
