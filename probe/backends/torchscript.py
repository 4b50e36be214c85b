"""TorchScript, by tracing and by compiling the source."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ..graphs.torchscript import read_torchscript
from ..models.subject import Call
from . import needs
from .base import Program, Strategy, Task, new_file
from .wrappers import TensorsOnly, holds_only_tensors, in_order, tensors_of

Runner = Callable[[Any], Callable[..., Any]]


def _program(task: Task, compiled: Any, runner: Runner, prefix: str = "") -> Program:
    task.graphs.append(lambda: read_torchscript(compiled))

    def state() -> dict[str, Any]:
        is_module = isinstance(compiled, torch.nn.Module)
        named = [*compiled.named_parameters(), *compiled.named_buffers()] if is_module else []
        return {name.removeprefix(prefix): item for name, item in named}

    def reload() -> Callable[..., Any]:
        file = new_file("model.pt")
        torch.jit.save(compiled, file)
        return runner(torch.jit.load(file))

    return Program(runner(compiled), state, reload)


def _trace(task: Task) -> Program:
    model, example = task.model, task.example
    if holds_only_tensors([*example.args, *example.kwargs.values()]):
        if not example.kwargs:
            return _program(task, torch.jit.trace(model, example.args, strict=False), lambda traced: traced)
        if (ordered := in_order(model, example)) is not None:
            task.adaptations.append("keywords are passed by position")
            return _program(task, torch.jit.trace(model, ordered, strict=False), _by_position(model))
    task.adaptations.append("the tracer takes only tensors by position, so a wrapper supplies the rest of the call")
    traced = torch.jit.trace(TensorsOnly(model, example), tensors_of(example, example), strict=False)

    def runner(program: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: program(*tensors_of(example, Call(args, kwargs)))

    return _program(task, traced, runner, prefix="model.")


def _by_position(model: Any) -> Runner:
    def runner(program: Any) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            ordered = in_order(model, Call(args, kwargs))
            return program(*args, **kwargs) if ordered is None else program(*ordered)

        return run

    return runner


def _script(task: Task) -> Program:
    return _program(task, torch.jit.script(task.model), lambda scripted: scripted)


TRACE = Strategy(_trace, lambda device: needs.torch_feature("torch.jit", "trace"))
SCRIPT = Strategy(_script, lambda device: needs.torch_feature("torch.jit", "script"))
