"""Fewer patches, frames and queries."""

from __future__ import annotations

from typing import Any

from ..config_parts import Part, is_size

PATCHES_A_SIDE = 4
QUERIES = 10
# Below this, a "patch" is a step within a convolutional network.
_SMALLEST_PATCH = 7


def shrink_images(parts: list[Part]) -> None:
    new_sides = {old: new for part in parts for old, new in _shrink_side(part).items()}
    for part in parts:
        _follow_sides(part, new_sides)
        if part.first("num_mel_bins") and not part.first("n_window"):
            part.cap("max_source_positions", 32)
            part.cap("max_length", 64)
        part.cap("num_frames|frames_per_clip|mm_tokens_per_image|latent_query_num|num_query_tokens", 4)
        part.cap("num_queries|num_detection_tokens|resampler_n_latents", QUERIES)
        part.cap("group_detr", 2)


def _both(size: Any) -> list[int]:
    sizes = list(size[-2:]) if isinstance(size, (list, tuple)) else [size, size]
    return sizes if len(sizes) == 2 and all(map(is_size, sizes)) else []


def _shrink_side(part: Part) -> dict[int, int]:
    """For a plain vision transformer. Gives the new width by the old."""
    key = "image_size" if part.first("image_size") else "crop_size"
    size = part.first(key)
    side, patch = _both(size), _both(part.first("patch_size") or part.first("tubelet_size"))
    if not side or not patch or patch[1] < _SMALLEST_PATCH or part.lists("depths|hidden_sizes"):
        return {}
    patches = [whole // one for whole, one in zip(side, patch)]
    if min(patches) <= PATCHES_A_SIDE:
        return {}
    new = [one * PATCHES_A_SIDE * (count // min(patches)) for one, count in zip(patch, patches)]
    part.set(key, new[1] if is_size(size) else new)
    if part.first("num_position_embeddings") == patches[0] * patches[1]:
        part.set("num_position_embeddings", new[0] * new[1] // patch[0] // patch[1])
    return {side[1]: new[1]}


def _follow_sides(part: Part, new_sides: dict[int, int]) -> None:
    if not new_sides:
        return
    for key in ("image_size", "crop_size", "patch_size"):
        size = part.first(key)
        if key not in part.original and (side := _both(size)) and side[0] == side[1] and side[0] in new_sides:
            part.set(key, new_sides[side[0]] if is_size(size) else [new_sides[side[0]]] * 2)
    old, new = next(iter(new_sides.items()))
    for key, sizes in part.lists("backbone_feature_sizes").items():
        part.set(key, [[size * new // old for size in pair] for pair in sizes])
    if part.lists("image_grid_pinpoints"):
        part.set("image_grid_pinpoints", [[new, 2 * new], [2 * new, new], [2 * new, 2 * new]])
