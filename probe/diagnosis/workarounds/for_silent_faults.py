"""Workarounds for a wrong result. Most are aimed at what a diagnosis has found, and give None until it has clues."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch

from ...backends import needs
from ...contract.backends import Family, resolve
from ...contract.looks import EXPORTER, RUNTIME, SETTINGS, names_in
from ...contract.options import spell
from ...source import places
from ...source.literals import literal
from ..lenses.switches import NUMBERED, settings_in
from .base import Lines, Situation, Workaround

_TRACERS = ("jit_trace", "onnx_legacy")


def _with_options(it: Situation, line: str, **options: Any) -> Lines:
    row = resolve(it.backend)
    return Lines(backend=(spell(row.name, {**row.given, **options}, limit=False), line))


def pass_off(it: Situation) -> Lines | None:
    off = it.clues.off if it.clues else ()
    if not off or resolve(it.backend).family is Family.ONNX:
        return None
    lines = [
        line for module, name, value in settings_in(off) for line in (f"import {module}", f"{module}.{name} = {value}")
    ]
    pairs = [(subsystem, name) for subsystem, _, name in (each.partition(":") for each in off) if subsystem != SETTINGS]
    has_setting = needs.feature("torch._inductor.config", "disabled_passes") is not None
    if pairs and has_setting and all(subsystem.endswith("passes") for subsystem, _ in pairs):
        names = ",".join(name for _, name in pairs)
        lines += ["import torch._inductor.config", f"torch._inductor.config.disabled_passes = {literal(names)}"]
    elif pairs:
        lines += [
            "import re, torch._inductor.config",
            "from torch._inductor.compiler_bisector import CompilerBisector",
            f"off = {literal(pairs)}",
            f'named = lambda part, name: re.sub(r"{NUMBERED}", "", name) if part == "lowerings" else name',
            "CompilerBisector.disable_subsystem = lambda _, part, name=str: (part, named(part, name())) in off",
            "torch._inductor.config.force_disable_caches = True  # They may hold the wrong program.",
        ]
    return Lines(list(dict.fromkeys(lines)))


def rewrite_off(it: Situation) -> Lines | None:
    row, off = resolve(it.backend), it.clues.off if it.clues else ()
    if names := names_in(off, RUNTIME):
        names = [*row.given.get("disabled_optimizers", ()), *names]
        line = f"session = onnxruntime.InferenceSession(file, disabled_optimizers={literal(names)})"
        return _with_options(it, line, disabled_optimizers=tuple(names))
    if names := [name for name in names_in(off, EXPORTER) if name in row.options]:
        return _with_options(it, f"torch.onnx.export(model, args, file, {names[0]}=False)", **{names[0]: False})
    return None


def _culprit(it: Situation) -> tuple[str, Any] | None:
    wanted = it.clues.submodule if it.clues else ""
    return next(
        ((text, module) for path, text, module in places.submodules(it.names) if wanted and path == wanted), None
    )


def submodule_left_eager(it: Situation) -> Lines | None:
    row = resolve(it.backend)
    if not row.traits.just_in_time or not (it.clues and it.clues.submodule):
        return None
    # The backend's lines are chosen before there is a model.
    culprit = _culprit(it) if it.model is not None else ("", None)
    if culprit is None:
        return None
    setup = [f"{culprit[0]}.forward = torch.compiler.disable({culprit[0]}.forward)"]
    if not row.given.get("fullgraph", row.name not in ("compile", "dynamo_breaks")):
        return Lines(setup)
    return Lines(setup, backend=_with_options(it, "# Compile with fullgraph=False.", fullgraph=False).backend)


def _can_script(it: Situation) -> bool:
    return (
        resolve(it.backend).name in _TRACERS
        and it.clues is not None
        and not it.clues.off
        and hasattr(torch.jit, "script")
    )


def submodule_scripted(it: Situation) -> Lines | None:
    culprit = _culprit(it) if _can_script(it) else None
    if culprit is None or not re.search(r"[.\[]", culprit[0]) or culprit[0].startswith("getattr("):
        return None
    # The exporter's own tracer refuses a scripted submodule.
    traced = ["model = torch.jit.trace(model, args)"] * (resolve(it.backend).name == "onnx_legacy")
    return Lines([f"{culprit[0]} = torch.jit.script({culprit[0]})", *traced])


def model_scripted(it: Situation) -> Lines | None:
    return Lines(["model = torch.jit.script(model)"]) if _can_script(it) else None


def opset(*, newest: bool) -> Callable[[Situation], Lines | None]:
    def write(it: Situation) -> Lines | None:
        row = resolve(it.backend)
        if "opset_version" not in row.options:
            return None
        usual = needs.feature("torch.onnx._constants", "ONNX_DEFAULT_OPSET")
        last = "ONNX_TORCHSCRIPT_EXPORTER_MAX_OPSET" if row.name == "onnx_legacy" else "ONNX_MAX_OPSET"
        wanted = needs.feature("torch.onnx._constants", last) if newest else usual
        if wanted <= max(row.given.get("opset_version") or usual, usual if newest else 0):
            return None
        return _with_options(it, f"torch.onnx.export(model, args, file, opset_version={wanted})", opset_version=wanted)

    return write


_OPSET_SIGNS = ("opset",)
_NEWER_RUNTIME = "Add it to your own call. Whatever runs the file must know that opset."
_SCRIPTED = "Its code must stay within what TorchScript can compile, and its hooks are dropped."
WORKAROUNDS = (
    Workaround("guilty pass off", pass_off, "It holds for every model in the process, and may slow them."),
    Workaround(
        "guilty rewrite off", rewrite_off, "Add it to your own call. A session needs it wherever the file is opened."
    ),
    Workaround(
        "submodule left eager", submodule_left_eager, "It runs uncompiled, and each call of it breaks the graph."
    ),
    Workaround("submodule scripted", submodule_scripted, _SCRIPTED),
    Workaround("model scripted", model_scripted, _SCRIPTED),
    Workaround("default opset", opset(newest=False), _NEWER_RUNTIME, _OPSET_SIGNS, blind=True, group="opset"),
    Workaround("newest opset", opset(newest=True), _NEWER_RUNTIME, _OPSET_SIGNS, blind=True, group="opset"),
)
