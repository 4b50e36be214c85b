"""Runs an ONNX file on torch tensors."""

from __future__ import annotations

import ctypes
import importlib
from typing import Any

import torch

from ..contract import Device
from .base import CannotRunError

# ONNX's number for bfloat16, which numpy lacks.
_BFLOAT16 = 16
_RUNTIME_LIMITS = ("NOT_IMPLEMENTED", "Unsupported model IR version", "official support for domain", "(bfloat16)")


class Session:
    def __init__(self, file: str, device: Device, adaptations: list[str]) -> None:
        self._runtime = importlib.import_module("onnxruntime")
        providers = ["CPUExecutionProvider"]
        if device is Device.CUDA and "CUDAExecutionProvider" in self._runtime.get_available_providers():
            providers = [("CUDAExecutionProvider", {"use_tf32": 0}), *providers]  # type: ignore[list-item]
        elif device is Device.CUDA:
            adaptations.append("this onnxruntime has no CUDA provider, so the exported model runs on the CPU")
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 3
        # The verdict is about the exporter, so the runtime's own rewrites stay out of it.
        options.graph_optimization_level = self._runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            self._session = self._runtime.InferenceSession(file, options, providers=providers)
        except Exception as error:
            # Any other reason means that the file is not valid ONNX, which is the exporter's fault.
            if any(limit in str(error) for limit in _RUNTIME_LIMITS):
                raise CannotRunError(f"onnxruntime {self._runtime.__version__} cannot load it") from error
            raise

    def run(self, tensors: dict[Any, Any]) -> list[Any]:
        # The exporter drops inputs that the graph never reads.
        wanted = [item.name for item in self._session.get_inputs()]
        held = {name: tensors[name].detach().cpu().contiguous().clone() for name in wanted if name in tensors}
        if any("bfloat16" in item.type for item in [*self._session.get_inputs(), *self._session.get_outputs()]):
            feed = {name: self._to_runtime(tensor) for name, tensor in held.items()}
            return [_from_runtime(value) for value in self._session.run_with_ort_values(None, feed)]
        results = self._session.run(None, {name: _array(tensor) for name, tensor in held.items()})
        return [_tensors(result) for result in results]

    def _to_runtime(self, tensor: Any) -> Any:
        if tensor.dtype != torch.bfloat16:
            return self._runtime.OrtValue.ortvalue_from_numpy(_array(tensor))
        return self._runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(tensor.view(torch.int16).numpy(), _BFLOAT16)


def _array(tensor: Any) -> Any:
    # The exporter gives a complex tensor a last dimension of two.
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy()


def _tensors(result: Any) -> Any:
    if isinstance(result, list):
        return [_tensors(item) for item in result]
    return None if result is None else torch.from_numpy(result.copy())


def _from_runtime(value: Any) -> Any:
    if "bfloat16" not in value.data_type():
        return _tensors(value.numpy())
    tensor = torch.empty(value.shape(), dtype=torch.bfloat16)
    ctypes.memmove(tensor.data_ptr(), value.data_ptr(), 2 * tensor.numel())
    return tensor
