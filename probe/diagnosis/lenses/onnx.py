"""ONNX's ladder: a session runs with its rewrites off, or with the captured program answering in the file's place."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ...contents import onnx_digest, onnx_model_in
from ...contract.looks import EXPORTER, RUNTIME, Layer, names_in
from ...importing import when_imported
from ..operators.slices import Slices, copied
from .base import Lens, is_torchs_own_call, patch
from .onnx_captures import Captured, capturing

_MODIFIED = re.compile(rb"GraphTransformer (\w+) modified: (?:1|true)")
_INFO = 1
# onnxruntime logs these under one name, and takes each one's own to turn it off.
_RULES = (
    *("EliminateIdentity", "EliminateSlice", "EliminateDropout", "UnsqueezeElimination", "ExpandElimination"),
    *("CastElimination", "CastChainElimination", "PreShapeNodeElimination", "NoopElimination", "DivMulFusion"),
    *("FuseReluClip", "GemmSumFusion", "GemmTransposeFusion", "NotWhereFusion", "ConvAddFusion", "ConvMulFusion"),
    *("ConvBNFusion", "Pad_Fusion", "MatMul_BatchNormalization_Fusion", "LabelEncoderFusion"),
    *("ClipQuantRewrite", "ReluQuantRewrite"),
)
_SHAPING = ("opset_version", "do_constant_folding", "optimize", "custom_translation_table", "custom_opsets")
_UNMATCHED = "the program that was captured cannot be called as this session is"


def watch(lens: Lens) -> None:
    exports = _Exports(lens)

    def watch_runtime(runtime: Any) -> None:
        patch(runtime.InferenceSession, "__init__", exports.open_session)
        patch(runtime.InferenceSession, "run", exports.run)
        for name in ("run_with_iobinding", "run_with_ort_values"):
            patch(runtime.InferenceSession, name, exports.run_otherwise)

    when_imported("torch.onnx", lambda package: patch(package, "export", exports.export))
    when_imported("onnxruntime", watch_runtime)


class _Exports:
    def __init__(self, lens: Lens) -> None:
        self._lens, self._look = lens, lens.look
        self._needs_capture = lens.look.layer is Layer.CAPTURE or lens.look.call is not None
        # Each with its file's digest, and the exporter with the options that it was given.
        self._made: list[tuple[Captured, str | None, Callable[..., Any]]] = []
        self._sessions: weakref.WeakKeyDictionary[Any, tuple[Captured, Callable[..., Any]]]
        self._sessions = weakref.WeakKeyDictionary()
        self._has_raised = False

    def export(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if is_torchs_own_call():
            return function(*args, **kwargs)
        bound = inspect.signature(function).bind(*args, **kwargs)
        given = bound.arguments
        given.update(dict.fromkeys(names_in(self._look.off, EXPORTER), False))
        with capturing(keep=self._needs_capture) as captured:
            try:
                result = function(*bound.args, **bound.kwargs)
            except Exception:
                if not (captured.is_legacy or captured.sees_newer):
                    self._lens.refuse("this exporter cannot be stopped after its capture")
                self._note_later_error(captured.has_ended)
                raise
            finally:
                self._suspect_its_own_passes(bound, captured)
        if self._needs_capture:
            captured.name_inputs(result)
            model = result.model_proto if given.get("f") is None else onnx_model_in(given["f"])
            options = {name: given[name] for name in _SHAPING if name in given}
            options.update({"dynamo": not captured.is_legacy} if "dynamo" in bound.signature.parameters else {})
            self._made.append((captured, onnx_digest(model), functools.partial(function, **options)))
        return result

    def _suspect_its_own_passes(self, bound: inspect.BoundArguments, captured: Captured) -> None:
        name = "do_constant_folding" if captured.is_legacy else "optimize"
        parameter = bound.signature.parameters.get(name)
        if self._look.layer is Layer.TRANSLATION and parameter and bound.arguments.get(name, parameter.default):
            self._lens.suspect(EXPORTER, name)
            self._lens.tell()

    def _note_later_error(self, is_later: bool) -> None:
        """Only the first error counts, as it decides the verdict of a script that catches them."""
        if not self._has_raised and self._look.layer is Layer.CAPTURE:
            self._has_raised, self._lens.insight.raised_later = True, is_later
            self._lens.tell()

    def open_session(
        self,
        function: Callable[..., Any],
        session: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        runtime = importlib.import_module("onnxruntime")
        options = sess_options or runtime.SessionOptions()
        if self._look.layer is not Layer.REWRITES:
            options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if off := names_in(self._look.off, RUNTIME):
            kwargs["disabled_optimizers"] = {*(kwargs.get("disabled_optimizers") or ()), *off}
        listens = self._look.layer is Layer.REWRITES and self._look.call is None
        try:
            with self._noting_rewrites(options) if listens else contextlib.nullcontext():
                function(session, path_or_bytes, options, *args, **kwargs)
        except Exception:
            self._note_later_error(bool(self._made))
            raise
        if self._made and not self._lens.is_searching:
            digest = onnx_digest(onnx_model_in(path_or_bytes))
            alike = [made for made in self._made if made[1] == digest] or self._made[: len(self._made) == 1]
            if alike:
                opening = functools.partial(runtime.InferenceSession, sess_options=options, **kwargs)
                self._sessions[session] = alike[-1][0], functools.partial(_through, alike[-1][2], opening)

    @contextlib.contextmanager
    def _noting_rewrites(self, options: Any) -> Iterator[None]:
        """onnxruntime tells only its log which of them changed the graph."""
        level, options.log_severity_level = options.log_severity_level, _INFO
        sys.stderr.flush()
        with tempfile.TemporaryFile() as log:
            stderr = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                yield
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)
                options.log_severity_level = level
                log.seek(0)
                for name in map(bytes.decode, _MODIFIED.findall(log.read())):
                    for each in (name, *_RULES * name.endswith("RuleBasedTransformer")):
                        self._lens.suspect(RUNTIME, each)
                self._lens.tell()

    def run(
        self, function: Callable[..., Any], session: Any, output_names: Any, input_feed: Any, *args: Any, **kwargs: Any
    ) -> Any:
        real = functools.partial(function, session, output_names, input_feed, *args, **kwargs)
        is_examined = self._lens.call is not None and not self._lens.traces
        if self._lens.is_searching or not (is_examined or self._look.layer is Layer.CAPTURE):
            return real()
        captured, through = self._sessions.get(session, (None, None))
        inputs = captured.inputs_of(input_feed) if captured else None
        if captured is None or through is None or inputs is None:
            self._lens.refuse(_UNMATCHED)
            return real()
        if is_examined:
            self._lens.safely(lambda: self._lens.graphs.append(self._slices(captured, inputs, through)))
            return real()
        is_traced = self._lens.call is not None
        with self._lens.trace.recording() if is_traced else contextlib.nullcontext():
            outputs, names = captured.run(inputs, as_graph=is_traced), session.get_outputs()
        if len(outputs) != len(names):
            self._lens.refuse(_UNMATCHED)
            return real()
        arrays = {it.name: _as_array(item) for it, item in zip(names, outputs)}
        return [arrays[name] for name in output_names or arrays]

    def run_otherwise(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._needs_capture:
            self._lens.refuse(_UNMATCHED)
        return function(*args, **kwargs)

    def _slices(self, captured: Captured, inputs: list[Any], through: Callable[..., Any]) -> Slices:
        becomes: list[str] = []
        module, given = captured.as_graph(inputs)
        return Slices(module, given, functools.partial(through, becomes), writes=False, becomes=becomes)


def _as_array(item: Any) -> Any:
    tensor = torch.as_tensor(item).detach().cpu()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy().copy()


def _through(
    export: Callable[..., Any], opening: Callable[..., Any], becomes: list[str], piece: Any, given: list[Any]
) -> Any:
    names = [f"given{index}" for index in range(len(given))]
    with tempfile.TemporaryDirectory() as folder:
        export(piece.eval(), tuple(copied(given)), file := f"{folder}/piece.onnx", input_names=names)
        graph = importlib.import_module("onnx").load(file, load_external_data=False).graph
        becomes[:] = [node.op_type for node in graph.node]
        session = opening(file)
    feed = {item.name: _as_array(given[names.index(item.name)]) for item in session.get_inputs()}
    return [torch.from_numpy(array) for array in session.run(None, feed)]
