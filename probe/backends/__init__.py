"""The ways to capture a graph."""

from __future__ import annotations

from ..contract import Backend
from . import aot_inductor, compile, export, fx, onnx, torchscript
from .base import Strategy

STRATEGIES: dict[Backend, Strategy] = {
    Backend.FX: fx.PLAIN,
    Backend.HF_FX: fx.TRANSFORMERS,
    Backend.JIT_TRACE: torchscript.TRACE,
    Backend.JIT_SCRIPT: torchscript.SCRIPT,
    Backend.DYNAMO: compile.DYNAMO,
    Backend.DYNAMO_BREAKS: compile.DYNAMO_BREAKS,
    Backend.AOT_EAGER: compile.AOT_EAGER,
    Backend.INDUCTOR: compile.INDUCTOR,
    Backend.EXPORT: export.NON_STRICT,
    Backend.EXPORT_STRICT: export.STRICT,
    Backend.PRE_AUTOGRAD: export.PRE_AUTOGRAD,
    Backend.AOT_INDUCTOR: aot_inductor.AOT_INDUCTOR,
    Backend.ONNX: onnx.DYNAMO,
    Backend.ONNX_LEGACY: onnx.LEGACY,
}
