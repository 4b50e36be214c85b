"""A graph's drawing, table, counts and text, and the difference between two results' graphs."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from canitrace.app.errors import UnavailableError
from canitrace.app.rules.diagnosis.findings import Mark
from canitrace.app.rules.graphs import operators
from canitrace.app.rules.graphs.levels import Level
from canitrace.app.rules.graphs.sheets import BOXES_ON_A_SHEET
from canitrace.app.rules.graphs.wiring import Wiring
from canitrace.app.services.filters import Offset
from canitrace.app.services.graphs import diffs, layout, views
from canitrace.app.services.graphs.views import LevelQuery, NodeFilter
from canitrace.app.store import graphs
from canitrace.app.web.api.downloads import download
from canitrace.app.web.context import LARGEST_ID, Cursor, Id, Reading
from canitrace.app.web.pages.rendering import render, url
from canitrace.probe.contract import Graph

router = APIRouter()
_CHANGES_ON_A_PAGE = 300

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


@router.get("/graphs/{graph_id}")
def graph_page(graph_id: Id, query: Annotated[PageQuery, Query()], request: Request, session: Reading) -> Response:
    graph = graphs.load_to_show(session, graph_id)
    capture = None if query.result is None else views.capture(session, query.result, graph_id)
    mark = views.mark_in(session, query.result, graph_id)
    others = {"operators": _operators, "counts": _counts, "text": _text}
    show = others.get(query.view) or partial(_drawing, mark=mark)
    try:
        shown = show(graph, query)
    except UnavailableError as error:
        query = query.model_copy(update={"view": "operators", "offset": 0})
        shown = {**_operators(graph, query), "no_drawing": str(error)}
    return render(
        request,
        f"graphs/{query.view}.html",
        graph_id=graph_id,
        query=query,
        capture=capture,
        mark=mark,
        captures=[] if capture else views.captures_of(session, graph_id, _RESULTS_LISTED),
        operator_count=sum(node.kind == "call" for node in graph.nodes),
        file_name=views.name_of_file(session, graph_id, query.result),
        link=_link(graph_id, query),
        kept=_kept_across_tabs(graph, query, shown.get("level")),
        **shown,
    )


@router.get("/graphs/{graph_id}/drawing.svg")
def drawing_file(graph_id: Id, query: Annotated[PageQuery, Query()], request: Request, session: Reading) -> Response:
    drawing = _drawing(graphs.load_to_show(session, graph_id), query, views.mark_in(session, query.result, graph_id))
    drawn = render(request, "graphs/drawing.svg", link=None, **drawing)
    name = views.name_of_file(session, graph_id, query.result)
    return download(_NOT_IN_XML.sub("\ufffd", bytes(drawn.body).decode()), "image/svg+xml", f"{name}.svg")


@router.get("/graphs/{graph_id}/nodes/{index}")
def node_panel(
    graph_id: Id, index: Id, query: Annotated[PageQuery, Query()], request: Request, session: Reading
) -> Response:
    """A piece of the drawing's page, which a click on a box fetches."""
    detail = views.node_detail(Wiring(graphs.load_to_show(session, graph_id)), index)
    return render(request, "graphs/node.html", detail=detail, link=_link(graph_id, query))


def _link(graph_id: int, query: PageQuery) -> Callable[..., str]:
    """The search also goes along through the drawing, which has no use for it."""
    return partial(url, f"/graphs/{graph_id}", result=query.result, q=query.q)


def _kept_across_tabs(graph: Graph, query: PageQuery, level: Level | None) -> dict[str, Any]:
    kept = query.model_dump(include={"module", "subgraph", "operator", "weights", "unfold"})
    if level and query.node is not None:
        kept |= {"subgraph": level.subgraph, "module": level.module if level.steps != level.top else ""}
    # The tables may be searched for what the drawing cannot open.
    if not operators.counts(views.matching(graph, NodeFilter(module=kept["module"], subgraph=kept["subgraph"])).nodes):
        kept |= {"module": "", "subgraph": ""}
    return kept


def _drawing(graph: Graph, query: PageQuery, mark: Mark | None) -> dict[str, Any]:
    wiring = Wiring(graph)
    level, view = views.open_level(wiring, query)
    owner = wiring.owners.get(level.subgraph)
    groups, marked = level.groups[view.offset :][:BOXES_ON_A_SHEET], set(mark.nodes if mark else ())
    return {
        # By a box's position. A module's box is marked for what is in it.
        "differing": [place for place, group in enumerate(groups) if marked.intersection(group.members)],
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


@router.get("/diff")
def diff_page(
    request: Request, session: Reading, a: Cursor = None, b: Cursor = None, unfold: bool = False, offset: Offset = 0
) -> Response:
    if a is not None and b is not None:
        found = diffs.compare(session, a, b, fold=not unfold, to_show=True).page(offset, _CHANGES_ON_A_PAGE)
        return render(request, "graphs/diff.html", diff=found, unfold=unfold, offset=offset, limit=_CHANGES_ON_A_PAGE)
    given = b if a is None else a
    chosen = None if given is None else views.capture(session, given)
    choices = diffs.newest(session) if given is None else diffs.candidates(session, given)
    return render(request, "graphs/picker.html", chosen=chosen, choices=choices, a=a, b=b, in_order=diffs.in_order)
