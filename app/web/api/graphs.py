from fastapi import APIRouter

from app.services import graphs
from app.web.context import Id, Reading
from probe.contract import Graph

router = APIRouter(prefix="/graphs", tags=["graphs"])


@router.get("/{graph_id}", summary="A captured graph")
def get_graph(graph_id: Id, session: Reading) -> Graph:
    return graphs.load(session, graph_id)
