"""Eager's result in the form that a workaround gives the model's. Each only drops or regroups, and computes nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

_CACHE_FIELDS = ("past_key_values", "cache_params", "mems", "past_buckets_states")


def is_cache(value: Any) -> bool:
    return any(cls.__name__.endswith("Cache") for cls in type(value).__mro__)


def _is_tuple_cache(value: Any) -> bool:
    """Older transformers keep a tuple of keys and values for each layer."""
    is_layers = type(value) is tuple and bool(value) and all(type(layer) is tuple and layer for layer in value)
    return is_layers and all(isinstance(item, torch.Tensor) and item.dim() == 4 for layer in value for item in layer)


def without_cache(output: Any) -> Any:
    if isinstance(output, Mapping):
        kept = {key: item for key, item in output.items() if key not in _CACHE_FIELDS and not is_cache(item)}
        return {key: without_cache(item) for key, item in kept.items()}
    if type(output) in (tuple, list):
        return [without_cache(item) for item in output if not is_cache(item) and not _is_tuple_cache(item)]
    return output


def as_tuples(output: Any) -> Any:
    return [as_tuples(item) for item in output.values()] if isinstance(output, Mapping) else output


def fields_of(output: Any) -> Any:
    return list(vars(output).values()) if hasattr(output, "__dict__") and not torch.is_tensor(output) else output
