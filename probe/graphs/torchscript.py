"""Graphs of TorchScript."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

from ..contract import Graph, Node
from ..locations import frames_in, source_of
from .text import arguments, stable

_MANGLING = re.compile(r"___torch_mangle_\d+\.")


def read_torchscript(program: Any) -> Graph:
    graph = program.inlined_graph
    return Graph(list(_Reader(_paths_by_hierarchy(program)).block(graph, "")), stable(_MANGLING.sub("", str(graph))))


def _paths_by_hierarchy(program: Any) -> dict[str, str]:
    """A scripted node names the modules that were called, as "0(Block).fc(Linear)", and so leaves out lists."""
    hierarchies: dict[str, str] = {"": ""}
    paths: dict[str, str] = {}
    for path, module in program.named_modules() if hasattr(program, "named_modules") else ():
        parent, _, name = path.rpartition(".")
        kind = getattr(module, "original_name", type(module).__name__)
        if not path or kind in ("ModuleList", "ModuleDict"):
            hierarchies[path] = hierarchies[parent]
        else:
            hierarchy = hierarchies[path] = f"{hierarchies[parent]}.{name}({kind})".lstrip(".")
            # Two lists may both have such an item, and no path is better than a wrong one.
            paths[hierarchy] = "" if hierarchy in paths else path
    return paths


class _Reader:
    """Folds constants, lists and attribute lookups into the calls that use them, as the other formats have it."""

    def __init__(self, paths: dict[str, str]) -> None:
        self._paths = paths
        self._inline: dict[int, tuple[str, list[str]]] = {}
        self._modules: dict[int, str] = {}
        self._blocks = itertools.count()

    def block(self, block: Any, subgraph: str) -> Iterator[Node]:
        for value in block.inputs():
            if value.type().kind() == "ClassType":
                self._modules[value.unique()] = ""
                self._inline[value.unique()] = ("self", [])
            else:
                yield self._node([value], "input", value.debugName(), [], subgraph)
        for node in block.nodes():
            yield from self._statement(node, subgraph)
        outputs = list(block.outputs())
        yield self._node(outputs, "output", "output", outputs, subgraph, name="return")

    def _statement(self, node: Any, subgraph: str) -> Iterator[Node]:
        kind, inputs, outputs = node.kind(), list(node.inputs()), list(node.outputs())
        if kind == "prim::GetAttr":
            path = f"{self._modules.get(inputs[0].unique(), '')}.{node.s('name')}".lstrip(".")
            if outputs[0].type().kind() == "ClassType":
                self._modules[outputs[0].unique()] = path
                self._inline[outputs[0].unique()] = (path, [])
            else:
                yield self._node(outputs, "constant", path, [], subgraph)
        elif kind == "prim::Constant" and outputs[0].type().kind() == "TensorType":
            yield self._node(outputs, "constant", kind, [], subgraph)
        elif kind == "prim::Constant":
            self._inline[outputs[0].unique()] = (_constant(outputs[0]), [])
        elif kind == "prim::ListConstruct" and inputs:
            texts, names = self._operands(inputs)
            self._inline[outputs[0].unique()] = (f"[{', '.join(texts)}]", names)
        else:
            name = _name(outputs[0]) if outputs else f"{kind}#{next(self._blocks)}"
            found = self._node(outputs, "call", kind.replace("::", "."), inputs, subgraph, name=name)
            traced_in = node.scopeName().rsplit("/", 1)[-1].removeprefix("__module").lstrip(".")
            found.module = traced_in or self._paths.get(node.getModuleHierarchy().split(".UNKNOWN_INSTANCE")[0], "")
            # A traced node lists its frames from the innermost out.
            found.source = source_of(reversed(frames_in(node.sourceRange())))
            for index, value in enumerate(outputs[1:], 1):
                self._inline[value.unique()] = (f"{name}[{index}]", [name])
            yield found
            for index, inner in enumerate(node.blocks()):
                yield from self.block(inner, f"{subgraph}/{name}:{index}".lstrip("/"))

    def _operands(self, values: list[Any]) -> tuple[list[str], list[str]]:
        found = [self._inline.get(value.unique()) or (_name(value), [_name(value)]) for value in values]
        return [text for text, _ in found], list(dict.fromkeys(name for _, names in found for name in names))

    def _node(
        self, results: list[Any], kind: str, operator: str, operands: list[Any], subgraph: str, name: str = ""
    ) -> Node:
        texts, names = self._operands(operands)
        types = [_shape_and_dtype(value.type()) for value in results]
        shape, dtype = ("; ".join(filter(None, (pair[part] for pair in types))) for part in (0, 1))
        return Node(name or _name(results[0]), kind, operator, arguments(texts), names, shape, dtype, subgraph=subgraph)


def _name(value: Any) -> str:
    """With its sign, or the value called 5 would read like the number."""
    return f"%{value.debugName()}"


def _constant(value: Any) -> str:
    try:
        return repr(value.toIValue())
    except RuntimeError:
        return _MANGLING.sub("", str(value.type()))


def _shape_and_dtype(kind: Any) -> tuple[str, str]:
    if kind.kind() != "TensorType":
        return "", _MANGLING.sub("", str(kind))[:80]
    sizes, dtype = kind.sizes(), kind.dtype()
    return "" if sizes is None else str(sizes), "" if dtype is None else str(dtype).removeprefix("torch.")
