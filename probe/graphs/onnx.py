"""Graphs of ONNX."""

from __future__ import annotations

import ast
import contextlib
import importlib
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import torch

from ..contract import Graph, Node
from ..locations import frames_in, source_of
from .text import arguments, stable

_DTYPES = {"FLOAT": "float32", "DOUBLE": "float64"}
_SMALL_TENSOR = 8


@contextlib.contextmanager
def noting_onnx_sources(sources: dict[str, str]) -> Iterator[None]:
    """By a node's name. The older exporter knows them, and leaves them out of its file."""
    write = getattr(getattr(torch._C, "Graph", None), "_export_onnx", None)

    def note(block: Any) -> None:
        for node in block.nodes():
            source = source_of(reversed(frames_in(node.sourceRange())))
            sources.update({value.debugName(): source for value in node.outputs()})
            for inner in node.blocks():
                note(inner)

    def noting(graph: Any, *args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):
            note(graph)
        return write and write(graph, *args, **kwargs)

    with mock.patch.object(torch._C.Graph, "_export_onnx", noting) if write else contextlib.nullcontext():
        yield


def read_onnx(file: str, sources: Mapping[str, str] | None = None) -> Graph:
    onnx = importlib.import_module("onnx")
    model = onnx.load(file, load_external_data=False)
    weights = {item.name: _type(onnx, item.data_type, list(item.dims)) for item in model.graph.initializer}
    with contextlib.suppress(Exception):
        model = onnx.shape_inference.infer_shapes(model)
    nodes = list(_nodes(onnx, model.graph, "", weights))
    for function in model.functions:
        nodes += _calls(onnx, function.node, f"{function.domain}.{function.name}", {})
    for node in nodes if sources else ():
        node.source = node.source or (sources or {}).get(node.name, "")
    # The weights would be most of the text.
    del model.graph.initializer[:]
    return Graph(nodes, stable(onnx.printer.to_text(model)))


def _nodes(onnx: Any, graph: Any, subgraph: str, known: dict[str, tuple[str, str]]) -> Iterator[Node]:
    types = dict(known)
    for value in [*graph.input, *graph.value_info, *graph.output]:
        tensor = value.type.tensor_type
        sizes = [dim.dim_param or (dim.dim_value if dim.HasField("dim_value") else "?") for dim in tensor.shape.dim]
        types[value.name] = _type(onnx, tensor.elem_type, sizes if tensor.HasField("shape") else None)
    constants = [item.name for item in graph.initializer]
    named = [(value.name, "input") for value in graph.input if value.name not in constants]
    for name, kind in named + [(name, "constant") for name in constants]:
        shape, dtype = types.get(name, ("", ""))
        yield Node(name, kind, name, shape=shape, dtype=dtype, subgraph=subgraph)
    yield from _calls(onnx, graph.node, subgraph, types)
    results, inputs = _operands([value.name for value in graph.output], _makers(graph.node))
    yield Node("(return)", "output", "output", arguments(results), inputs, subgraph=subgraph)


def _name(node: Any) -> str:
    """That of its first output. Optional ones that nothing reads have none."""
    return str(next(filter(None, node.output), node.name))


def _makers(nodes: Any) -> dict[str, tuple[str, int]]:
    return {name: (_name(node), index) for node in nodes for index, name in enumerate(node.output) if name}


def _operands(names: list[str], makers: dict[str, tuple[str, int]]) -> tuple[list[str], list[str]]:
    found = [makers.get(name, (name, 0)) for name in names]
    texts = [f"{maker}[{index}]" if index else maker or "None" for maker, index in found]
    return texts, list(dict.fromkeys(maker for maker, _ in found if maker))


def _calls(onnx: Any, nodes: Any, subgraph: str, types: dict[str, tuple[str, str]]) -> Iterator[Node]:
    makers = _makers(nodes)
    for node in nodes:
        operands, inputs = _operands(list(node.input), makers)
        meta = {entry.key: entry.value for entry in getattr(node, "metadata_props", ())}
        results = [types[name] for name in node.output if name in types]
        settings = [f"{item.name}={_attribute(onnx, item)}" for item in node.attribute if not item.HasField("g")]
        yield Node(
            name=_name(node),
            kind="constant" if node.op_type == "Constant" else "call",
            operator=f"{node.domain or 'onnx'}.{node.op_type}",
            arguments=arguments([*operands, *settings]),
            inputs=inputs,
            shape="; ".join(shape for shape, _ in results),
            dtype="; ".join(dtype for _, dtype in results),
            module=_module(node.name, meta),
            source=source_of(frames_in(meta.get("pkg.torch.onnx.stack_trace", ""))),
            subgraph=subgraph,
        )
        for item in node.attribute:
            if item.HasField("g"):
                yield from _nodes(onnx, item.g, f"{subgraph}/{_name(node)}:{item.name}".lstrip("/"), types)


def _module(node_name: str, meta: dict[str, str]) -> str:
    """The dynamo exporter lists a node's scopes, ending with its own name; the older one puts them in the name."""
    if "pkg.torch.onnx.name_scopes" in meta:
        scopes = ast.literal_eval(meta["pkg.torch.onnx.name_scopes"])
        return str(scopes[-2]) if len(scopes) > 1 else ""
    scopes = node_name.split("/")[1:-1]
    # A list's item repeats the list's name, as in /blocks/blocks.1/.
    return ".".join(scope for scope, inner in zip(scopes, [*scopes[1:], ""]) if not inner.startswith(f"{scope}."))


def _attribute(onnx: Any, item: Any) -> str:
    if not item.HasField("t"):
        value = onnx.helper.get_attribute_value(item)
        return repr(value.decode(errors="replace") if isinstance(value, bytes) else value)
    if item.t.ByteSize() <= 16 * _SMALL_TENSOR and not item.t.external_data:
        return str(onnx.numpy_helper.to_array(item.t).tolist())
    return f"tensor{list(item.t.dims)}"


def _type(onnx: Any, element: int, sizes: list[Any] | None) -> tuple[str, str]:
    name = onnx.TensorProto.DataType.Name(element) if element else ""
    return "" if sizes is None else "[" + ", ".join(map(str, sizes)) + "]", _DTYPES.get(name, name.lower())
