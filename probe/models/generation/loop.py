"""A model's own `generate`, with another forward and with given tokens. A repro carries these functions unchanged."""

from __future__ import annotations

import contextlib
import functools
from typing import Any
from unittest import mock

import torch


def generating(
    model: Any,
    forward: Any = None,
    start: int = 1,
    *,
    part: str = "",
    plain: bool = False,
    full_length: bool = False,
    ends: Any = (),
    **settings: Any,
) -> Any:
    """A function from a prompt to each new token's logits. `forward` replaces the model's, from token `start` on."""

    def run(*args: Any, follow: Any = None, **kwargs: Any) -> Any:
        module = model.get_submodule(part)
        own = module.forward
        logits: dict[str, Any] = {}

        @functools.wraps(own)
        def step(*args: Any, **kwargs: Any) -> Any:
            number = len(logits) + 1
            output = (own if forward is None or number < start else forward)(*args, **kwargs)
            scores = output if torch.is_tensor(output) else output.logits if hasattr(output, "logits") else output[0]
            last = scores[..., -1, :] if scores.dim() > 2 else scores
            logits[f"token_{number}"] = last.clone(memory_format=torch.contiguous_format)
            # Each run is steered to the tokens in `follow`, so that a tie cannot lead two of them apart.
            token = greedy(last, ends) if follow is None else follow[number - 1].to(last.device)
            scores.fill_(-1e4)
            last.scatter_(-1, token[..., None], 0.0)
            return output

        generate = model.generate
        if plain:
            from transformers import GenerationMixin

            generate = functools.partial(GenerationMixin.generate, model)
        with mock.patch.object(module, "forward", step), without_windows() if full_length else contextlib.nullcontext():
            generate(*args, **{**settings, **kwargs})
        return {"logits": logits}

    return run


def greedy(logits: Any, ends: Any) -> Any:
    """The likeliest token that does not end the text."""
    is_end = torch.isin(torch.arange(logits.shape[-1]), torch.tensor(ends, dtype=torch.long))
    return logits.masked_fill(is_end.to(logits.device), -torch.inf).argmax(-1)


def without_windows() -> Any:
    """A sliding layer of a static cache counts in Python, so transformers' own export recipe swaps it too."""
    from transformers.cache_utils import StaticCache, StaticLayer, StaticSlidingWindowLayer

    usual = StaticCache.__init__

    def start(cache: Any, *args: Any, **kwargs: Any) -> None:
        usual(cache, *args, **kwargs)
        for index, layer in enumerate(cache.layers):
            if type(layer) is StaticSlidingWindowLayer:
                cache.layers[index] = StaticLayer(kwargs["max_cache_len"])

    return mock.patch.object(StaticCache, "__init__", start)
