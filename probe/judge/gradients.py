"""Runs the backward pass of a call, and records the gradients."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch

from ..models.subject import Call
from ..models.tensors import call_tensors, is_dense, tensors_in
from .snapshot import Snapshot, take

# Every call of every run keeps its gradients, and each set is as large as the model.
_LARGEST_KEPT_WHOLE = 1 << 16


def require_gradients(call: Call) -> None:
    for tensor in call_tensors(call).values():
        if is_dense(tensor) and tensor.is_floating_point() and tensor.is_leaf:
            tensor.requires_grad_()


def differentiable(result: Any) -> dict[str, Any]:
    return {path: item for path, item in tensors_in(result, "output").items() if _is_real(item) and item.requires_grad}


def gradients(outputs: Collection[Any], tensors: dict[str, Any]) -> tuple[Snapshot, frozenset[str]]:
    """The gradients, with zeros for those that are None, and the paths of those. Empty with no `outputs`."""
    sources = {name: item for name, item in tensors.items() if _is_real(item) and item.requires_grad and item.is_leaf}
    if not outputs:
        return {}, frozenset()
    for source in sources.values():
        source.grad = None
    loss: Any = sum(_weighted_sum(item) for item in outputs)
    loss.backward()
    table: Snapshot = {}
    for name, source in sources.items():
        zeros = source.grad is None and is_dense(source)
        table.update(take(condensed(torch.zeros_like(source) if zeros else source.grad), f"grad {name}"))
    unset = frozenset(f"grad {name}" for name, source in sources.items() if source.grad is None)
    for source in sources.values():
        source.grad = None
    return table, unset


def _is_real(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and type(item).__name__ != "FakeTensor"


def _weighted_sum(output: Any) -> Any:
    """A plain sum would have no gradient through a softmax or a normalisation."""
    values = output.values() if output.is_nested else output.to_dense()
    values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    return (values * _weights(values.shape, values)).sum().double()


def _weights(shape: Any, like: Any) -> Any:
    generator = torch.Generator().manual_seed(like.numel())
    # Eighths are exact in every dtype.
    weights = torch.randint(-8, 8, shape, generator=generator, device="cpu") * 2 + 1
    return weights.to(like.device, like.dtype) / 8


def condensed(gradient: Any) -> Any:
    """A large gradient as weighted sums of its rows and of its columns, in which every element counts."""
    if gradient is None or not is_dense(gradient) or gradient.dim() < 2 or gradient.numel() <= _LARGEST_KEPT_WHOLE:
        return gradient
    matrix = gradient.reshape(len(gradient), -1)
    rows, columns = matrix.shape
    return {"row_sums": matrix @ _weights([columns], matrix), "column_sums": _weights([rows], matrix) @ matrix}
