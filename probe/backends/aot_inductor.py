"""Export, compile ahead of time, load the result and run it."""

from __future__ import annotations

import dataclasses

import torch

from ..contract import Device, Fault, Graph
from ..contract.backends import Format
from ..models.signatures import describe, outline
from ..models.subject import Call, NotAvailableError
from ..models.tensors import call_tensors
from . import needs, strategy_of
from .base import RefusedCallError, SavedAs, Task
from .code import Code, new_file
from .export import export, exporter_call
from .toolchain import set_fallback_random, use_toolkit, without_precompiled_headers

_UNCHECKED = "without that, the program takes any shape for the one it was compiled for, and reads out of bounds"


def _has_packages() -> bool:
    return needs.feature("torch._inductor", "aoti_load_package") is not None


def compile_ahead(task: Task, code: Code) -> None:
    code.then(lambda it: without_precompiled_headers())
    set_fallback_random(code)

    def note_unchecked(call: Call, error: Exception) -> None:
        if _is_another_shape(task, call):
            text = f"a call on {describe(call)} is refused only because canitrace has the inputs checked; {_UNCHECKED}"
            task.note("unchecked_inputs", text)

    code.on_refusal.append(note_unchecked)
    if not _has_packages():
        _as_library(task, code)
        return
    task.adaptations.append(f"AOTI_RUNTIME_CHECK_INPUTS=1 is set; {_UNCHECKED}")
    code.add("import os", "from torch._inductor import aoti_compile_and_package, aoti_load_package")
    code.add('os.environ["AOTI_RUNTIME_CHECK_INPUTS"] = "1"')
    export(task, code, strict=False)
    # The first release of it wanted the example again.
    again = ", args, kwargs" * needs.takes(torch._inductor.aoti_compile_and_package, "args")
    code.add(*new_file("model.pt2"))
    options = ", ".join(["package_path=file", *code.keywords("torch._inductor.aoti_compile_and_package")])
    code.add(f"file = aoti_compile_and_package(exported{again}, {options})")
    code.has_written(SavedAs(Format.AOT_INDUCTOR))
    code.add("program = aoti_load_package(file)")


def _as_library(task: Task, code: Code) -> None:
    if lacked := code.options.keys() - {"fallback_random"}:
        raise NotAvailableError(f"torch {torch.__version__} has no {min(lacked)} in aot_compile", Fault.BACKEND)
    code.add("from torch._export import aot_compile, aot_load")
    call = exporter_call(task, code, "aot_compile", needs.feature("torch._export", "aot_compile"), "kwargs")
    code.add(f"library = {call}")
    code.then(lambda it: task.read_later(_graph_of, task))
    code.add(f'program = aot_load(library, "{task.device}")')
    code.then(lambda it: task.adaptations.append(f"a wrapper checks the inputs; {_UNCHECKED}"))

    def guard(call: Call) -> None:
        if _is_another_shape(task, call):
            raise RefusedCallError("the library was compiled for other shapes")

    code.guards.append(guard)


def _is_another_shape(task: Task, call: Call) -> bool:
    return _shapes(call) != _shapes(task.example) and not (task.symbolic and task.symbolic.covers(task.example, call))


def _shapes(call: Call) -> list[object]:
    tensors = call_tensors(call)
    return [part for path, part in outline(call) if path in tensors]


def _graph_of(task: Task) -> Graph:
    """`aot_compile` exports by itself, strictly, and keeps the graph to itself."""
    again = dataclasses.replace(task, graphs=[], adaptations=[])
    strategy_of("export_strict").capture(again).release()
    return again.graphs[0]()


def require(device: Device) -> None:
    if not _has_packages() and needs.feature("torch._export", "aot_load") is None:
        raise NotAvailableError(
            f"torch {torch.__version__} cannot load an AOTInductor model from Python", Fault.BACKEND
        )
    if device is Device.CUDA and torch.version.cuda:
        # A toolkit is tried out with the compiler.
        needs.inductor(device)
        use_toolkit(torch.version.cuda)
