"""The subsystems of torch's CompilerBisector: notes which of them touch a graph, and turns some off.

The bisector's own search needs every try in one process, and takes any failure for the fault. So its table and its
hooks are used, and each try is an ordinary cell.
"""

from __future__ import annotations

import ast
import importlib
import re
from collections.abc import Callable
from typing import Any

import torch

from ...contract.looks import SETTINGS, Layer, names_in
from ...importing import when_imported
from .base import Lens, patch
from .ladders import COMPILERS

# By the bisector's name for each.
CONFIGS = {"inductor": "torch._inductor.config", "aot_eager_decomp_partition": "torch._functorch.config"}
# A lowering is named by its node, such as mul_3.
NUMBERED = r"_\d+$"


def watch(lens: Lens) -> None:
    rung = COMPILERS[Layer.DECOMPOSITIONS if lens.look.layer is Layer.DECOMPOSITIONS else Layer.INDUCTOR]
    # Those in the bisector's table. It has other hooks, of which one skips the whole compiler.
    subsystems: set[str] = set()
    # A pass is a suspect only once it has changed the graph.
    in_a_pass: list[list[tuple[str, str]]] = []

    def is_off(backend: str, subsystem: str, debug_info: Callable[[], str] | None = None) -> bool:
        name = debug_info() if debug_info else ""
        name = re.sub(NUMBERED, "", name) if subsystem == "lowerings" else name
        if backend == rung and in_a_pass and subsystem.endswith("passes"):
            in_a_pass[-1].append((subsystem, name))
        elif backend == rung:
            note(subsystem, name)
        return f"{subsystem}:{name}" in lens.look.off

    def note(subsystem: str, name: str) -> None:
        count = len(lens.insight.suspects)
        if subsystem in subsystems:
            lens.suspect(subsystem, name)
        if len(lens.insight.suspects) > count:
            # The compiler may not survive.
            lens.tell()

    def applying(function: Callable[..., Any], observer: Any, *args: Any, **kwargs: Any) -> Any:
        before, after = _state_of(observer.gm), None
        in_a_pass.append([])
        try:
            result = function(observer, *args, **kwargs)
            after = _state_of(result if isinstance(result, torch.fx.GraphModule) else observer.gm)
            return result
        finally:
            for asked in in_a_pass.pop():
                if after != before:
                    note(*asked)

    def watch_bisector(module: Any) -> None:
        module.CompilerBisector.disable_subsystem = staticmethod(is_off)
        if lens.look.layer is not Layer.DECOMPOSITIONS:
            # A key that leaves something out hands a graph another's program. AOT autograd's cache needs this one.
            watch_setting("inductor", "fx_graph_cache", False)
        for change in module.BACKENDS.get(rung, ()):
            subsystems.add(change.name)
            if hasattr(change, "config_field") and change.config_name in CONFIGS:
                watch_setting(change.config_name, change.config_field, change.config_value)

    def watch_setting(owner: str, name: str, value: Any) -> None:
        def on_import(config: Any) -> None:
            if getattr(config, name, value) != value:
                lens.suspect(SETTINGS, f"{owner}.{name}={value!r}")

        when_imported(CONFIGS[owner], on_import)

    def watch_passes(module: Any) -> None:
        for name in ("apply_gm_pass", "apply_graph_pass"):
            patch(module.GraphTransformObserver, name, applying)

    when_imported("torch._inductor.compiler_bisector", watch_bisector)
    when_imported("torch.fx.passes.graph_transform_observer", watch_passes)
    for module, name, value in settings_in(lens.look.off):
        setattr(importlib.import_module(module), name, value)


def settings_in(switches: tuple[str, ...]) -> list[tuple[str, str, Any]]:
    """The module, the name and the value of each."""
    found = (re.fullmatch(r"(\w+)\.(\w+)=(\w+)", text) for text in names_in(switches, SETTINGS))
    return [(CONFIGS[each[1]], each[2], ast.literal_eval(each[3])) for each in found if each and each[1] in CONFIGS]


def _state_of(module: Any) -> list[str]:
    """With subgraphs, which a pass may change as well."""
    graphs = [part.graph for part in module.modules() if hasattr(part, "graph")]
    return [f"{node}{node.target}{node.args}{node.kwargs}" for graph in graphs for node in graph.nodes]
