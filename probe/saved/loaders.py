"""Loads a saved program, and finds out what it takes."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shutil
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .. import files
from ..backends import needs, onnx
from ..backends.base import Rewrites
from ..backends.export import raising_what_is_logged
from ..contract import Device, Fault, Graph
from ..contract.backends import Format
from ..contract.saved import external_data
from ..graphs.fx import read_fx
from ..graphs.onnx import read_onnx
from ..graphs.torchscript import read_torchscript
from ..models.subject import Call, NotAvailableError
from . import lines

_LOADERS = {
    Format.EXPORTED: "torch.export.load",
    Format.TORCHSCRIPT: "torch.jit.load",
    Format.AOT_INDUCTOR: "torch._inductor.aoti_load_package",
}


@dataclass
class Loaded:
    run: Callable[..., Any]
    # Its tensor inputs in order, and the call that takes one tensor for each of the first so many.
    names: list[str]
    call_with: Callable[[Sequence[Any]], Call]
    optional: int = 0
    # The one inside the file.
    example: Call | None = None
    graph: Callable[[], Graph] | None = None
    notes: list[str] = field(default_factory=list)


def require(kind: Format, device: Device) -> None:
    if kind is not Format.ONNX:
        needs.features(_LOADERS[kind])
        return
    needs.packages("onnxruntime")
    if device is Device.CUDA and not onnx.has_cuda_provider():
        raise NotAvailableError("this onnxruntime has no CUDA provider", Fault.MACHINE)


def importable(kind: Format, path: Path) -> list[str]:
    """Imports what registers the classes and operators that the file names, as whoever loads it has to."""
    found = []
    modules, libraries = lines.named_in(path) if kind is not Format.ONNX else ([], [])
    for name in [*modules, *libraries]:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
            found.append(name)
    return found


def load(kind: Format, path: Path, device: Device, rewrites: Rewrites) -> Loaded:
    if kind is Format.ONNX:
        return _onnx(path, device, rewrites)
    if kind is Format.TORCHSCRIPT:
        return _torchscript(path, device)
    return _exported(path, device) if kind is Format.EXPORTED else _package(path, device)


def _torchscript(path: Path, device: Device) -> Loaded:
    program = torch.jit.load(str(path), map_location=device.value)
    if not hasattr(program, "forward"):
        raise NotAvailableError(f"{path.name} loads, and has no `forward` to call")
    taken = program.forward.schema.arguments[1:]
    # The tracer numbers a name that it has met before.
    names, optional = [each.name.partition(".")[0] for each in taken], sum(each.has_default_value() for each in taken)
    loaded = Loaded(program, names, lambda tensors: Call(tuple(tensors), {}), optional)
    loaded.graph = lambda: read_torchscript(program)
    loaded.notes += ["it was saved in training mode, and is run so"] * bool(getattr(program, "training", False))
    return loaded


def _exported(path: Path, device: Device) -> Loaded:
    with raising_what_is_logged():
        exported = torch.export.load(str(path))
    example = getattr(exported, "example_inputs", None)
    held = [item for item in [*exported.state_dict.values(), *pytree.tree_flatten(example)[0]] if torch.is_tensor(item)]
    _require_device(path, {tensor.device.type for tensor in held}, device)
    program = exported if needs.export_takes_functions() else exported.module()
    inputs = [node for node in exported.graph.nodes if node.name in set(exported.graph_signature.user_inputs)]
    spec = exported.call_spec.in_spec
    # A number or a flag is fixed in the program, which still wants to be given it.
    leaves = pytree.tree_flatten(example)[0] if example else []
    if len(leaves) != spec.num_leaves:
        leaves = [torch.empty(0)] * spec.num_leaves
    names = [node.name for node in inputs if torch.is_tensor(node.meta.get("val", torch.empty(0)))]

    def call_with(tensors: Sequence[Any]) -> Call:
        given = iter(tensors)
        return _as_call(pytree.tree_unflatten([next(given) if torch.is_tensor(old) else old for old in leaves], spec))

    own = _as_call(example) if example and len(pytree.tree_flatten(example)[0]) == spec.num_leaves else None
    return Loaded(program, names, call_with, example=own, graph=lambda: read_fx(exported.graph_module, exported))


def _package(path: Path, device: Device) -> Loaded:
    os.environ["AOTI_RUNTIME_CHECK_INPUTS"] = "1"
    importlib.import_module("torch._inductor.codecache")
    program = torch._inductor.aoti_load_package(str(path))
    _require_device(path, {program.get_metadata().get("AOTI_DEVICE_KEY", device.value)}, device)
    spec = pytree.treespec_loads(program.loader.get_call_spec()[0])
    numbered = _as_call(pytree.tree_unflatten(list(range(spec.num_leaves)), spec))
    keywords = {place: key for key, place in numbered.kwargs.items() if isinstance(place, int)}
    names = [keywords.get(place, f"arg{place}") for place in range(spec.num_leaves)]
    return Loaded(program, names, lambda tensors: _as_call(pytree.tree_unflatten(list(tensors), spec)))


def _as_call(tree: Any) -> Call:
    """The first releases knew only positional arguments."""
    is_pair = len(tree) == 2 and isinstance(tree[0], tuple) and isinstance(tree[1], dict)
    return Call(*tree) if is_pair else Call(tuple(tree), {})


def _require_device(path: Path, saved_for: set[str], device: Device) -> None:
    if saved_for and device.value not in saved_for:
        raise NotAvailableError(f"{path.name} was saved for the device {min(saved_for)}, and not for {device}")


def _onnx(path: Path, device: Device, rewrites: Rewrites) -> Loaded:
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    onnx.keep_within_the_cell(options)
    if rewrites.optimization:
        options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, rewrites.optimization)
    providers = [("CUDAExecutionProvider", {"use_tf32": 0})] * (device is Device.CUDA) + [("CPUExecutionProvider", {})]
    path = _with_its_data(path)
    session = runtime.InferenceSession(str(path), options, providers=providers, **rewrites.keywords)
    names = [item.name for item in session.get_inputs()]
    in_bfloat16 = any("bfloat16" in item.type for item in [*session.get_inputs(), *session.get_outputs()])
    body = textwrap.indent(onnx.RUN_IN_BFLOAT16 if in_bfloat16 else onnx.RUN, "    ")
    variables = {"torch": torch, "onnxruntime": runtime, "session": session, "tree_map": pytree.tree_map}
    exec(f"import ctypes\ndef run(held):\n{body}", variables)

    def run(**given: Any) -> Any:
        return variables["run"]({name: tensor.cpu().contiguous() for name, tensor in given.items()})

    loaded = Loaded(run, names, lambda tensors: Call((), dict(zip(names, tensors))))
    loaded.graph = (lambda: read_onnx(str(path))) if importlib.util.find_spec("onnx") else None
    return loaded


def _with_its_data(path: Path) -> Path:
    """A large file is a link, and onnxruntime refuses weights that a link leads out of the model's folder."""
    names = [path.name, *external_data(path)]
    if not names[1:] or not any((path.parent / name).is_symlink() for name in names):
        return path
    copy = files.new_path(path.name)
    for name in names:
        if (target := (copy.parent / name).resolve()).is_relative_to(copy.parent.resolve()):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path.parent / name, target)
    return copy
