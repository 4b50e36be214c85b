"""Narrows the stages of convolutional networks, audio codecs and hierarchical transformers."""

from __future__ import annotations

from ..config_parts import Part, is_size

DIVISOR = 4

_STAGES = (
    r"depths?|hidden_sizes|embed_dims?|blocks_per_stage|stage_out_channels|num_block_repeats|channel_multiplier"
    r"|n_attn_blocks"
)
_PER_STAGE = r"hidden_sizes|embed_dims?|embed_dim_per_stage"
_WITH_STEMS = r"stem_channels|stage_(in|mid|out)_channels"
_SINGLE = r"embed_dim|embedding_size|hidden_size|groups_width|stem_out_channels|patch_embeds_hidden_size"
# What a neck or a head expects of its backbone.
_EXPECTED = r"backbone_channel_list|encoder_in_channels|x4_feat_dim"
# The colours of an image.
_COLOURS = 3


def is_staged(part: Part) -> bool:
    return bool(part.lists(_STAGES)) or _is_codec(part)


def _is_codec(part: Part) -> bool:
    return bool(part.lists("downsampling_ratios")) and not part.first("num_attention_heads")


def shrink_channels(parts: list[Part]) -> None:
    narrowed = [_narrow_stages(part) for part in parts]
    for part in parts:
        if any(narrowed):
            _divide(part, _EXPECTED, _EXPECTED)
        for key, widths in part.lists("conv_dim").items():
            part.set(key, [min(width, 64) for width in widths])
        part.cap("num_filters", 4)
        part.cap("base_channels", 32)
        part.cap("upsample_initial_channel|downsample_hidden_size", 64)
        if part.lists("downsampling_ratios"):
            part.cap("encoder_hidden_size", 8)
            part.cap("decoder_hidden_size", 64)


def _narrow_stages(part: Part) -> bool:
    if not part.lists(_STAGES) or part.lists("channel_multiplier") or _is_codec(part):
        return False
    lists = f"{_PER_STAGE}|{_WITH_STEMS}" if part.lists("stage_in_channels") else _PER_STAGE
    widths = [*part.sizes(_SINGLE).values(), *(width for some in part.lists(lists).values() for width in some)]
    if not widths or not all(is_size(width) and (width == _COLOURS or width % (2 * DIVISOR) == 0) for width in widths):
        return False
    _divide(part, lists, _SINGLE)
    part.cap("num_groups", 4)
    return True


def _divide(part: Part, lists: str, single: str) -> None:
    for key, widths in part.lists(lists).items():
        part.set(key, [width if width == _COLOURS else width // DIVISOR for width in widths])
    for key, width in part.sizes(single).items():
        part.set(key, width // DIVISOR)
