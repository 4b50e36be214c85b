"""torch.export's ladder: decompositions are left out, and a copy in memory stands in for a file or a package."""

from __future__ import annotations

import copy
import functools
import io
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_flatten

from ...backends.needs import export_takes_functions
from ...contents import contents_of
from ...contract.looks import Layer
from ...importing import when_imported
from ...models.subject import Call
from ..operators.slices import Slices, copied
from .base import Lens, is_torchs_own_call, patch

Backend = Callable[[Any], Any]


def watch(lens: Lens) -> None:
    exports = _Exports(lens)

    def watch_export(package: Any) -> None:
        patch(package.ExportedProgram, "run_decompositions", exports.decompose)
        if Layer.SAVE_AND_LOAD in lens.look.ladder:
            patch(package, "save", exports.save)
            patch(package, "load", exports.load)

    def watch_inductor(package: Any) -> None:
        patch(package, "aoti_compile_and_package", exports.package)
        patch(package, "aoti_load_package", exports.load_package)

    when_imported("torch.export", watch_export)
    if Layer.INDUCTOR in lens.look.ladder:
        when_imported("torch._inductor", watch_inductor)
    lens.before_call.append(exports.offer_graphs)


def callable_of(exported: Any) -> Any:
    return exported if export_takes_functions() else exported.module()


class _Exports:
    def __init__(self, lens: Lens) -> None:
        self._lens = lens
        ladder, layer = lens.look.ladder, lens.look.layer
        self._left_out = ladder[ladder.index(layer) + 1 :] if layer else ()
        # By what was written in the file's place.
        self._kept: dict[bytes, Any] = {}
        # Each program as it came to the layer that is examined, and what that layer makes of one.
        self._given: list[tuple[Any, Backend]] = []

    def _note(self, layer: Layer, exported: Any, backend: Backend) -> None:
        if layer is self._lens.look.layer and self._lens.look.call is not None and not self._lens.is_searching:
            self._given.append((exported.module(), backend))

    def decompose(self, function: Callable[..., Any], exported: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_torchs_own_call():
            if Layer.DECOMPOSITIONS in self._left_out:
                return exported
            self._note(Layer.DECOMPOSITIONS, exported, lambda piece: callable_of(function(piece, *args, **kwargs)))
        return function(exported, *args, **kwargs)

    def save(self, function: Callable[..., Any], ep: Any, f: Any, *args: Any, **kwargs: Any) -> Any:
        if Layer.SAVE_AND_LOAD in self._left_out:
            return self._keep(ep, f)

        def reloaded(piece: Any) -> Any:
            function(piece, file := io.BytesIO())
            return callable_of(torch.export.load(io.BytesIO(file.getvalue())))

        self._note(Layer.SAVE_AND_LOAD, ep, reloaded)
        return function(ep, f, *args, **kwargs)

    def load(self, function: Callable[..., Any], f: Any, *args: Any, **kwargs: Any) -> Any:
        kept = self._kept.get(contents_of(f)) if self._kept else None
        return function(f, *args, **kwargs) if kept is None else copy.deepcopy(kept)

    def package(self, function: Callable[..., Any], exported_program: Any, *args: Any, **kwargs: Any) -> Any:
        if Layer.INDUCTOR in self._left_out:
            self._keep(exported_program, file := kwargs.get("package_path") or tempfile.mkstemp(suffix=".pt2")[1])
            return file

        def compiled(piece: Any) -> Any:
            file = tempfile.mkstemp(suffix=".pt2")[1]
            return torch._inductor.aoti_load_package(function(piece, **{**kwargs, "package_path": file}))

        self._note(Layer.INDUCTOR, exported_program, compiled)
        return function(exported_program, *args, **kwargs)

    def load_package(self, function: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        kept = self._kept.get(contents_of(path)) if self._kept else None
        return function(path, *args, **kwargs) if kept is None else torch.no_grad()(copy.deepcopy(kept).module())

    def _keep(self, exported: Any, file: Any) -> None:
        self._kept[token := os.urandom(16)] = copy.deepcopy(exported)
        if hasattr(file, "write"):
            file.write(token)
        else:
            Path(file).write_bytes(token)

    def offer_graphs(self, call: Call) -> None:
        """Those that take this call, the newest first. The search keeps only one that shows a fault."""
        leaves, _ = tree_flatten((call.args, call.kwargs))
        for module, backend in reversed(self._given):
            if sum(node.op == "placeholder" for node in module.graph.nodes) == len(leaves):
                self._lens.graphs.append(Slices(module, leaves, functools.partial(_through, backend)))


def _through(backend: Backend, piece: Any, given: list[Any]) -> Any:
    return backend(torch.export.export(piece, tuple(copied(given))))(*given)
