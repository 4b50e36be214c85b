"""torch.onnx.export, through dynamo and through TorchScript, run in onnxruntime."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from ..contract import Device, Fault
from ..contract.backends import Format
from ..graphs.onnx import noting_onnx_sources, read_onnx
from ..judge.state import module_state
from ..models.signatures import new_name, signature, tensor_names
from ..models.subject import Call, NotAvailableError
from ..models.tensors import call_tensors, leaves
from ..source.literals import bracketed, literal
from . import needs
from .base import CannotRunError, Rewrites, SavedAs, Task
from .code import Code, new_file, program_that
from .export import exporter_call
from .wrapping import tensors_like, tensors_of, tensors_only

RUNTIME_LIMITS = ("NOT_IMPLEMENTED", "Unsupported model IR version", "official support for domain", "(bfloat16)")
_WITHOUT_NUMBERS = """\
given = [spec.arg for spec in exported.exported_program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
tensors = [arg.name for arg in given if type(arg).__name__ == "TensorArgument"]
names = names if len(names) == len(tensors) else tensors"""
# The exporter drops inputs that the graph never reads, and gives a complex tensor a last dimension of two.
_HOLD = "held = {item.name: given[item.name].detach().cpu().contiguous().clone() for item in session.get_inputs()}"
_AS_REAL = "held = {name: torch.view_as_real(item) if item.is_complex() else item for name, item in held.items()}"
RUN = """\
outputs = session.run(None, {name: tensor.numpy() for name, tensor in held.items()})
return tree_map(lambda array: None if array is None else torch.from_numpy(array.copy()), outputs)"""
RUN_IN_BFLOAT16 = """\
# numpy has no bfloat16, which is ONNX's type 16.
feed = {
    name: onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(tensor.view(torch.int16).numpy(), 16)
    if tensor.dtype == torch.bfloat16
    else onnxruntime.OrtValue.ortvalue_from_numpy(tensor.numpy())
    for name, tensor in held.items()
}
outputs = []
for value in session.run_with_ort_values(None, feed):
    if "bfloat16" in value.data_type():
        outputs.append(torch.empty(value.shape(), dtype=torch.bfloat16))
        ctypes.memmove(outputs[-1].data_ptr(), value.data_ptr(), 2 * outputs[-1].numel())
    else:
        outputs.append(torch.from_numpy(value.numpy().copy()))
return outputs"""


def through_dynamo(task: Task, code: Code) -> None:
    options = ["kwargs=kwargs", *code.keywords("torch.onnx.export", dynamo=True, verbose=False)]
    is_plain = _is_plain([*task.example.args, *task.example.kwargs.values()])
    if is_plain and not isinstance(task.model, torch.nn.Module) and not task.example.kwargs:
        # The exporter would name them after the wrapper's `*args`.
        options.append(f"input_names={literal(list(_input_names(task, code).values()))}")
    # The exporter ignores these unless it writes the file itself.
    writes = bool(code.options.keys() & {"external_data", "keep_initializers_as_inputs", "fallback"})
    call = exporter_call(task, code, "torch.onnx.export", torch.onnx.export, *["file"] * writes, *options)
    code.add(*new_file("model.onnx"), f"exported = {call}", *["exported.save(file)"] * (not writes))
    code.then(lambda it: _note_another_opset(task, code, it.exported.model.opset_imports.get("")))
    # The exporter renames an input that is also an output, so the names are taken by position.
    code.add("names = [value.name for value in exported.model.graph.inputs]")
    if not is_plain:
        code.add(*_WITHOUT_NUMBERS.splitlines())
    code.then(lambda it: task.read_later(read_onnx, it.file))
    _in_onnxruntime(task, code, {})


def _note_another_opset(task: Task, code: Code, made: int | None) -> None:
    """The exporter only logs that it could not convert the model."""
    if made and (asked := code.options.get("opset_version")) and made != asked:
        text = f"the exporter could not convert the model to opset {asked}, so the file that was checked has {made}"
        task.note("opset", text)


def through_torchscript(task: Task, code: Code) -> None:
    example, module, arguments, defaults = task.example, code.model, "args", {}
    # The exporter takes a dict at the end of the arguments for keywords.
    if not isinstance(task.model, torch.nn.Module) or example.kwargs or not _is_plain(example.args):
        task.adaptations.append("the exporter traces a module on tensors, so a wrapper supplies the rest of the call")
        module, arguments = tensors_only(task, code), tensors_of(task, code)
    elif not isinstance(task.model, torch.jit.ScriptModule):
        defaults = _numbers_left_out(task, _taken(task, code))
    names = _input_names(task, code)
    axes: dict[str, dict[int, str]] = {}
    for size in task.symbolic.sizes if task.symbolic else ():
        axes.setdefault(names[size.path], {})[size.dim] = size.name
    options = ["input_names=names", *[f"dynamic_axes={literal(axes)}"] * bool(axes)]
    options += ["dynamo=False"] * needs.takes(torch.onnx.export, "dynamo")
    options += code.keywords("torch.onnx.export")
    code.add(*new_file("model.onnx"), f"names = {literal([*names.values(), *defaults])}")
    sources: dict[str, str] = {}
    call = bracketed("torch.onnx.export(", [module, arguments, "file", *options], ")")
    code.add(call, around=lambda: noting_onnx_sources(sources))
    code.then(lambda it: task.read_later(read_onnx, it.file, sources))
    _in_onnxruntime(task, code, defaults)


def _taken(task: Task, code: Code) -> set[str]:
    """The exporter gives these names to other values."""
    weights = module_state(task.model) if isinstance(task.model, torch.nn.Module) else ()
    return {*weights, *code.options.get("output_names", ())}


def _input_names(task: Task, code: Code) -> dict[str, str]:
    return tensor_names(task.model, task.example, _taken(task, code))


def _numbers_left_out(task: Task, taken: set[str]) -> dict[str, str]:
    """The exporter makes an input of each number that is a parameter's default. Gives the tensors to feed them."""
    found = signature(task.model)
    rest = list(found.parameters.values())[len(task.example.args) :] if found else []
    taken = {*taken, *tensor_names(task.model, task.example, taken).values()}
    return {
        new_name(path, taken): f"torch.tensor({literal(leaf)}{', dtype=torch.float64' * isinstance(leaf, float)})"
        for item in rest
        for path, leaf in leaves(item.default, item.name)
        if type(leaf) in (bool, int, float)
    }


def _is_plain(values: Iterable[Any]) -> bool:
    return all(isinstance(value, torch.Tensor) for value in values)


def _in_onnxruntime(task: Task, code: Code, defaults: Mapping[str, str]) -> None:
    """Runs `file`, whose input for each of the example's tensors is in `names`."""
    providers = ['"CPUExecutionProvider"']
    if task.device is Device.CUDA and has_cuda_provider():
        providers.insert(0, '("CUDAExecutionProvider", {"use_tf32": 0})')
        code.then(lambda it: _note_tf32(task, it.file))
    elif task.device is Device.CUDA:
        note = "this onnxruntime has no CUDA provider, so the exported model runs on the CPU"
        code.then(lambda it: task.adaptations.append(note))
    code.add("import onnxruntime", "options = onnxruntime.SessionOptions()")
    rewrites = Rewrites.among(code.options)
    if level := rewrites.optimization:
        code.add(f"options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{level}")
    code.then(lambda it: keep_within_the_cell(it.options))

    def feed(it: Any, call: Call) -> Call:
        given = dict(zip(it.names, tensors_like(task.example, call)))
        given.update({name: eval(value, {"torch": torch}) for name, value in defaults.items()})
        held = {item.name: given[item.name] for item in it.session.get_inputs()}
        return Call((), {name: torch.view_as_real(item) if item.is_complex() else item for name, item in held.items()})

    code.has_written(SavedAs(Format.ONNX, feed, lambda it: [item.name for item in it.session.get_outputs()], rewrites))
    without = "".join(f", {key}={literal(value)}" for key, value in rewrites.keywords.items())
    loading = f"session = onnxruntime.InferenceSession(file, options, providers=[{', '.join(providers)}]{without})"
    code.add(loading, around=_excusing_the_runtimes_limits)
    dtypes = {tensor.dtype for tensor in call_tensors(task.example).values()}
    in_bfloat16 = torch.bfloat16 in {*dtypes, *task.output_dtypes}
    running = program_that(
        f"given = dict(zip(names, {tensors_of(task, code)}))",
        *[bracketed("given.update(", (f"{name}={value}" for name, value in defaults.items()), ")")] * bool(defaults),
        _HOLD,
        *[_AS_REAL] * any(dtype.is_complex for dtype in dtypes),
        RUN_IN_BFLOAT16 if in_bfloat16 else RUN,
    )
    code.to_run = ["import ctypes" if in_bfloat16 else "from torch.utils._pytree import tree_map", *running]


def _note_tf32(task: Task, file: str) -> None:
    graph = importlib.import_module("onnx").load(file, load_external_data=False).graph
    if torch.float32 in task.output_dtypes and any(node.op_type in ("MatMul", "Gemm", "Conv") for node in graph.node):
        task.note("tf32", "TF32 is turned off. A default CUDA session uses it, and rounds products as fp16 does")


def has_cuda_provider() -> bool:
    providers = needs.feature("onnxruntime", "get_available_providers")
    return providers is not None and "CUDAExecutionProvider" in providers()


def keep_within_the_cell(options: Any) -> None:
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3


@contextlib.contextmanager
def _excusing_the_runtimes_limits() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Any other reason means that the file is not valid ONNX, which is the exporter's fault.
        if any(limit in str(error) for limit in RUNTIME_LIMITS):
            version = importlib.import_module("onnxruntime").__version__
            raise CannotRunError(f"onnxruntime {version} cannot load it") from error
        raise


def require_dynamo(device: Device) -> None:
    if not needs.takes(torch.onnx.export, "dynamo") or not needs.takes(torch.onnx.export, "dynamic_shapes"):
        raise NotAvailableError(
            f"torch {torch.__version__} has no torch.onnx.export(dynamo=True): see onnx_legacy", Fault.BACKEND
        )


def require_torchscript(device: Device) -> None:
    if not needs.takes(torch.onnx.export, "do_constant_folding"):
        raise NotAvailableError(f"torch {torch.__version__} has no TorchScript exporter for ONNX", Fault.BACKEND)
