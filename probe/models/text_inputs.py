"""Other batch sizes and lengths, with padding, for a script whose model is a transformers text model."""

from __future__ import annotations

import sys
from typing import Any

import torch

from .signatures import named_arguments
from .subject import Call
from .tensors import call_tensors

_PER_TOKEN = ("input_ids", "inputs_embeds", "attention_mask", "token_type_ids", "position_ids", "labels")


def is_transformers_model(model: Any) -> bool:
    modeling = sys.modules.get("transformers.modeling_utils")
    return modeling is not None and isinstance(model, modeling.PreTrainedModel)


def padded_call(model: Any, example: Call, more_rows: int, more_tokens: int) -> Call | None:
    """None unless every tensor of the example is one whose layout we know."""
    arguments = named_arguments(model, example)
    tensors = {name: value for name, value in arguments.items() if isinstance(value, torch.Tensor)}
    known = all(name.removeprefix("decoder_") in _PER_TOKEN and value.dim() >= 2 for name, value in tensors.items())
    if not tensors or not known or len(tensors) != len(call_tensors(example)):
        return None
    generator = torch.Generator().manual_seed(more_tokens)
    for name, old in tensors.items():
        if old.dim() > 2 and not name.endswith("embeds"):
            return None
        shape = (old.shape[0] + more_rows, _other_length(model, old.shape[1], more_tokens))
        arguments[name] = _resized(name.removeprefix("decoder_"), old, shape, model.config, generator)
    values = list(arguments.values())
    keywords: Any = {name: arguments[name] for name in example.kwargs}
    container: Any = type(example.kwargs)
    return Call(tuple(values[: len(example.args)]), container(keywords))


def _other_length(model: Any, length: int, more: int) -> int:
    limit = getattr(model.config, "max_position_embeddings", None)
    return max(2, length - more) if isinstance(limit, int) and 0 < limit < length + more else length + more


def _resized(name: str, old: Any, shape: tuple[int, int], config: Any, generator: Any) -> Any:
    rows, length = shape
    if name == "input_ids":
        # Special tokens sit at either end of a vocabulary.
        vocabulary = getattr(config, "vocab_size", None) or int(old.max()) + 1
        new = torch.randint(vocabulary // 8, max(1, vocabulary * 3 // 4), shape, generator=generator, device="cpu")
    elif name == "attention_mask":
        # On the right, so that no row of a causal mask is left with nothing to attend to.
        new = torch.ones(shape)
        new[-1, length - length // 3 :] = 0
    elif name == "position_ids":
        new = torch.arange(length).repeat(rows, 1) + int(old.min())
    else:
        new = old[torch.arange(rows) % old.shape[0]][:, torch.arange(length) % old.shape[1]]
    return new.to(old.device, old.dtype)
