"""Looks inside a backend by patching torch itself, so that it serves a script's own captures as it does a cell's."""

from __future__ import annotations

from collections.abc import Callable

import torch

from ...contract.insights import Insight
from ...contract.looks import Layer, Look
from . import breaks, compilers, exporters, onnx, switches
from .base import Lens


def install(look: Look, tell: Callable[[Insight], object]) -> Lens:
    """The patches stay for the life of the process."""
    lens = Lens(look, tell)
    if look.call is not None and lens.traces:
        # A trace cannot see into the kernels that TorchScript fuses.
        torch._C._set_graph_executor_optimize(False)
    if look.breaks:
        breaks.watch(lens)
    elif look.is_watch or Layer.DYNAMO in look.ladder or Layer.INDUCTOR in look.ladder:
        switches.watch(lens)
    if Layer.DYNAMO in look.ladder:
        compilers.watch(lens)
    elif Layer.TRANSLATION in look.ladder:
        onnx.watch(lens)
    elif look.ladder:
        exporters.watch(lens)
    return lens
