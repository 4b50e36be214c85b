"""Export, compile ahead of time, load the result and run it."""

from __future__ import annotations

import dataclasses
import tempfile
from pathlib import Path

import torch

from ..contract import Device, Graph
from ..models.seeds import NUMPY, TORCH
from ..models.subject import NotAvailableError
from . import needs
from .base import Program, Strategy, Task, Traits
from .compile import INDUCTOR_IMPORTS
from .dynamic_shapes import export_options
from .export import export
from .wrappers import as_module


def _has_packages() -> bool:
    return needs.feature("torch._inductor", "aoti_load_package") is not None


def _capture(task: Task) -> Program:
    example = task.example
    needs.without_precompiled_headers()
    if _has_packages():
        package = str(Path(tempfile.mkdtemp()) / "model.pt2")
        compile_ahead = torch._inductor.aoti_compile_and_package
        exported = export(task, strict=False)
        # The first release of it wanted the example again.
        again = (example.args, example.kwargs) if needs.takes(compile_ahead, "args") else ()
        return Program(torch._inductor.aoti_load_package(compile_ahead(exported, *again, package_path=package)))
    module = as_module(task)
    compile_ahead = torch._export.aot_compile
    library = compile_ahead(module, example.args, example.kwargs, **export_options(task, module, compile_ahead))
    # This older call exports by itself, strictly, and keeps the graph to itself.
    task.graphs.append(lambda: _graph_of(task))
    return Program(torch._export.aot_load(library, task.device.value))


def _graph_of(task: Task) -> Graph:
    again = dataclasses.replace(task, graphs=[], adaptations=[])
    export(again, strict=True)
    return again.graphs[0]()


def _require(device: Device) -> None:
    if not _has_packages() and needs.feature("torch._export", "aot_load") is None:
        raise NotAvailableError(f"torch {torch.__version__} cannot load an AOTInductor model from Python")
    needs.inductor(device)


AOT_INDUCTOR = Strategy(
    _capture,
    _require,
    Traits(redraws=frozenset({NUMPY, TORCH}), rebuilds_arguments=True, trains=False),
    imports=INDUCTOR_IMPORTS,
)
