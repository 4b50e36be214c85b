"""Turns a call of a model's forward into the prompt that its `generate` takes."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from ..made_up_inputs import is_transformers_model
from ..signatures import named_arguments, signature
from ..subject import Call

# `generate` makes these itself, or has no use for them.
_NOT_A_PROMPT = ("labels", "position_ids", "cache", "past_", "decoder_", "logits_to_keep", "num_logits_to_keep")


def transformers_parts(model: Any) -> dict[str, Any]:
    """The transformers models in it that can generate, by path, the outermost first."""
    return {path: part for path, part in model.named_modules() if is_transformers_model(part) and part.can_generate()}


def takes_settings(model: Any) -> bool:
    """Whether its `generate` is transformers', or passes its keywords on to that."""
    kinds = [item.kind for item in inspect.signature(model.generate).parameters.values()]
    return inspect.Parameter.VAR_KEYWORD in kinds and bool(transformers_parts(model))


def prompt_of(model: Any, call: Call, *, padded: bool = False) -> Call:
    """`padded` hides the start of the last row, where the call has no padding of its own."""
    named = named_arguments(model, call)
    if not takes_settings(model):
        first, *others = named.items()
        taken = inspect.signature(model.generate).parameters
        return Call((first[1],), {name: value for name, value in others if name in taken and name != "max_new_tokens"})
    part = next(iter(transformers_parts(model).values()))
    prompt = {
        part.main_input_name if name == "args[0]" else name: value
        for name, value in named.items()
        if not name.startswith(_NOT_A_PROMPT) and not isinstance(value, (bool, type(None)))
    }
    ids, found = prompt.get("input_ids"), signature(part)
    if isinstance(ids, torch.Tensor) and ids.dim() == 2 and found and "attention_mask" in found.parameters:
        if getattr(prompt.get("attention_mask"), "shape", None) != ids.shape:
            prompt["attention_mask"] = torch.ones_like(ids)
        if padded and prompt["attention_mask"].all():
            prompt["attention_mask"] = prompt["attention_mask"].clone()
            prompt["attention_mask"][-1, ids.shape[1] - ids.shape[1] // 3 :] = 0
        if not part.config.is_encoder_decoder:
            prompt = _padded_on_the_left(prompt)
    return Call((), prompt)


def _padded_on_the_left(prompt: dict[str, Any]) -> dict[str, Any]:
    """New tokens follow the last column, so no row may end in padding."""
    mask = prompt["attention_mask"]
    shifts = (mask.flip(1).cumsum(1) == 0).sum(1).tolist()

    def moved(value: Any) -> Any:
        if not any(shifts) or not isinstance(value, torch.Tensor) or value.shape[:2] != mask.shape:
            return value
        return torch.stack([row.roll(shift, 0) for row, shift in zip(value, shifts)])

    return {name: moved(value) for name, value in prompt.items()}
