"""TorchScript, by tracing and by compiling the source."""

from __future__ import annotations

from typing import Any

import torch

from ..contract.backends import Format
from ..graphs.torchscript import read_torchscript
from ..models.signatures import named_arguments, positional_names
from ..models.subject import Call, NotAvailableError
from ..source.literals import bracketed
from .base import SavedAs, Task
from .code import Code, new_file, program_that
from .wrapping import in_order, tensors_like, tensors_of, tensors_only

_WRAPPED = "the tracer takes only tensors by position, so a wrapper supplies the rest of the call"
_IN_A_MODULE = "the function is wrapped in a module, as only that can be frozen"


def script(task: Task, code: Code) -> None:
    if _steps(code) and not isinstance(task.model, torch.nn.Module):
        raise NotAvailableError("only a module can be frozen, and this model is a function")
    _compile(task, code, "program", f"torch.jit.script({code.model})")


def trace(task: Task, code: Code) -> None:
    example, module, prefix = task.example, code.model, ""
    options = code.keywords("torch.jit.trace", strict=False)
    has_only_tensors = _holds_only_tensors([*example.args, *example.kwargs.values()])
    needs_module = _steps(code) and not isinstance(task.model, torch.nn.Module)
    if has_only_tensors and not example.kwargs and not needs_module:
        _compile(task, code, "program", bracketed("torch.jit.trace(", [module, "args", *options], ")"))
        return
    if has_only_tensors and not needs_module and (arguments := in_order(task)):
        task.adaptations.append("keywords are passed by position")
        forward = f"{module}.forward" if isinstance(task.model, torch.nn.Module) else module
        binding = f"call = inspect.signature({forward}).bind_partial(*args, **kwargs)"
        code.to_run = ["import inspect", *program_that(binding, "return traced(*call.args, **call.kwargs)")]
        order = positional_names(task.model, len(example.args) + len(example.kwargs))

        def by_position(it: Any, call: Call) -> Call:
            named = named_arguments(task.model, call)
            return Call(tuple(named[name] for name in order), {})

        code.saved_as = SavedAs(Format.TORCHSCRIPT, by_position)
    else:
        task.adaptations.append(_IN_A_MODULE if has_only_tensors and needs_module else _WRAPPED)
        module, arguments, prefix = tensors_only(task, code), tensors_of(task, code), "model."
        code.to_run = program_that(f"return traced(*{arguments})")
        code.saved_as = SavedAs(Format.TORCHSCRIPT, lambda it, call: Call(tensors_like(example, call), {}))
    _compile(task, code, "traced", bracketed("torch.jit.trace(", [module, arguments, *options], ")"), prefix)


def _compile(task: Task, code: Code, name: str, call: str, prefix: str = "") -> None:
    def state(it: Any) -> dict[str, Any]:
        compiled = getattr(it, name)
        is_module = isinstance(compiled, torch.nn.Module)
        named = [*compiled.named_parameters(), *compiled.named_buffers()] if is_module else []
        return {path.removeprefix(prefix): item for path, item in named}

    code.add(f"{name} = {call}")
    code.then(lambda it: task.read_later(read_torchscript, getattr(it, name)))
    if call.startswith("torch.jit.trace") and "strict" not in code.options:
        code.then(lambda it: _note_strictness(task, getattr(it, name)))
    if steps := _steps(code):
        if getattr(task.model, "training", False):
            raise NotAvailableError("only a module in eval mode can be frozen")
        code.add(*(f"{name} = torch.jit.{step}({name})" for step in steps))
        code.then(lambda it: task.graphs.clear())
        code.then(lambda it: task.read_later(read_torchscript, getattr(it, name)))
    else:
        # A frozen module has turned most of its state into constants.
        code.state = state
    code.to_save = [*new_file("model.pt"), f"torch.jit.save({name}, file)"]
    code.to_load = [f"{name} = torch.jit.load(file)"]
    code.saved_as = code.saved_as or SavedAs(Format.TORCHSCRIPT)


def _note_strictness(task: Task, traced: Any) -> None:
    graph = getattr(traced, "graph", None)
    if graph is not None and any("Dict[" in value.type().annotation_str for value in graph.outputs()):
        task.adaptations.append("strict=False is passed, as by default the tracer refuses a dict in the output")


def _steps(code: Code) -> list[str]:
    return [step for step in ("freeze", "optimize_for_inference") if code.options.get(step)]


def _holds_only_tensors(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(_holds_only_tensors, value))
    if isinstance(value, dict):
        return all(map(_holds_only_tensors, value.values()))
    return isinstance(value, torch.Tensor)
