"""Each backend's capture call as source, in the form that this release takes. It mirrors `probe.backends`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from ...backends import needs
from ...backends.base import Task
from ...backends.wrappers import holds_only_tensors, in_order
from ...contract import Backend, Device
from ...models.signatures import named_arguments, positional_names
from ..places import quoted, tensor_places
from . import dynamic
from .literals import UnwritableError, as_tuple, bracketed, literal


@dataclass
class Capture:
    """Statements that see `args` and `kwargs`."""

    lines: list[str]
    # They follow `lines`, and leave a `program` that takes the model's own arguments.
    to_run: list[str] = field(default_factory=list)
    # They stand between the two, and pass the program through a file.
    to_reload: list[str] = field(default_factory=list)


def _module(task: Task, target: str) -> tuple[list[str], str]:
    if isinstance(task.model, torch.nn.Module):
        return [], target
    lines = ["class Wrapper(torch.nn.Module):", "    def forward(self, *args, **kwargs):"]
    return ["", *lines, f"        return {target}(*args, **kwargs)", ""], "Wrapper()"


def _fx(task: Task, target: str) -> Capture:
    return Capture([f"program = torch.fx.symbolic_trace({target})"])


def _hf_fx(task: Task, target: str) -> Capture:
    names = [name for name, value in named_arguments(task.model, task.example).items() if value is not None]
    call = f"traced = symbolic_trace({target}, input_names={literal(names)}, disable_check=True)"
    positional = literal(positional_names(task.model, len(task.example.args)))
    return Capture(
        ["from transformers.utils.fx import symbolic_trace", call],
        [
            "",
            "def program(*args, **kwargs):",
            f"    given = {{**dict(zip({positional}, args)), **kwargs}}",
            "    return traced(**{name: value for name, value in given.items() if value is not None})",
            "",
        ],
    )


def _tensors(task: Task) -> str:
    return as_tuple(place for place, _ in tensor_places(task.example))


def _tensors_only(task: Task, target: str) -> list[str]:
    example = task.example
    stand_ins = {id(tensor): f"tensors[{index}]" for index, (_, tensor) in enumerate(tensor_places(example))}
    try:
        given = [literal(value, stand_ins) for value in example.args]
        given += [f"{name}={literal(value, stand_ins)}" for name, value in example.kwargs.items()]
        body = bracketed("return self.model(", given, ")").splitlines()
    except UnwritableError:
        body = [
            "import copy",
            *f"replaced = {{id(old): new for old, new in zip({_tensors(task)}, tensors)}}".splitlines(),
            "new_args, new_kwargs = copy.deepcopy((args, kwargs), replaced)",
            "return self.model(*new_args, **new_kwargs)",
        ]
    return [
        "",
        "class TensorsOnly(torch.nn.Module):",
        "    def __init__(self, model):",
        "        super().__init__()",
        f"        self.model, self.training = model, {bool(getattr(task.model, 'training', False))}",
        "",
        "    def forward(self, *tensors):",
        *(f"        {line}" for line in body),
        "",
    ]


def _through(arguments: str, function: str) -> list[str]:
    return ["", "def program(*args, **kwargs):", *f"    return {function}(*{arguments})".splitlines(), ""]


def _jit_reload(name: str) -> list[str]:
    return [f'torch.jit.save({name}, "program.pt")', f'{name} = torch.jit.load("program.pt")']


def _jit_trace(task: Task, target: str) -> Capture:
    example = task.example
    if holds_only_tensors([*example.args, *example.kwargs.values()]):
        if not example.kwargs:
            return Capture([f"program = torch.jit.trace({target}, args, strict=False)"], [], _jit_reload("program"))
        if (ordered := in_order(task.model, example)) is not None:
            names = positional_names(task.model, len(ordered))[len(example.args) :]
            arguments = as_tuple(["*args"] * bool(example.args) + [f"kwargs[{quoted(name)}]" for name in names])
            call = f"traced = torch.jit.trace({target}, {arguments}, strict=False)"
            return Capture([call], _through(arguments, "traced"), _jit_reload("traced"))
    call = f"traced = torch.jit.trace(TensorsOnly({target}), {_tensors(task)}, strict=False)"
    return Capture([*_tensors_only(task, target), call], _through(_tensors(task), "traced"), _jit_reload("traced"))


def _jit_script(task: Task, target: str) -> Capture:
    return Capture([f"program = torch.jit.script({target})"], [], _jit_reload("program"))


def _compile(task: Task, target: str, backend: str, fullgraph: bool = True) -> Capture:
    lines = [] if fullgraph else ["torch._logging.set_logs(graph_breaks=True)"]
    config = needs.feature("torch._dynamo", "config")
    if task.calls > getattr(config, "cache_size_limit", task.calls):
        lines.append(f"torch._dynamo.config.cache_size_limit = {task.calls}")
    if getattr(config, "suppress_errors", False):
        lines.append("torch._dynamo.config.suppress_errors = False")
    call = f'torch.compile({target}, backend="{backend}"{", fullgraph=True" * fullgraph})'
    if task.symbolic is None:
        return Capture([*lines, f"program = {call}"])
    marks = [f"    torch._dynamo.maybe_mark_dynamic({place}, {size.dim})" for place, size in dynamic.sized(task)]
    marking = ["", "def program(*args, **kwargs):", *marks, "    return compiled(*args, **kwargs)", ""]
    return Capture([*lines, f"compiled = {call}"], marking)


def _exporter_call(task: Task, target: str, name: str, exporter: Any, *options: str) -> tuple[list[str], str]:
    lines, module = ([], target) if exporter and needs.takes(exporter, "f") else _module(task, target)
    definitions, shapes = dynamic.export_options(task, exporter, wrapped=module != target)
    return [*lines, *definitions], bracketed(f"{name}(", [module, "args", *options, *shapes], ")")


def _export(task: Task, target: str, strict: bool) -> Capture:
    exporter = needs.feature("torch.export", "export")
    options = [] if strict and exporter and not needs.takes(exporter, "strict") else [f"strict={strict}"]
    lines, call = _exporter_call(task, target, "torch.export.export", exporter, "kwargs", *options)
    program = "program = exported" + ("" if exporter and needs.takes(exporter, "f") else ".module()")
    reload = ['torch.export.save(exported, "program.pt2")', 'exported = torch.export.load("program.pt2")', program]
    return Capture([*lines, f"exported = {call}", program], [], reload)


def _pre_autograd(task: Task, target: str) -> Capture:
    name = "capture_pre_autograd_graph"
    lines, call = _exporter_call(task, target, name, needs.feature("torch._export", name), "kwargs")
    return Capture([f"from torch._export import {name}", *lines, f"program = {call}"])


def _aot_inductor(task: Task, target: str) -> Capture:
    opening = ["import os", 'os.environ["AOTI_RUNTIME_CHECK_INPUTS"] = "1"']
    package = needs.feature("torch._inductor", "aoti_compile_and_package")
    if package is None or needs.feature("torch._inductor", "aoti_load_package") is None:
        exporter = needs.feature("torch._export", "aot_compile")
        lines, call = _exporter_call(task, target, "aot_compile", exporter, "kwargs")
        loading = f'program = aot_load(library, "{task.device}")'
        return Capture(
            ["from torch._export import aot_compile, aot_load", *opening, *lines, f"library = {call}", loading]
        )
    again = ", args, kwargs" * needs.takes(package, "args")
    return Capture(
        [
            "from torch._inductor import aoti_compile_and_package, aoti_load_package",
            *opening,
            *_export(task, target, strict=False).lines[:-1],
            f"program = aoti_load_package(aoti_compile_and_package(exported{again}))",
        ]
    )


def _in_onnxruntime(task: Task, lines: list[str], names: str) -> Capture:
    providers = ['("CUDAExecutionProvider", {"use_tf32": 0})'] * (task.device is Device.CUDA)
    providers.append('"CPUExecutionProvider"')
    loading = [
        "options = onnxruntime.SessionOptions()",
        "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL",
        f'session = onnxruntime.InferenceSession("model.onnx", options, providers=[{", ".join(providers)}])',
    ]
    running = [
        "",
        "def program(*args, **kwargs):",
        *f"    given = dict(zip({names}, {_tensors(task)}))".splitlines(),
        "    feed = {item.name: given[item.name].detach().cpu().numpy() for item in session.get_inputs()}",
        "    return [torch.as_tensor(array) for array in session.run(None, feed)]",
        "",
    ]
    return Capture(["import onnxruntime", *lines, *loading], running)


def _onnx(task: Task, target: str) -> Capture:
    lines, call = _exporter_call(task, target, "torch.onnx.export", torch.onnx.export, "kwargs=kwargs", "dynamo=True")
    names = "[value.name for value in exported.model.graph.inputs]"
    return _in_onnxruntime(task, [*lines, f"exported = {call}", 'exported.save("model.onnx")'], names)


def _onnx_legacy(task: Task, target: str) -> Capture:
    example, lines, arguments = task.example, [], "args"
    is_plain = not example.kwargs and all(isinstance(value, torch.Tensor) for value in example.args)
    if not isinstance(task.model, torch.nn.Module) or not is_plain:
        lines, target, arguments = _tensors_only(task, target), f"TensorsOnly({target})", _tensors(task)
    names = {place: f"input{index}" for index, (place, _) in enumerate(tensor_places(example))}
    axes: dict[str, dict[int, str]] = {}
    for place, size in dynamic.sized(task):
        axes.setdefault(names[place], {})[size.dim] = size.name
    options = ["input_names=names", *[f"dynamic_axes={literal(axes)}"] * bool(axes)]
    options += ["dynamo=False"] * needs.takes(torch.onnx.export, "dynamo")
    call = bracketed("torch.onnx.export(", [target, arguments, '"model.onnx"', *options], ")")
    return _in_onnxruntime(task, [*lines, f"names = {literal(list(names.values()))}", call], "names")


# Each takes the task, and the expression for what is captured.
CAPTURES: dict[Backend, Callable[[Task, str], Capture]] = {
    Backend.FX: _fx,
    Backend.HF_FX: _hf_fx,
    Backend.JIT_TRACE: _jit_trace,
    Backend.JIT_SCRIPT: _jit_script,
    Backend.DYNAMO: functools.partial(_compile, backend="eager"),
    Backend.DYNAMO_BREAKS: functools.partial(_compile, backend="eager", fullgraph=False),
    Backend.AOT_EAGER: functools.partial(_compile, backend="aot_eager"),
    Backend.INDUCTOR: functools.partial(_compile, backend="inductor"),
    Backend.EXPORT: functools.partial(_export, strict=False),
    Backend.EXPORT_STRICT: functools.partial(_export, strict=True),
    Backend.PRE_AUTOGRAD: _pre_autograd,
    Backend.AOT_INDUCTOR: _aot_inductor,
    Backend.ONNX: _onnx,
    Backend.ONNX_LEGACY: _onnx_legacy,
}
