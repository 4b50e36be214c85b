"""Graphs of torch.fx, which dynamo and export also produce."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import torch

from ..contract import Graph, Node
from ..locations import Frame, frames_in, frames_now, model_frame, source_of
from .text import arguments, stable

# Our own key in a node's `meta`, as a later capture reads `stack_trace`.
FRAMES = "canitrace_frames"
_KINDS = {"placeholder": "input", "get_attr": "constant", "output": "output"}
_ROOT = re.compile(r"^(L\['args'\]\.\d+|L\['\w+'\]|L__self__|G\['\w+'\]|fn)[._]*")
_CHILD = re.compile(r"\._modules\['([^']+)'\]|\[(\d+)\]")


@contextlib.contextmanager
def noting_fx_sources() -> Iterator[None]:
    """Symbolic tracing keeps no source lines. Those of its own switch leave out a model that is a function."""
    create_node = torch.fx.proxy.TracerBase.create_node

    def noting(*args: Any, **kwargs: Any) -> Any:
        node = create_node(*args, **kwargs)
        if node.op.startswith("call") and (frame := model_frame(frames_now(below="trace"))):
            node.meta[FRAMES] = [frame]
        return node

    with mock.patch.object(torch.fx.proxy.TracerBase, "create_node", noting):
        yield


def frames_of_node(node: Any) -> list[Frame]:
    frames: list[Frame] = node.meta.get(FRAMES) or frames_in(node.meta.get("stack_trace") or "")
    return frames


def read_fx(module: Any, exported: Any = None) -> Graph:
    lifted: dict[str, str] = {}
    if exported is not None:
        signature = exported.graph_signature
        for table in ("inputs_to_parameters", "inputs_to_buffers", "inputs_to_lifted_tensor_constants"):
            lifted.update(getattr(signature, table, None) or {})
    text = module.print_readable(print_output=False) if exported is None else str(exported)
    return Graph(list(_nodes(module, "", lifted)), stable(text))


def read_symbolic(module: Any, named_arguments: Mapping[str, Any]) -> Graph:
    """Symbolic tracing records no shapes, so they come from one more run."""
    with contextlib.suppress(Exception), torch.no_grad():
        _ShapeRecorder(module, named_arguments).run()
    return read_fx(module)


class _ShapeRecorder(torch.fx.Interpreter):
    def __init__(self, module: Any, named_arguments: Mapping[str, Any]) -> None:
        super().__init__(module)
        self._arguments = named_arguments

    def placeholder(self, target: str, args: Any, kwargs: Any) -> Any:
        return self._arguments[target] if target in self._arguments else args[0]

    def run_node(self, node: Any) -> Any:
        result = super().run_node(node)
        node.meta["measured"] = _shapes_and_dtypes(result)
        return result


def _nodes(module: Any, subgraph: str, lifted: Mapping[str, str]) -> Iterator[Node]:
    for node in module.graph.nodes:
        meta = node.meta
        shape, dtype = meta.get("measured") or _shapes_and_dtypes(meta.get("val", meta.get("example_value")))
        parts = [*map(_argument, node.args), *(f"{key}={_argument(value)}" for key, value in node.kwargs.items())]
        is_weight = node.name in lifted or (node.op == "placeholder" and re.search("_(parameters|buffers)_", node.name))
        yield Node(
            name=node.name,
            kind="constant" if is_weight else _KINDS.get(node.op, "call"),
            operator=lifted.get(node.name) or name_of_operator(module, node),
            arguments=arguments(parts),
            inputs=[item.name for item in node.all_input_nodes],
            shape=shape,
            dtype=dtype,
            module=module_of(node),
            source=source_of(frames_of_node(node)),
            subgraph=subgraph,
        )
    used = {node.target for node in module.graph.nodes if node.op in ("get_attr", "call_module")}
    for name, child in module.named_children():
        if isinstance(child, torch.fx.GraphModule) and name in used:
            yield from _nodes(child, f"{subgraph}.{name}".lstrip("."), {})


def name_of_operator(module: Any, node: Any) -> str:
    target = node.target
    if node.op == "call_module":
        return type(module.get_submodule(target)).__name__
    if node.op == "call_method":
        return f"Tensor.{target}"
    if isinstance(target, str):
        return target
    if isinstance(target, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return str(target)
    home = (getattr(target, "__module__", None) or "").replace("torch._C._nn", "torch.nn.functional")
    name = getattr(target, "__name__", type(target).__name__)
    return f"{home.removeprefix('_').removeprefix('torch.ops.')}.{name}".lstrip(".")


def _argument(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"tensor{list(value.shape)}"
    return repr(value)


def module_of(node: Any) -> str:
    is_leaf = node.op == "call_module" and not node.meta.get("nn_module_stack")
    return str(node.target) if is_leaf else _path(node.meta)


def _path(meta: Mapping[str, Any]) -> str:
    stack = meta.get("nn_module_stack")
    if not stack:
        return ""
    paths = [str(entry[0] if isinstance(entry, tuple) else key) for key, entry in stack.items()]
    # A module that is only a global, called from inside the model's own, counts as part of its caller.
    path = ([each for each in paths if not each.startswith("G[")] or paths)[-1]
    path = re.sub(r"getattr\((.*?), '(\w+)'\)", r"\1.\2", path)
    return _ROOT.sub("", _CHILD.sub(lambda found: f".{found[1] or found[2]}", path))


def _shapes_and_dtypes(value: Any) -> tuple[str, str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        parts = [part for part in map(_shapes_and_dtypes, value) if part[1]]
        return "; ".join(shape for shape, _ in parts if shape), "; ".join(dtype for _, dtype in parts)
    if isinstance(value, torch.Tensor):
        ragged = value.is_nested and value.layout == torch.strided
        shape = "nested" if ragged else "[" + ", ".join(map(str, value.shape)) + "]"
        return shape, str(value.dtype).removeprefix("torch.")
    numbers = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
    return "", type(value).__name__.removeprefix("Sym").lower() if isinstance(value, numbers) else ""
