"""Images and videos: whole, in tiles, or cut into patches beforehand."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from ..config_parts import first_in
from .form import Form, Inputs, Layout, rows

_VISION = ("vision", "visual", "vit", "image", "backbone")
_GRIDS = ("image_grid_thw", "grid_thw")


def vision_layouts(form: Form) -> list[Layout]:
    if form.takes(*_GRIDS):
        shapes = ("temporal", "flat", "square", "frames")
        return [partial(_packed_patches, shape=shape) for shape in shapes]
    if form.takes("spatial_shapes", "image_position_ids", "pixel_position_ids"):
        return [_padded_patches]
    if form.takes("target_sizes"):
        return [_patch_strip]
    if form.takes("pixel_values", "image_pixel_values"):
        sides = _sides(form)
        tiled = [partial(_tiles, side=sides[0], count=count) for count in (1, 2)]
        whole = [partial(_images, side=side) for side in sides]
        if form.value("image_grid_pinpoints") and form.takes("image_sizes"):
            return [_any_resolution]
        return [_video, *whole] if _setting(form, "num_frames") else [*whole, *tiled, _video]
    return [_video] if form.takes("pixel_values_videos") else []


def _setting(form: Form, *keys: str, default: Any = None) -> Any:
    return form.value(*keys, within=_VISION, default=default)


def _pair(size: Any) -> tuple[int, int]:
    if isinstance(size, dict):
        return size["height"], size["width"]
    return (size[-2], size[-1]) if isinstance(size, (list, tuple)) else (size, size)


def _sides(form: Form) -> list[tuple[int, int]]:
    stated = _setting(form, "image_size", "img_size", "crop_size", "resolution")
    guesses = [(side, side) for side in (64, 224, 320)]
    if stated is None:
        return guesses
    # A convolutional network takes any size, and the stated one is only what it was trained on.
    is_free = not _setting(form, "patch_size", "patch_sizes") and _pair(stated)[0] > 224
    return [(224, 224), _pair(stated)] if is_free else [_pair(stated)]


def _channels(form: Form) -> int:
    channels = _setting(form, "num_channels", "in_channels", "in_chans", default=3)
    return channels if type(channels) is int and channels <= 16 else 3


def _patch(form: Form) -> int:
    return int(_pair(_setting(form, "patch_size", "spatial_patch_size", default=16))[0])


def _images(form: Form, side: tuple[int, int]) -> Inputs:
    inputs = {str(form.takes("pixel_values", "image_pixel_values")): form.normal(form.batch, _channels(form), *side)}
    mask = torch.ones(form.batch, *side, dtype=torch.long)
    if not form.takes("input_ids"):
        mask[-1, :, side[1] * 3 // 4 :] = 0
    inputs.update(form.accepted(pixel_mask=mask))
    # LLaVA takes the sizes, but only for a tower whose images may differ in size.
    if not any(part.model_type.startswith(("clip", "siglip")) for part in form.parts):
        inputs.update(form.accepted(image_sizes=rows(side, form.batch)))
    if form.takes("input_points"):
        inputs["input_points"] = form.uniform(form.batch, 1, 3, 2) * side[0]
        inputs["input_labels"] = form.integers(0, 2, form.batch, 1, 3)
    if form.takes("prompt_pixel_values"):
        half = (form.batch, _channels(form), side[0] // 2, side[1])
        inputs = {name: form.normal(*half) for name in ("pixel_values", "prompt_pixel_values", "prompt_masks")}
    return inputs


def _tiles(form: Form, side: tuple[int, int], count: int) -> Inputs:
    return {"pixel_values": form.normal(form.batch, count, _channels(form), *side)}


def _any_resolution(form: Form) -> Inputs:
    """LLaVA-NeXT: a thumbnail, then the tiles of the nearest listed resolution."""
    side = _sides(form)[0]
    height, width = min(form.value("image_grid_pinpoints"), key=lambda size: size[0] * size[1])
    count = 1 + -(-height // side[0]) * -(-width // side[1])
    return {**_tiles(form, side, count), "image_sizes": rows((height, width), form.batch)}


def _video(form: Form) -> Inputs:
    frames = _setting(form, "num_frames", "frames_per_clip", default=4)
    name = str(form.takes("pixel_values", "pixel_values_videos"))
    return {name: form.normal(form.batch, frames, _channels(form), *_sides(form)[0])}


def _merge(form: Form) -> int:
    keys = ("spatial_merge_size", "merge_size", "merge_kernel_size", "pooling_kernel_size", "downsample_factor")
    return int(_pair(_setting(form, *keys, default=2))[0])


def _packed_patches(form: Form, shape: str) -> Inputs:
    """Qwen2-VL and its kin: the patches of all images in one list, with the grid of each."""
    merge, patch, channels = _merge(form), _patch(form), _channels(form)
    frames = _setting(form, "temporal_patch_size", default=1)
    height, width = 2 * merge, 3 * merge
    one = {
        "temporal": (channels * frames * patch * patch,),
        "flat": (channels * patch * patch,),
        "square": (channels, patch, patch),
        "frames": (frames, patch, patch, channels),
    }[shape]
    merges = torch.full((form.batch,), merge)
    return {
        str(form.takes("pixel_values", "hidden_states")): form.normal(form.batch * height * width, *one),
        str(form.takes(*_GRIDS)): rows((1, height, width), form.batch),
        **form.accepted(merge_sizes=merges, image_merge_sizes=merges),
    }


def _padded_patches(form: Form) -> Inputs:
    """SigLIP 2 and Gemma 4: a row of patches for each image, padded to one length."""
    patch = first_in(form.parts_within(*_VISION) or form.parts, "model_patch_size") or _patch(form)
    height, width = 2 * _merge(form), 3 * _merge(form)
    count, padded = height * width, height * (width + _merge(form))
    grid = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(-1)
    positions = torch.cat([grid, torch.full((padded - count, 2), -1)]).repeat(form.batch, 1, 1)
    return form.accepted(
        pixel_values=form.uniform(form.batch, padded, _channels(form) * patch * patch),
        spatial_shapes=rows((height, width), form.batch),
        pixel_attention_mask=(positions[..., 0] >= 0).long(),
        image_position_ids=positions,
        pixel_position_ids=positions.clone(),
    )


def _patch_strip(form: Form) -> Inputs:
    """MiniCPM-V: all patches side by side in one strip."""
    patch, height, width = _patch(form), 4, 8
    return {
        "pixel_values": form.normal(1, _channels(form), patch, form.batch * height * width * patch),
        "target_sizes": rows((height, width), form.batch).int(),
    }
