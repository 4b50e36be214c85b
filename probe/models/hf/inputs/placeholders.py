"""The tokens that stand in the text for an image or a sound: one for each feature that its encoder gives."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import torch

from ..weights import seeded
from .form import Form, Inputs

_ARGUMENTS = {
    "image": ("pixel_values", "pixel_values_images", "image_pixel_values", "flattened_patches", "image_patches"),
    "video": ("pixel_values_videos",),
    "audio": ("input_features", "input_values", "audio_input_features"),
}
_STARTS = ("{}_start_token_id", "vision_start_token_id", "boi_token_id", "boi_token_index", "im_start_id")
_ENDS = ("{}_end_token_id", "vision_end_token_id", "eoi_token_id", "eoi_token_index", "im_end_id")


class _Counted(BaseException):
    """Ends the trial run early. No handler in the model may swallow it."""


def media_token(form: Form, kind: str) -> int | None:
    token = form.value(f"{kind}_token_id", f"{kind}_token_index", f"{kind}_patch_id")
    return token if type(token) is int else None


def placeholders(form: Form, media: Inputs) -> list[int]:
    marks: list[int] = []
    for kind in _ARGUMENTS:
        token = media_token(form, kind)
        if token is not None and any(name in media for name in _arguments(form, kind)):
            if kind not in form.counts:
                form.counts[kind] = _count_features(form, kind, token, media)
            marks += [*_boundary(form, kind, _STARTS), *[token] * form.counts[kind], *_boundary(form, kind, _ENDS)]
    return marks


def takes_video_as_pixels(form: Form) -> bool:
    """A model that knows no images takes its video as `pixel_values`."""
    knows_only_video = media_token(form, "video") is not None and media_token(form, "image") is None
    return knows_only_video and not form.takes(*_ARGUMENTS["video"])


def _arguments(form: Form, kind: str) -> tuple[str, ...]:
    if kind != "audio" and takes_video_as_pixels(form):
        return _ARGUMENTS["image"] if kind == "video" else ()
    return _ARGUMENTS[kind]


def _boundary(form: Form, kind: str, keys: tuple[str, ...]) -> list[int]:
    token = form.value(*(key.format(kind) for key in (keys[:1] if kind == "audio" else keys)))
    return [token] if type(token) is int else []


def _count_features(form: Form, kind: str, token: int, media: Inputs) -> int:
    """Runs the model as far as its encoder, since the count depends on pooling, tiling and merging."""
    if queries := form.value("num_query_tokens"):
        return int(queries * (1 if kind == "image" else media["pixel_values"].shape[1]))
    method = f"get_{kind}_features"
    owners = [(module, method) for module in form.model.modules() if hasattr(module, method)]
    if not owners and "llava" in form.parts[0].model_type:
        # In older releases, LLaVA widens a single placeholder itself.
        return 1
    projectors = (module for name, module in form.model.named_modules() if name.endswith("multi_modal_projector"))
    owners = owners or [(module, "forward") for module in projectors]
    if not owners:
        return int(form.value(f"num_{kind}_tokens", f"{kind}_seq_length", default=1))
    ids = torch.full((form.batch, form.length), token)
    others = {name for other in _ARGUMENTS if other != kind for name in _arguments(form, other)}
    trial = {name: value for name, value in media.items() if name not in others}
    trial.update(form.accepted(input_ids=ids, attention_mask=torch.ones_like(ids), mm_token_type_ids=ids.clamp(max=1)))
    try:
        with _stopping_after(owners), seeded(), torch.no_grad():
            form.model(**trial)
    except _Counted as counted:
        return max(1, _vectors(counted.args[0]) // form.batch)
    except ValueError as error:
        # A few encoders check the count themselves.
        if complaint := re.search(r"do not match.*features:? (\d+)", str(error)):
            return int(complaint[1]) // form.batch
        raise
    return 1


@contextlib.contextmanager
def _stopping_after(methods: list[tuple[Any, str]]) -> Iterator[None]:
    def stopping(method: Any) -> Any:
        def stop(*args: Any, **kwargs: Any) -> None:
            raise _Counted(method(*args, **kwargs))

        return stop

    for owner, name in methods:
        vars(owner)[name] = stopping(getattr(owner, name))
    try:
        yield
    finally:
        for owner, name in methods:
            del vars(owner)[name]


def _vectors(features: Any) -> int:
    if isinstance(features, torch.Tensor):
        return int(features.shape[:-1].numel())
    if hasattr(features, "keys"):
        names = ("pooler_output", "last_hidden_state", "deepstack_features")
        return _vectors(next(features[name] for name in names if features.get(name) is not None))
    # A tensor for each image, unless the features come first and extras follow.
    if all(isinstance(one, torch.Tensor) and one.shape == features[0].shape for one in features):
        return sum(_vectors(one) for one in features)
    return _vectors(next(one for one in features if not isinstance(one, int)))
