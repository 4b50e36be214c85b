"""The program that an ONNX exporter has captured, as it is before any of it is translated."""

from __future__ import annotations

import contextlib
import copy
import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from ..operators.from_torchscript import as_fx
from ..operators.slices import copied

_OLDER = ("torch.onnx._internal.torchscript_exporter.utils", "torch.onnx.utils")
_NEWER = "torch.onnx._internal.exporter._core"


class Captured:
    def __init__(self) -> None:
        self.sees_newer = self.has_ended = self.is_legacy = False
        # A TorchScript graph that takes its weights after its inputs, or an exported module.
        self.program: Any = None
        self.example: list[Any] = []
        self.weights: list[Any] = []
        self.structure: Any = None
        # The place in the example of each of the file's inputs.
        self.places: dict[str, int] = {}

    def name_inputs(self, result: Any) -> None:
        if not self.is_legacy and self.program is not None:
            names = [value.name for value in result.model.graph.inputs]
            tensors = [place for place, item in enumerate(self.example) if isinstance(item, torch.Tensor)]
            self.places = dict(zip(names, tensors)) if len(names) == len(tensors) else {}

    def inputs_of(self, feed: Mapping[str, Any]) -> list[Any] | None:
        """The example serves for those that the file has dropped."""
        if self.program is None or not feed.keys() <= self.places.keys():
            return None
        inputs: list[Any] = copied(self.example)
        for name, array in feed.items():
            like, tensor = inputs[self.places[name]], torch.from_numpy(array.copy())
            inputs[self.places[name]] = (torch.view_as_complex(tensor) if like.is_complex() else tensor).to(like.device)
        return inputs

    def run(self, inputs: list[Any], *, as_graph: bool) -> list[Any]:
        """A graph of fx can say which node is running."""
        with torch.no_grad():
            if not self.is_legacy:
                args, kwargs = tree_unflatten(inputs, self.structure)
                result = self.program(*args, **kwargs)
            else:
                result = self._function(as_graph)(*inputs, *self.weights)
        return [item for item in tree_flatten(result)[0] if item is not None]

    def _function(self, as_graph: bool) -> Any:
        if as_graph:
            with contextlib.suppress(NotImplementedError):
                return as_fx(self.program, [])
        graph = self.program.copy()
        graph.makeMultiOutputIntoTuple()
        # Or the interpreter may take the traced sizes for granted.
        torch._C._jit_pass_erase_shape_information(graph)
        return torch._C._create_function_from_graph("captured", graph)

    def as_graph(self, inputs: list[Any]) -> tuple[Any, list[Any]]:
        return as_fx(self.program, self.weights) if self.is_legacy else self.program, inputs


@contextlib.contextmanager
def capturing(*, keep: bool) -> Iterator[Captured]:
    """Around one call of `torch.onnx.export`."""
    captured = Captured()
    numbers: list[int] = []

    def traced(function: Callable[..., Any], model: Any, args: Any) -> Any:
        captured.is_legacy = True
        example = copied(torch.jit._flatten(tuple(args))[0]) if keep else []
        graph, weights, *_ = result = function(model, args)
        captured.has_ended = True
        if keep and len(list(graph.inputs())) == len(example) + len(weights):
            captured.program, captured.example, captured.weights = graph.copy(), example, copied(list(weights))
        return result

    def naming(function: Callable[..., Any], graph: Any, *args: Any) -> Any:
        inputs = list(graph.inputs())
        numbers[:] = [value.unique() for value in inputs[: len(captured.example)]]
        return function(graph, *args)

    def translated(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """By now the exporter has dropped some inputs, and renamed others."""
        result = function(*args, **kwargs)
        left = [value for value in result[0].inputs() if value.unique() in numbers]
        captured.places = {value.debugName(): numbers.index(value.unique()) for value in left}
        return result

    def exported(function: Callable[..., Any], program: Any, *args: Any, **kwargs: Any) -> Any:
        captured.has_ended = True
        if keep and program.example_inputs:
            leaves, captured.structure = tree_flatten(program.example_inputs)
            captured.program, captured.example = copy.deepcopy(program.module()), copied(leaves)
        return function(program, *args, **kwargs)

    older = next((module for module in map(_module, _OLDER) if hasattr(module, "_create_jit_graph")), None)
    hooks: list[tuple[Any, str, Callable[..., Any]]] = [
        (older, "_create_jit_graph", traced),
        (older, "_set_input_and_output_names", naming),
        (older, "_model_to_graph", translated),
    ]
    with contextlib.ExitStack() as stack:

        def hook(owner: Any, name: str, handle: Callable[..., Any]) -> bool:
            if function := getattr(owner, name, None):
                stack.enter_context(
                    mock.patch.object(owner, name, lambda *args, **kwargs: handle(function, *args, **kwargs))
                )
            return function is not None

        for each in hooks:
            hook(*each)
        captured.sees_newer = hook(_module(_NEWER), "_prepare_exported_program_for_export", exported)
        yield captured


def _module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None
