"""Images and videos that are passed whole or in tiles."""

from __future__ import annotations

from typing import Any

import torch

from .form import Form, Inputs

VISION = ("vision", "visual", "vit", "image", "backbone")
PIXELS = ("pixel_values", "pixel_values_images", "image_pixel_values")

Side = tuple[int, int]


def setting(form: Form, *keys: str, default: Any = None) -> Any:
    return form.value(*keys, within=VISION, default=default)


def pair(size: Any) -> Side:
    if isinstance(size, dict):
        return size["height"], size["width"]
    return (size[-2], size[-1]) if isinstance(size, (list, tuple)) else (size, size)


def sides(form: Form) -> list[Side]:
    """The sizes of image to try."""
    for_timm = next((part.timm_arguments.get("img_size") for part in form.parts if part.timm_arguments), None)
    stated = for_timm or setting(form, "image_size", "img_size", "crop_size", "resolution")
    if stated is None:
        padded = form.value("max_img_size")
        return [pair(side) for side in ((padded,) if padded else (64, 224, 320))]
    if form.value("upscale"):
        return [pair(2 * form.value("window_size"))]
    if ratios := form.value("scaled_images_ratios"):
        return [pair(int(stated / min(ratios)))]
    # A network with stages mostly takes any size, and the stated one is only what it was trained on.
    has_stages = any(part.lists("depths?|hidden_sizes|num_block_repeats|n_attn_blocks") for part in form.parts)
    if has_stages or not setting(form, "patch_size", "patch_sizes", "tubelet_size"):
        smaller = (224,) if setting(form, "window_size") else (64, 224)
        return [*(pair(side) for side in smaller if side < pair(stated)[0]), pair(stated)]
    return [pair(stated)]


def channels(form: Form) -> int:
    count = setting(form, "num_channels", "in_channels", "in_chans", "num_image_channels", default=3)
    return count if type(count) is int and count <= 16 else 3


def whole_images(form: Form, side: Side) -> Inputs:
    inputs = {str(form.takes(*PIXELS)): form.normal(form.batch, channels(form), *side)}
    mask = torch.ones(form.batch, *side, dtype=torch.long)
    if not form.takes("input_ids"):
        mask[-1, :, side[1] * 3 // 4 :] = 0
    inputs.update(form.accepted(pixel_mask=mask))
    # LLaVA takes the sizes, but only for a tower whose images may differ in size.
    if not any(part.model_type.startswith(("clip", "siglip")) for part in form.parts):
        inputs.update(form.accepted(image_sizes=form.each_row(side)))
    if form.takes("high_res_pixel_values"):
        larger = pair(form.value("image_size", within=("high_res",)))
        inputs["high_res_pixel_values"] = form.normal(form.batch, channels(form), *larger)
    if form.takes("input_points"):
        inputs["input_points"] = form.uniform(form.batch, 1, 3, 2) * side[0]
        inputs["input_labels"] = form.integers(0, 2, form.batch, 1, 3)
    if form.takes("prompt_pixel_values"):
        half = (form.batch, channels(form), side[0] // 2, side[1])
        inputs = {name: form.normal(*half) for name in ("pixel_values", "prompt_pixel_values", "prompt_masks")}
    if any(name.endswith("video_tower") for name, _ in form.model.named_modules()):
        inputs["pixel_values_videos"] = form.normal(form.batch, 8, channels(form), *side)
    return inputs


def tiles(form: Form, side: Side, count: int, masked: bool = False) -> Inputs:
    inputs = {"pixel_values": form.normal(form.batch, count, channels(form), *side)}
    return {**inputs, "pixel_attention_mask": form.each_row([True] * count)} if masked else inputs


def any_resolution(form: Form) -> Inputs:
    """LLaVA-NeXT: a thumbnail, then the tiles of the nearest listed resolution."""
    side = sides(form)[-1]
    height, width = min(form.value("image_grid_pinpoints"), key=lambda size: size[0] * size[1])
    count = 1 + -(-height // side[0]) * -(-width // side[1])
    return {**tiles(form, side, count), "image_sizes": form.each_row((height, width))}


def tiles_by_aspect_ratio(form: Form) -> Inputs:
    """Mllama: one image of two tiles, padded to the most that any has."""
    most = setting(form, "max_num_tiles")
    return {
        "pixel_values": form.normal(form.batch, 1, most, channels(form), *sides(form)[-1]),
        "aspect_ratio_ids": form.each_row([2]),
        "aspect_ratio_mask": form.each_row([[1, 1] + [0] * (most - 2)]),
    }


def crops(form: Form) -> Inputs:
    """Phi-4: a thumbnail and one crop. Each is pooled to half its patches a side, and each row gains a separator."""
    side = sides(form)[-1]
    patches = side[0] // setting(form, "patch_size")
    form.counts["image"] = patches * (patches // 2 + 1) + 1
    return {
        "image_pixel_values": form.normal(form.batch, 2, channels(form), *side),
        "image_sizes": form.each_row(side),
        "image_attention_mask": torch.ones(form.batch, 2, patches, patches),
    }


def video(form: Form) -> Inputs:
    frames = setting(form, "num_frames", "frames_per_clip", default=4)
    name = str(form.takes("pixel_values", "pixel_values_videos"))
    return {name: form.normal(form.batch, frames, channels(form), *sides(form)[-1])}
