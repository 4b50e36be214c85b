"""One graph, as REST, the pages and the command line show it."""

from dataclasses import dataclass

from pydantic import BaseModel, Field
from sqlalchemy import select, union
from sqlalchemy.orm import Session

from canitrace.app.errors import NotFoundError
from canitrace.app.rules.diagnosis.findings import Mark
from canitrace.app.rules.graphs import operators
from canitrace.app.rules.graphs.levels import Level
from canitrace.app.rules.graphs.sheets import BOXES_ON_A_SHEET, Arrow, Box, Sheet
from canitrace.app.rules.graphs.wiring import Wiring
from canitrace.app.rules.text import file_name
from canitrace.app.services import results
from canitrace.app.services.filters import Offset
from canitrace.app.services.results import GraphRef, ResultView
from canitrace.app.store.tables.diagnoses import DiagnosisGraph
from canitrace.app.store.tables.results import Result, ResultGraph
from canitrace.probe.contract import Device, Graph, Node, Scenario, Verdict

_MOST_NEIGHBOURS = 100


class Capture(BaseModel):
    """A result, and the graphs that it has."""

    id: int
    model: str
    model_id: int
    revision_id: int
    torch: str | None
    transformers: str | None
    backend: str
    scenario: Scenario
    device: Device
    verdict: Verdict
    summary: str
    graphs: list[GraphRef]
    workaround: str | None = Field(description="Set where only a run with this workaround captured the graphs.")


class NodeFilter(BaseModel):
    q: str = Field(default="", max_length=500, description="Words that must all be in the node's row, in either case.")
    module: str = Field(default="", description="Only this module and those inside it. The end of its path will do.")
    operator: str = Field(default="", description="Only this operator, spelled exactly.")
    subgraph: str = Field(default="", description="Only this subgraph.")
    weights: bool = Field(default=True, description="Whether weights and other constants are listed too.")


class LevelQuery(BaseModel):
    module: str = Field(default="", description="The module to open. Left out: the outermost.")
    subgraph: str = Field(default="", description="Left out: the main graph.")
    node: int | None = Field(default=None, ge=0, description="In place of the others: open wherever this node is.")
    unfold: bool = Field(default=False, description="Give each repeated layer a box of its own.")
    offset: Offset = 0


@dataclass
class NumberedNode(Node):
    """`index` is its position in the graph, from 0."""

    index: int = 0


@dataclass
class NodeDetail:
    """A node, and up to 100 of its neighbours on each side."""

    node: NumberedNode
    reads: list[NumberedNode]
    read_by: list[NumberedNode]
    reads_total: int
    read_by_total: int
    subgraphs: list[str]


@dataclass
class LevelView:
    """Up to 100 of a level's `total` boxes, from `offset` on, then those for values that come or go elsewhere."""

    module: str
    subgraph: str
    offset: int
    total: int
    boxes: list[Box]
    arrows: list[Arrow]


def capture(session: Session, result_id: int, graph_id: int | None = None) -> Capture:
    """With a graph's id, that graph must be one of the result's."""
    return with_graphs(results.find(session, result_id), graph_id)


def with_graphs(result: Result, graph_id: int | None = None) -> Capture:
    """Its own, or else those of its workaround."""
    view = results.view(result)
    for found in _captures(view):
        if found.graphs and graph_id in (None, *(graph.id for graph in found.graphs)):
            return found
    if graph_id is not None:
        raise NotFoundError(f"Result {result.id} has no graph {graph_id}.")
    return as_capture(view)


def as_capture(view: ResultView, **changes: object) -> Capture:
    return Capture.model_validate(vars(view) | {"workaround": None} | changes)


def mark_in(session: Session, result_id: int | None, graph_id: int) -> Mark | None:
    """Where the first operator that differs is, if this result's diagnosis found one in this graph."""
    view = None if result_id is None else results.view(results.find(session, result_id))
    mark = view and view.diagnosis and view.diagnosis.operator and view.diagnosis.operator.mark
    if not (view and isinstance(mark, Mark)):
        return None
    return mark if [graph.id for graph in view.graphs[mark.graph : mark.graph + 1]] == [graph_id] else None


def captures_of(session: Session, graph_id: int, limit: int, before: int | None = None) -> list[Capture]:
    """Newest first. Identical graphs are stored once, so several results may have it."""
    holders = (select(link.result_id).where(link.graph_id == graph_id) for link in (ResultGraph, DiagnosisGraph))
    holder = union(*holders).subquery().c.result_id
    links = select(holder) if before is None else select(holder).where(holder < before)
    newest = session.scalars(links.order_by(holder.desc()).limit(limit)).all()
    found = session.scalars(select(Result).where(Result.id.in_(newest)).order_by(Result.id.desc()))
    return [with_graphs(result, graph_id) for result in found]


def name_of_file(session: Session, graph_id: int, result_id: int | None) -> str:
    """Without its suffix. It is named for that result, or else for the newest that has the graph."""
    owners = captures_of(session, graph_id, 1) if result_id is None else [capture(session, result_id, graph_id)]
    about = [part for each in owners for part in (each.model, each.backend, each.torch and f"torch-{each.torch}")]
    return file_name(*about, "graph", graph_id)


def nodes(graph: Graph, wanted: NodeFilter, offset: int, limit: int) -> tuple[list[NumberedNode], int]:
    """A page of the nodes that match, and how many do."""
    found = _search(graph, wanted)
    return _numbered(graph.nodes, found[offset : offset + limit]), len(found)


def matching(graph: Graph, wanted: NodeFilter) -> Graph:
    return Graph([graph.nodes[index] for index in _search(graph, wanted)])


def node_detail(wiring: Wiring, index: int) -> NodeDetail:
    _require_node(wiring, index)
    operands, readers = wiring.operands[index], wiring.readers[index]
    return NodeDetail(
        node=_numbered(wiring.nodes, [index])[0],
        reads=_numbered(wiring.nodes, operands[:_MOST_NEIGHBOURS]),
        read_by=_numbered(wiring.nodes, readers[:_MOST_NEIGHBOURS]),
        reads_total=len(operands),
        read_by_total=len(readers),
        subgraphs=wiring.subgraphs_of(index),
    )


def open_level(wiring: Wiring, query: LevelQuery) -> tuple[Level, LevelView]:
    if query.node is None:
        module = next(iter(operators.modules_named(Graph(wiring.nodes), query.module)), query.module)
        level, position = Level(wiring, query.subgraph, module, query.unfold), query.offset
    else:
        _require_node(wiring, query.node)
        shown = shown_as(wiring, query.node)
        level = Level.around(wiring, shown, query.unfold)
        position = next((number for number, group in enumerate(level.groups) if shown in group.members), 0)
        position -= position % BOXES_ON_A_SHEET
    sheet = Sheet(level, position)
    return level, LevelView(level.module, level.subgraph, position, len(level.groups), sheet.boxes, sheet.arrows)


def shown_as(wiring: Wiring, index: int) -> int:
    """A weight has no box of its own, and is shown in that of its first reader."""
    readers = wiring.readers[index]
    return readers[0] if readers and wiring.nodes[index].kind == "constant" else index


def _search(graph: Graph, wanted: NodeFilter) -> list[int]:
    return operators.search(graph, wanted.q, wanted.module, wanted.operator, wanted.subgraph, wanted.weights)


def _captures(view: ResultView) -> list[Capture]:
    tried = (as_capture(view, graphs=each.graphs, workaround=each.name) for each in view.workarounds)
    return [as_capture(view), *tried]


def _require_node(wiring: Wiring, index: int) -> None:
    if index >= len(wiring.nodes):
        raise NotFoundError(f"There is no such node: this graph has {len(wiring.nodes):,}, counted from 0.")


def _numbered(found: list[Node], indices: list[int]) -> list[NumberedNode]:
    return [NumberedNode(**vars(found[index]), index=index) for index in indices]
