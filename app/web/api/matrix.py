from fastapi import APIRouter

from app.services import matrix
from app.services.matrix import Matrix, MatrixQuery
from app.web.context import Reading

router = APIRouter(prefix="/matrix", tags=["matrix"])


@router.get("", summary="The latest results")
def get_matrix(session: Reading) -> Matrix:
    return matrix.matrix(session, MatrixQuery())
