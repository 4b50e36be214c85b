"""A traced TorchScript graph as one of fx, which can be cut into pieces."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch

from ...graphs.fx import FRAMES
from ...locations import frames_in

_SEQUENCES = {"prim::ListConstruct": list, "prim::TupleConstruct": tuple}


def as_fx(traced: Any, weights: Sequence[Any]) -> Any:
    """`weights` are its last inputs, and become the module's own. Raises NotImplementedError for control flow."""
    graph = torch.fx.Graph()
    held: dict[str, Any] = {}
    made: dict[int, Any] = {}

    def constant(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        held[name := f"held{len(held)}"] = value
        return graph.get_attr(name)

    inputs = list(traced.inputs())
    count = len(inputs) - len(weights)
    for place, value in enumerate(inputs):
        made[value.unique()] = graph.placeholder(f"given{place}") if place < count else constant(weights[place - count])
    for node in traced.nodes():
        kind, operands, outputs = node.kind(), [made[it.unique()] for it in node.inputs()], list(node.outputs())
        if kind == "prim::Constant":
            result = constant(outputs[0].toIValue())
        elif kind in _SEQUENCES:
            result = _SEQUENCES[kind](operands)
        elif kind.endswith("Unpack"):
            result = operands[0]
        else:
            result = _call(graph, node, operands)
        if len(outputs) == 1 and not kind.endswith("Unpack"):
            made[outputs[0].unique()] = result
            continue
        for place, value in enumerate(outputs):
            is_node = isinstance(result, torch.fx.Node)
            made[value.unique()] = graph.call_function(operator.getitem, (result, place)) if is_node else result[place]
    graph.output(tuple(made[value.unique()] for value in traced.outputs()))
    return torch.fx.GraphModule(held, graph)


def _call(graph: Any, node: Any, operands: list[Any]) -> Any:
    if node.schema() == "(no schema)" or list(node.blocks()):
        raise NotImplementedError(f"a graph with {node.kind()} cannot be cut into pieces")
    schema = torch._C.parse_schema(node.schema())
    space, name = node.kind().split("::")
    target = getattr(getattr(getattr(torch.ops, space), name), schema.overload_name or "default")
    pairs = list(zip(schema.arguments, operands))
    args = tuple(value for argument, value in pairs if not argument.kwarg_only)
    call = graph.call_function(target, args, {argument.name: value for argument, value in pairs if argument.kwarg_only})
    call.meta[FRAMES] = frames_in(node.sourceRange())[::-1]
    path = node.scopeName().rsplit("/", 1)[-1].partition("::")[2]
    call.meta["nn_module_stack"] = {path: (path, "")} if path else {}
    return call
