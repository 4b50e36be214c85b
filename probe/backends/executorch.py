"""Export, lower to an ExecuTorch program with its portable kernels, and run that in ExecuTorch's own runtime."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.metadata
import re
from collections.abc import Iterator
from typing import Any

import torch

from ..contract import Device, Fault, Graph
from ..contract.backends import Format
from ..graphs.fx import read_fx
from ..models.sizes import Symbolic
from ..models.subject import Call, NotAvailableError
from ..models.tensors import call_tensors, is_dense
from ..source.literals import bracketed
from . import needs
from .base import CannotRunError, SavedAs, Task
from .code import Code, defining, new_file, program_that
from .dynamic_shapes import shape_options
from .export import decompose, export
from .wrapping import tensors_like, tensors_of, tensors_only

# The series that goes with each of torch's. Several do not tell pip, which then picks one that does not work.
_FOR_TORCH = {
    "2.8": "0.7",
    "2.9": "1.0",
    "2.10": "1.1",
    "2.11": "1.2",
    "2.12": "1.3",
    "2.13": "1.4",
    "2.14": "1.5",
    "2.15": "1.6",
    # 1.6 insists on torch 2.15.
    "2.16": "1.5",
}
_NO_KERNEL = re.compile(r"error:? 0x:?14\b")


def lower(task: Task, code: Code) -> None:
    code.add(
        "import os",
        "from executorch.data import bin as tools",
        "from executorch.exir import to_edge",
        "from executorch.runtime import Runtime",
    )
    # Older releases look for their own serialiser on the path alone.
    code.add('os.environ.setdefault("FLATC_EXECUTABLE", tools.__path__[0] + "/flatc")')
    is_wrapped = not _is_plain((task.example.args, task.example.kwargs))
    if is_wrapped:
        _export_on_tensors(task, code)
    else:
        export(task, code, strict=False, bounded=True)
    code.add("edge = to_edge(exported)")
    code.then(lambda it: task.graphs.clear())
    code.then(lambda it: task.read_now(lambda: _read(it.edge.exported_program(), is_wrapped)))
    code.add("lowered = edge.to_executorch()")
    if task.on_saved:
        code.add(*new_file("model.pte"), "from pathlib import Path", "Path(file).write_bytes(lowered.buffer)")
        code.has_written(SavedAs(Format.EXECUTORCH, lambda it, call: _as_fed(task.example, call)))
        code.add("content = Path(file).read_bytes()")
    code.add(
        f"loaded = Runtime.get().load_program({'content' if task.on_saved else 'lowered.buffer'})",
        'method = loaded.load_method("forward")',
        around=_excusing_missing_kernels,
    )
    code.to_run = [
        "# The new values of the inputs that the model writes to come first among the outputs.",
        "written = len(lowered.exported_program().graph_signature.user_inputs_to_mutate)",
        *program_that(
            *_as_inputs(task, code),
            "return [item.clone() if torch.is_tensor(item) else item for item in method.execute(tensors)[written:]]",
        ),
    ]

    def note_strides(call: Call) -> None:
        if path := next(
            (path for path, item in call_tensors(call).items() if is_dense(item) and not item.is_contiguous()), None
        ):
            text = f"{path} is made contiguous first. Given it as it is, the runtime may misread it without a word"
            task.note("unchecked_inputs", text)

    code.guards.append(note_strides)


def _as_inputs(task: Task, code: Code) -> list[str]:
    """Sets `tensors`. Some releases read an input whatever its strides say, and abort on one with no dimension."""
    has_scalars = any(tensor.dim() == 0 for tensor in call_tensors(task.example).values())
    each = "torch.atleast_1d(tensor)" if has_scalars else "tensor"
    copying = f"[{each}.detach().clone(memory_format=torch.contiguous_format) for tensor in tensors]"
    return [f"tensors = {tensors_of(task, code)}", f"tensors = {copying}"]


def _as_fed(example: Call, call: Call) -> Call:
    """What the lines of `_as_inputs` give."""
    tensors = (torch.atleast_1d(tensor).contiguous() for tensor in tensors_like(example, call))
    return Call(tuple(tensors), {})


def _is_plain(value: Any) -> bool:
    """Whether the exported program's inputs are just the tensors in it, in order, and the runtime can take them."""
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.values() if type(value) is dict else value))
    if not isinstance(value, torch.Tensor) or value.dim() == 0:
        return False
    return not is_dense(value) or bool(value.stride() == torch.empty(value.shape, device="meta").stride())


def _export_on_tensors(task: Task, code: Code) -> None:
    task.adaptations.append(
        "the runtime is given contiguous tensors of one dimension or more, and a wrapper supplies the rest of the call"
    )
    module, tensors, symbolic = tensors_only(task, code), call_tensors(task.example), task.symbolic
    if any(tensor.dim() == 0 for tensor in tensors.values()):
        given = [f"tensors[{index}]{'[0]' * (tensor.dim() == 0)}" for index, tensor in enumerate(tensors.values())]
        forward = defining("def forward(self, *tensors)", bracketed("return super().forward(", given, ")"))
        code.add(*defining("class WithScalars(TensorsOnly)", *forward[1:-1]))
        module = f"WithScalars({code.model})"
    if symbolic:
        paths = {path: f"args[{index}]" for index, path in enumerate(tensors)}
        sizes = [dataclasses.replace(size, path=paths[size.path]) for size in symbolic.sizes]
        symbolic = Symbolic(sizes, largest=symbolic.largest)
    wrapped = dataclasses.replace(
        task, model=lambda *tensors: None, example=Call(tuple(tensors.values()), {}), symbolic=symbolic
    )
    options = [
        *code.keywords("torch.export.export", strict=False),
        *shape_options(wrapped, code, torch.export.export, bounded=True),
    ]
    code.add(*_as_inputs(task, code))
    code.add(bracketed("exported = torch.export.export(", [module, "tuple(tensors)", *options], ")"))
    code.then(lambda it: task.read_now(lambda: _read(it.exported, is_wrapped=True)))
    decompose(task, code)


def _read(exported: Any, is_wrapped: bool) -> Graph:
    graph = read_fx(exported.graph_module, exported)
    for node in graph.nodes:
        node.operator = node.operator.removeprefix("executorch.exir.dialects.edge._ops.")
        if is_wrapped:
            node.module = re.sub(r"^model(\.|$)", "", node.module)
    return graph


@contextlib.contextmanager
def _excusing_missing_kernels() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Any other reason means that the program is not valid, which is the lowering's fault.
        if _NO_KERNEL.search(str(error)):
            raise CannotRunError(f"executorch {_installed()} lacks a kernel, and cannot load it") from error
        raise


def require(device: Device) -> None:
    ours, installed = _series(torch.__version__), _installed()
    if wanted := _FOR_TORCH.get(ours):
        # Before 1.0 it imports pkg_resources.
        packages = [f"'executorch=={wanted}.*'", *["'setuptools<81'"] * wanted.startswith("0.")]
        advice = f"add --with {' --with '.join(packages)}, or pip install {' '.join(packages)}"
    elif torch.__version__ < (first := next(iter(_FOR_TORCH))):
        raise NotAvailableError(f"executorch needs torch {first} or later, not {ours}", Fault.BACKEND)
    else:
        advice = f"add one that is built for torch {ours}, with --with or pip install"
    if installed is None:
        raise NotAvailableError(f"this environment lacks executorch: {advice}", Fault.MACHINE)
    if wanted and _series(installed) != wanted:
        raise NotAvailableError(f"executorch {installed} does not go with torch {ours}: {advice}", Fault.MACHINE)
    try:
        # Here, and not ahead of the fork: importing it changes inductor's settings.
        needs.packages("executorch", "executorch.exir", "executorch.runtime")
    except NotAvailableError as error:
        raise NotAvailableError(f"{error}: {advice}", Fault.MACHINE) from error


def _installed() -> str | None:
    try:
        return importlib.metadata.version("executorch")
    except importlib.metadata.PackageNotFoundError:
        return None


def _series(version: str) -> str:
    return ".".join(version.split(".")[:2])
