from fastapi import APIRouter

router = APIRouter(prefix="/causes", tags=["causes"])
