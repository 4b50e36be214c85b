"""Images that a processor has cut into patches beforehand."""

from __future__ import annotations

import torch

from .form import Form, Inputs
from .images import channels, pair, setting, sides

GRIDS = ("image_grid_thw", "grid_thw")
PACKINGS = ("temporal", "flat", "square", "frames", "blocks")


def _patch(form: Form) -> int:
    return pair(setting(form, "patch_size", "spatial_patch_size", default=16))[0]


def _merge(form: Form) -> int:
    keys = ("spatial_merge_size", "merge_size", "merge_kernel_size", "pooling_kernel_size", "downsample_factor")
    return pair(setting(form, *keys, default=2))[0]


def packed_patches(form: Form, packing: str) -> Inputs:
    """Qwen2-VL and its kin: the patches of all images in one list, with the grid of each."""
    merge, patch, colours = _merge(form), _patch(form), channels(form)
    frames = setting(form, "temporal_patch_size", "patch_temporal", default=1)
    height, width = 2 * merge, 3 * merge
    one = {
        "temporal": (colours * frames * patch * patch,),
        "flat": (colours * patch * patch,),
        "square": (colours, patch, patch),
        "frames": (frames, patch, patch, colours),
        "blocks": (merge * patch, merge * patch, colours),
    }[packing]
    return {
        str(form.takes("pixel_values", "hidden_states")): form.normal(form.batch * height * width, *one),
        str(form.takes(*GRIDS)): form.each_row((1, height, width)),
        **form.accepted(merge_sizes=form.each_row(merge), image_merge_sizes=form.each_row(merge)),
    }


def padded_patches(form: Form) -> Inputs:
    """SigLIP 2 and Gemma 4: a row of patches for each image, padded to one length."""
    # Without a tower, patches are merged before they reach the model.
    merged = (getattr(part.config, "model_patch_size", None) for part in form.parts)
    patch = next(filter(None, merged), _patch(form))
    height, width = 2 * _merge(form), 3 * _merge(form)
    count, padded = height * width, height * (width + _merge(form))
    grid = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(-1)
    positions = torch.cat([grid, torch.full((padded - count, 2), -1)]).repeat(form.batch, 1, 1)
    return form.accepted(
        pixel_values=form.uniform(form.batch, padded, channels(form) * patch * patch),
        spatial_shapes=form.each_row((height, width)),
        pixel_attention_mask=(positions[..., 0] >= 0).long(),
        image_position_ids=positions,
        pixel_position_ids=positions.clone(),
    )


def bare_patches(form: Form, batched: bool) -> Inputs:
    """Fuyu: no vision tower, and a token for each patch."""
    count = form.counts["image"] = 6
    shape = (form.batch, count) if batched else (form.batch * count,)
    return {str(form.takes("image_patches", "pixel_values")): form.normal(*shape, channels(form) * _patch(form) ** 2)}


def space_time_patches(form: Form) -> Inputs:
    """Inkling: a token for each patch, which spans a few frames."""
    patch, count = _patch(form), 6
    form.counts["image"] = count
    frames = setting(form, "temporal_patch_size")
    return {"pixel_values": form.normal(form.batch * count, frames, patch, patch, channels(form))}


def numbered_patches(form: Form) -> Inputs:
    """Pix2Struct: each patch starts with its row and its column."""
    places = torch.cartesian_prod(torch.arange(1.0, 4), torch.arange(1.0, 6)).repeat(form.batch, 1, 1)
    values = form.normal(*places.shape[:2], setting(form, "patch_embed_hidden_size"))
    return {"flattened_patches": torch.cat([places, values], dim=-1)}


def pooled_crops(form: Form) -> Inputs:
    """Molmo: one crop for each image, and a table of the patches that each token pools."""
    patch = _patch(form)
    height, width = (side // patch for side in sides(form)[-1])
    pooled = torch.arange(height * width).view(height, width).unfold(0, 2, 2).unfold(1, 2, 2)
    places = torch.cartesian_prod(torch.arange(1), torch.arange(height), torch.arange(width))
    return {
        **form.accepted(image_position_ids=places.repeat(form.batch, 1, 1)),
        "pixel_values": form.normal(form.batch, height * width, channels(form) * patch * patch),
        "image_token_pooling": pooled.reshape(-1, 4).repeat(form.batch, 1),
        "image_grids": form.each_row((height // 2, width // 2, 0, 0)),
        "image_num_crops": form.each_row(1),
    }


def patch_strip(form: Form) -> Inputs:
    """MiniCPM-V: all patches side by side in one strip."""
    patch, height, width = _patch(form), 4, 8
    return {
        "pixel_values": form.normal(1, channels(form), patch, form.batch * height * width * patch),
        "target_sizes": form.each_row((height, width)).int(),
    }
