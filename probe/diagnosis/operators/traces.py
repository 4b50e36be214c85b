"""Records every operator that a call dispatches, with the values that it read and made."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...contract.insights import Operator
from ...graphs.fx import frames_of_node, module_of
from ...locations import Frame, is_ours, model_frame
from ...models.tensors import is_dense, leaves
from .naming import arguments_in_brief, brief

_MOST_BYTES = 512 << 20
_MOST_STEPS = 50_000


@dataclass(eq=False)
class Value:
    # A copy, as it was.
    tensor: Any
    # The place of the step that made it or last wrote to it. None for an input, a weight or a constant.
    maker: int | None


@dataclass
class Step:
    operator: Operator
    frame: Frame | None
    reads: list[Value]
    # Which of the call's graphs ran it.
    piece: int


@dataclass
class Trace:
    steps: list[Step] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    # What the call returned, and what it left in its arguments.
    ends: list[Value] = field(default_factory=list)
    problem: str = ""
    _pieces: int = 0
    _bytes: int = 0
    # By identity, with the tensor itself, which keeps that its own, and the last write to its memory by then.
    _seen: dict[int, tuple[Any, int | None, Value]] = field(default_factory=dict)
    _written: dict[int, int] = field(default_factory=dict)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        self._pieces += 1
        with _Recorder(self):
            yield

    def end(self, left: Any) -> None:
        for _, item in leaves(left):
            if _is_plain(item):
                self.ends.append(self.value_of(item))
            elif type(item).__name__ == "ndarray" and item.dtype.kind in "bif":
                self.ends.append(Value(torch.from_numpy(item.copy()), None))
        self._seen.clear()

    def value_of(self, tensor: Any, maker: int | None = None) -> Value:
        written = self._written.get(tensor.untyped_storage().data_ptr())
        known = self._seen.get(id(tensor))
        if known and maker is None and known[1] == written:
            return known[2]
        value = Value(tensor.detach().to("cpu", copy=True), written if maker is None else maker)
        self._seen[id(tensor)] = tensor, written, value
        self.values.append(value)
        self._bytes += tensor.numel() * tensor.element_size()
        if self._bytes > _MOST_BYTES or len(self.steps) > _MOST_STEPS:
            self.problem = f"the call has more than {_MOST_BYTES >> 20} MB of values or {_MOST_STEPS:,} operators"
        return value

    def run(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        reads = [self.value_of(item) for _, item in leaves((args, kwargs)) if _is_plain(item)]
        result = function(*args, **kwargs)
        place, made = len(self.steps), [item for _, item in leaves(result) if _is_plain(item)]
        if function._schema.is_mutable:
            self._written.update({item.untyped_storage().data_ptr(): place for item in made})
        for item in made:
            self.value_of(item, place)
        operator = Operator(str(function.overloadpacket), None, arguments_in_brief(args, kwargs), brief(result))
        self.steps.append(Step(operator, _origin(operator), reads, self._pieces))
        return result


class _Recorder(TorchDispatchMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._trace.problem:
            return function(*args, **kwargs or {})
        return self._trace.run(function, args, kwargs or {})


def _is_plain(item: Any) -> bool:
    return type(item) in (torch.Tensor, torch.nn.Parameter) and is_dense(item) and not item.is_meta


def _origin(operator: Operator) -> Frame | None:
    """The model's line that is running. In the code of an fx graph that is the node's, which is noted too."""
    frames = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if file.startswith("<eval_with_key") and isinstance(module := frame.f_locals.get("self"), torch.fx.GraphModule):
            name = module.code.split("\n")[line - 1].strip().partition(" ")[0].rstrip(":")
            if node := next((node for node in module.graph.nodes if node.name == name), None):
                operator.node, operator.module = name, module_of(node)
                return model_frame(frames_of_node(node))
        # Above that is the script that made the call, and no part of the model.
        if is_ours(file) and frame.f_code.co_name == "_traced":
            break
        frames.append((file, line))
    return model_frame(reversed(frames))
