"""The tokens that stand in the text for an image or a sound: one for each feature that its encoder gives."""

from __future__ import annotations

from typing import Any

import torch

from ..weights import seeded
from .form import Form, Inputs

_KINDS = {
    "image": ("pixel_values", "image_pixel_values", "flattened_patches"),
    "video": ("pixel_values_videos",),
    "audio": ("input_features", "input_values", "audio_input_features"),
}


class _Counted(BaseException):
    """Ends the trial run early. No handler in the model may swallow it."""


def placeholders(form: Form, media: Inputs) -> list[int]:
    marks: list[int] = []
    for kind, names in _KINDS.items():
        token = form.value(f"{kind}_token_id", f"{kind}_token_index", f"{kind}_patch_id")
        if type(token) is int and any(name in media for name in names):
            marks += [token] * _count_features(form, kind, token, media)
    return marks


def _count_features(form: Form, kind: str, token: int, media: Inputs) -> int:
    """Runs the model as far as its encoder, since the count depends on pooling, tiling and merging."""
    name = f"get_{kind}_features"
    owners = [module for module in form.model.modules() if hasattr(module, name)]
    if not owners:
        return int(form.value(f"num_{kind}_tokens", "num_query_tokens", f"{kind}_seq_length", default=1))
    width = form.model.get_input_embeddings().weight.shape[-1]
    counts = []

    def counting(method: Any) -> Any:
        def count(*args: Any, **kwargs: Any) -> None:
            counts.append(_elements(method(*args, **kwargs)) // width // form.batch)
            raise _Counted

        return count

    ids = torch.full((form.batch, form.length), token)
    others = {name for other, names in _KINDS.items() if other != kind for name in names}
    trial = {name: value for name, value in media.items() if name not in others}
    trial.update(form.accepted(input_ids=ids, attention_mask=torch.ones_like(ids)))
    for owner in owners:
        vars(owner)[name] = counting(getattr(owner, name))
    try:
        with seeded(), torch.no_grad():
            form.model(**trial)
    except _Counted:
        return max(1, counts[0])
    finally:
        for owner in owners:
            del vars(owner)[name]
    return 1


def _elements(features: Any) -> int:
    if isinstance(features, torch.Tensor):
        return int(features.numel())
    if hasattr(features, "keys"):
        pooled = features.get("pooler_output")
        return _elements(features["last_hidden_state"] if pooled is None else pooled)
    # A tensor for each image, unless the features come first and extras follow.
    if all(isinstance(one, torch.Tensor) and one.shape[-1:] == features[0].shape[-1:] for one in features):
        return sum(_elements(one) for one in features)
    return _elements(features[0])
