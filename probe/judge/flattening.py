"""Lines up eager's outputs with those of a format that has only a list of tensors."""

from __future__ import annotations

from typing import Any

import torch

from .snapshot import Container, Snapshot, take


def flattened(output: Snapshot, like: Snapshot | None = None) -> Snapshot:
    """Outputs as a flat list of tensors, as ONNX has them, under the paths of `like`."""
    found = {path: item for path, item in output.items() if isinstance(item, (torch.Tensor, bool, int, float))}
    table: Snapshot = {"outputs": Container("sequence", tuple(map(str, range(len(found)))))}
    if like is None:
        return {**table, **found}
    paths = [path for path in flattened(like) if path != "outputs"]
    for path, item in zip(paths, found.values()) if len(paths) == len(found) else ():
        table.update(take(_as_eager_has_it(item, like[path]), path))
    return table


def _as_eager_has_it(item: Any, like: Any) -> Any:
    """ONNX has no Python numbers and no complex ones."""
    if not isinstance(item, torch.Tensor):
        return item
    if not isinstance(like, torch.Tensor):
        return item.item() if item.numel() == 1 else item
    is_pairs = like.is_complex() and item.is_floating_point() and item.shape == (*like.shape, 2)
    return torch.view_as_complex(item) if is_pairs else item
