"""The calls that some workarounds are known to change. Each is made in eager, before the lines run and after."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from ...models.signatures import named_arguments, signature
from ...models.subject import Call
from ...models.tensors import clone_call
from .base import Harm, Situation

_PACKED = "packed sequences"


def own_call_packed(it: Situation) -> Iterator[Harm]:
    """The example, with its positions starting again halfway."""
    call = clone_call(it.example)
    positions = named_arguments(it.model, call).get("position_ids")
    if isinstance(positions, torch.Tensor) and positions.dim() and (length := positions.shape[-1]) > 1:
        positions.data = (torch.arange(length) % ((length + 1) // 2)).to(positions).expand_as(positions).clone()
        yield Harm(_PACKED, it.model, call)


def packed_sequences(it: Situation) -> Iterator[Harm]:
    """For a change to the whole process, which reaches calls that the example does not make."""
    yield from own_call_packed(it)
    for _, module in it.modules():
        if hasattr(module, "get_input_embeddings") and {"input_ids", "position_ids"} <= _parameters(module):
            ids = torch.arange(3, 11, device=module.device)[None]
            yield Harm(_PACKED, module, Call((), {"input_ids": ids, "position_ids": (ids + 1) % 4, "use_cache": False}))


def padded_batches(it: Situation) -> Iterator[Harm]:
    """For a model that takes a mask, whether or not the example has one."""
    if not any("mask" in name for name in _parameters(it.model)):
        return
    for _, module in it.modules():
        if isinstance(module, torch.nn.TransformerEncoder):
            weight = module.layers[0].linear1.weight
            tokens = torch.randn(3, 3, weight.shape[1]).to(weight)
            padding = torch.ones(3, 3, dtype=torch.bool, device=weight.device).triu(1)
            yield Harm("a padded batch", module, Call((tokens,), {"src_key_padding_mask": padding}))


def _parameters(model: Any) -> set[str]:
    found = signature(model)
    return set(found.parameters if found else ())
