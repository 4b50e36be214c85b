"""A graph: its drawing, its table, its counts and its text."""

import re
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.rules.graphs import operators
from app.rules.graphs.sheets import BOXES_ON_A_SHEET
from app.rules.graphs.wiring import Wiring
from app.services import graphs
from app.services.graphs import layout, views
from app.services.graphs.views import LevelQuery, NodeFilter
from app.web.api.downloads import download
from app.web.context import LARGEST_ID, Cursor, Id, Reading
from app.web.pages.rendering import render, url
from probe.contract import Graph

router = APIRouter(prefix="/graphs/{graph_id}")

_ROWS_ON_A_PAGE = 200
_LINES_ON_A_PAGE = 5_000
_RESULTS_LISTED = 5
# Stored text has no control characters, but may have these two.
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


class PageQuery(NodeFilter, LevelQuery):
    result: int | None = Field(default=None, ge=0, le=LARGEST_ID)
    view: Literal["drawing", "operators", "counts", "text"] = "drawing"
    # An exported model's first pages would hold nothing else.
    weights: bool = False


@router.get("")
def graph_page(graph_id: Id, query: Annotated[PageQuery, Query()], request: Request, session: Reading) -> Response:
    graph = graphs.load(session, graph_id)
    capture = None if query.result is None else views.capture(session, query.result, graph_id)
    shown = {"drawing": _drawing, "operators": _operators, "counts": _counts, "text": _text}[query.view](graph, query)
    return render(
        request,
        f"graphing/{query.view}.html",
        graph_id=graph_id,
        query=query,
        capture=capture,
        captures=[] if capture else views.captures_of(session, graph_id, _RESULTS_LISTED),
        operator_count=sum(node.kind == "call" for node in graph.nodes),
        link=partial(url, f"/graphs/{graph_id}", result=query.result),
        **shown,
    )


@router.get("/drawing.svg")
def drawing_file(graph_id: Id, query: Annotated[PageQuery, Query()], request: Request, session: Reading) -> Response:
    drawn = render(request, "graphing/drawing.svg", link=None, **_drawing(graphs.load(session, graph_id), query))
    return download(_NOT_IN_XML.sub("\ufffd", bytes(drawn.body).decode()), "image/svg+xml", f"graph-{graph_id}.svg")


@router.get("/nodes/{index}")
def node_panel(graph_id: Id, index: Id, request: Request, session: Reading, result: Cursor = None) -> Response:
    """A piece of the drawing's page, which a click on a box fetches."""
    detail = views.node_detail(Wiring(graphs.load(session, graph_id)), index)
    return render(request, "graphing/node.html", detail=detail, link=partial(url, f"/graphs/{graph_id}", result=result))


def _drawing(graph: Graph, query: PageQuery) -> dict[str, Any]:
    wiring = Wiring(graph)
    level, view = views.open_level(wiring, query)
    owner = wiring.owners.get(level.subgraph)
    return {
        "level": level,
        "sheet": view,
        "limit": BOXES_ON_A_SHEET,
        "layout": layout.lay_out(view.boxes, view.arrows),
        "line_height": layout.LINE_HEIGHT,
        "counts": operators.counts(graph.nodes[index] for index in level.calls),
        "subgraphs": [name for name in wiring.owners if name],
        "owner": owner,
        "detail": None if query.node is None else views.node_detail(wiring, query.node),
        "chosen": None if query.node is None else views.shown_as(wiring, query.node),
    }


def _operators(graph: Graph, query: PageQuery) -> dict[str, Any]:
    nodes, total = views.nodes(graph, query, query.offset, _ROWS_ON_A_PAGE)
    return {"nodes": nodes, "total": total, "limit": _ROWS_ON_A_PAGE}


def _counts(graph: Graph, query: PageQuery) -> dict[str, Any]:
    return {"counts": operators.counts(views.matching(graph, query).nodes), "limit": _ROWS_ON_A_PAGE}


def _text(graph: Graph, query: PageQuery) -> dict[str, Any]:
    lines = graph.text.splitlines()
    return {"text": "\n".join(lines[query.offset :][:_LINES_ON_A_PAGE]), "total": len(lines), "limit": _LINES_ON_A_PAGE}
