"""torch.export, and its forerunner capture_pre_autograd_graph."""

from __future__ import annotations

import contextlib
import logging.handlers
from collections.abc import Iterator
from typing import Any

import torch

from ..contract import Device, Fault
from ..contract.backends import Format
from ..graphs.fx import read_fx
from ..judge.state import module_state
from ..models.subject import NotAvailableError
from ..source.literals import bracketed
from . import needs
from .base import SavedAs, Task
from .code import Code, new_file
from .dynamic_shapes import shape_options
from .wrapping import as_module


def exporter_call(task: Task, code: Code, name: str, exporter: Any, *options: str, bounded: bool = False) -> str:
    """The call, with the model as a module and its symbolic sizes. What it depends on is added to `code`."""
    module = code.model if name == "torch.export.export" and needs.export_takes_functions() else as_module(task, code)
    shapes = shape_options(task, code, exporter, wrapped=module != code.model, bounded=bounded)
    return bracketed(f"{name}(", [module, "args", *options, *shapes], ")")


def export(task: Task, code: Code, *, strict: bool, bounded: bool = False) -> None:
    """Sets `exported`, and reads its graph."""
    exporter = needs.feature("torch.export", "export")
    # Without that parameter it is always strict.
    ours = {"strict": strict} if not strict or needs.takes(exporter, "strict") else {}
    options = code.keywords("torch.export.export", **ours)
    call = exporter_call(task, code, "torch.export.export", exporter, "kwargs", *options, bounded=bounded)
    code.add(f"exported = {call}")
    code.then(lambda it: task.read_now(lambda: read_fx(it.exported.graph_module, it.exported)))
    decompose(task, code)


def decompose(task: Task, code: Code) -> None:
    """If the options ask for it. The graph that is kept is the one that runs."""
    if code.options.get("decompose"):
        code.add("exported = exported.run_decompositions()")
        code.then(lambda it: task.graphs.clear())
        code.then(lambda it: task.read_now(lambda: read_fx(it.exported.graph_module, it.exported)))


def non_strict(task: Task, code: Code) -> None:
    export(task, code, strict=False)
    _as_program(code)


def strict(task: Task, code: Code) -> None:
    export(task, code, strict=True)
    _as_program(code)


def _as_program(code: Code) -> None:
    # While export took plain functions, a program was callable, and its `module()` checked no shapes.
    is_callable = needs.export_takes_functions()
    line = "program = exported" if is_callable else "program = exported.module()"
    code.add(line)
    code.state = lambda it: dict(it.exported.state_dict) if is_callable else module_state(it.program)
    code.to_save = [*new_file("model.pt2"), "torch.export.save(exported, file)"]
    code.to_load = ["exported = torch.export.load(file)", line]
    code.saved_as = SavedAs(Format.EXPORTED)
    code.around_reloading = raising_what_is_logged


@contextlib.contextmanager
def raising_what_is_logged() -> Iterator[None]:
    """Some releases only log why a file does not load, and raise an error that says to read the log."""
    log = logging.handlers.BufferingHandler(100)
    logging.getLogger("torch.export").addHandler(log)
    try:
        yield
    except Exception:
        if cause := next((record.exc_info[1] for record in log.buffer if record.exc_info), None):
            raise cause from None
        raise


def require_non_strict(device: Device) -> None:
    if not needs.takes(torch.export.export, "strict"):
        raise NotAvailableError(
            f"torch {torch.__version__} exports only in strict mode: see export_strict", Fault.BACKEND
        )


def pre_autograd(task: Task, code: Code) -> None:
    name = "capture_pre_autograd_graph"
    code.add(f"from torch._export import {name}")
    code.add(f"program = {exporter_call(task, code, name, needs.feature('torch._export', name), 'kwargs')}")
    code.then(lambda it: task.read_now(lambda: read_fx(it.program)))
    code.state = lambda it: module_state(it.program)
