"""Captured graphs, stored compressed and once when identical."""

import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from canitrace.app.errors import NotFoundError, TooLargeError
from canitrace.app.rules.adapters import adapter_of
from canitrace.app.rules.chunks import in_parts
from canitrace.app.store.blobs import digest_of
from canitrace.app.store.database import upsert
from canitrace.app.store.tables.diagnoses import DiagnosisGraph
from canitrace.app.store.tables.results import ResultGraph, StoredGraph
from canitrace.probe.contract import Graph

# What one request may unpack in the web process. A node takes 2 KB there, and text up to eight times its length.
_MOST_NODES_SHOWN = 50_000
_MOST_BYTES_SHOWN = 20_000_000
_AT_ONCE = 2**12


@dataclass(frozen=True)
class PackedGraph:
    digest: str
    node_count: int
    compressed: bytes


def pack(graph: Graph) -> PackedGraph:
    """The slow part of storing, which can be done before a transaction begins."""
    content = adapter_of(Graph).dump_json(graph)
    return PackedGraph(digest_of(content), len(graph.nodes), zlib.compress(content))


def store(session: Session, packed: PackedGraph) -> int:
    """It stays locked until the commit, so that it is not taken for unused."""
    stored = (
        select(StoredGraph.id).where(StoredGraph.digest == packed.digest).with_for_update(read=True, key_share=True)
    )
    while (graph_id := session.scalar(stored)) is None:
        session.execute(upsert(session, StoredGraph).values(vars(packed)).on_conflict_do_nothing())
    return graph_id


def find(session: Session, graph_id: int) -> StoredGraph:
    stored = session.get(StoredGraph, graph_id)
    if stored is None:
        raise NotFoundError(f"There is no graph {graph_id}.")
    return stored


def load(session: Session, graph_id: int) -> Graph:
    return adapter_of(Graph).validate_json(zlib.decompress(find(session, graph_id).compressed))


def load_to_show(session: Session, graph_id: int) -> Graph:
    require_showable(session, [graph_id])
    return load(session, graph_id)


def require_showable(session: Session, graph_ids: Collection[int]) -> None:
    """For the web process. Commands take a graph of any size."""
    stored = [find(session, graph_id) for graph_id in graph_ids]
    sizes = accumulate(len(part) for each in stored for part in json_in_parts(each.compressed))
    if sum(each.node_count for each in stored) > _MOST_NODES_SHOWN or any(size > _MOST_BYTES_SHOWN for size in sizes):
        raise TooLargeError(
            f"The server shows up to {_MOST_NODES_SHOWN:,} nodes and {_MOST_BYTES_SHOWN / 1e6:g} MB of graphs at once. "
            f"Use `canitrace graph RESULT` there, or download /api/v1/graphs/{min(graph_ids)}."
        )


def json_in_parts(compressed: bytes) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    return (stream.decompress(compressed[start : start + _AT_ONCE]) for start in range(0, len(compressed), _AT_ONCE))


def remove_unused(session: Session) -> None:
    unused = [~exists().where(link.graph_id == StoredGraph.id) for link in (ResultGraph, DiagnosisGraph)]
    # Looked at again once they are locked, as a result may have come to use one meanwhile.
    for some in in_parts(
        session.scalars(select(StoredGraph.id).where(*unused).with_for_update(skip_locked=True)).all()
    ):
        session.execute(delete(StoredGraph).where(StoredGraph.id.in_(some), *unused))
