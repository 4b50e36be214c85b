"""Which layouts of images and videos a forward signature may stand for."""

from __future__ import annotations

from functools import partial

from . import images, patches
from .form import Form, Layout
from .placeholders import takes_video_as_pixels

# An argument that only one layout has.
_TELLTALES: dict[str, Layout] = {
    "image_token_pooling": patches.pooled_crops,
    "spatial_shapes": patches.padded_patches,
    "image_position_ids": patches.padded_patches,
    "pixel_position_ids": patches.padded_patches,
    "target_sizes": patches.patch_strip,
    "flattened_patches": patches.numbered_patches,
    "image_patches": partial(patches.bare_patches, batched=True),
    "aspect_ratio_ids": images.tiles_by_aspect_ratio,
    "image_pixel_values": images.crops,
}


def vision_layouts(form: Form) -> list[Layout]:
    if form.lacks("vision_config"):
        return []
    if form.takes(*patches.GRIDS):
        return [partial(patches.packed_patches, packing=packing) for packing in patches.PACKINGS]
    if telltale := form.takes(*_TELLTALES):
        return [_TELLTALES[telltale]]
    if not form.takes(*images.PIXELS):
        return [images.video] if form.takes("pixel_values_videos") else []
    if form.value("image_grid_pinpoints") and form.takes("image_sizes"):
        return [images.any_resolution]
    if form.takes("audio_input_ids") and images.setting(form, "temporal_patch_size"):
        return [patches.space_time_patches]
    sides = images.sides(form)
    whole = [partial(images.whole_images, side=side) for side in sides]
    if images.setting(form, "num_frames", "frames_per_clip") or takes_video_as_pixels(form):
        return [images.video, *whole]
    tiled = [partial(images.tiles, side=sides[0], count=count) for count in (1, 2)]
    if form.takes("pixel_attention_mask"):
        tiled.append(partial(images.tiles, side=sides[0], count=2, masked=True))
    bare = [partial(patches.bare_patches, batched=batched) for batched in (True, False)]
    return [*whole, *tiled, images.video, *(bare if form.takes("input_ids") else [])]
