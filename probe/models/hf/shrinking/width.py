"""Narrows a model by dropping heads. Each head keeps its size, so rotary tables and latent ranks stay valid."""

from __future__ import annotations

import copy
import math
import re
from fractions import Fraction

from ..config_parts import Part, is_size

HEADS = 4
FEED_FORWARD = 96
# For a model with no heads to count.
PLAIN_WIDTH = 256
CHANNEL_DIVISOR = 4

_MAIN_WIDTH = ("d_model", "hidden_size", "n_embd", "embed_dim", "emb_dim", "dim", "hidden_dim", "d_latents")
_MAIN_HEADS = (
    *("num_attention_heads", "num_heads", "n_head", "n_heads", "attention_heads"),
    *("encoder_attention_heads", "decoder_attention_heads", "encoder_num_attention_heads", "decoder_num_heads"),
)
_HEADS = r".*(_heads?|_heads_per_layer)|num_query_groups"
_SHARED_HEADS = r".*(key_value|kv)_\w*heads.*|num_query_groups"
_WIDTHS = r".*(_dims?|_size|_channels?|_width|_embd|_d_ssm)|d_model|dim|d_embed|d_latents|hidden_size_\w+"
_NOT_WIDTHS = (
    r".*(vocab|position_embedding_size|image_size|img_size|window|chunk|codebook_size|patch_size|kernel|block_size"
    r"|head_dim|head_size|dim_head|context|crop|state_size|pool_size|cache|intermediate|ffn|mlp_|rotary|frame_size).*"
)
_FEED_FORWARD = (
    r".*(intermediate_(size|dim)|ffn_dim|ffn_hidden_size|feed_?forward(_dim|_size|_hidden_size)?|linear_units)(_mlp)?"
    r"|mlp_dim|d_ff|dff|dim_ff|n_inner|d_inner|moe_hidden_size|share_expert_dim|\w*mlp_hidden_size"
)
_STAGE_CHANNELS = r"hidden_sizes|embed_dims?|embed_dim_per_stage|backbone_channel_list|\w+coder_in_channels"


def shrink_width(parts: list[Part]) -> None:
    narrowed = [(part, *scale) for part in parts if (scale := _scale_of(part))]
    new_widths = {old: new for _, old, new, _ in reversed(narrowed)}
    own = {id(part): (old, new, ratio) for part, old, new, ratio in narrowed}
    for part in parts:
        if _is_staged(part):
            continue
        if id(part) in own:
            old, new, ratio = own[id(part)]
            _follow_widths(part, {**new_widths, old: new}, old)
            _drop_heads(part, ratio)
        else:
            _follow_widths(part, new_widths, None)


def shrink_feed_forward(parts: list[Part]) -> None:
    for part in parts:
        # In a state-space layer this width is a multiple of the hidden size, and the heads divide it.
        if part.first("expand") and part.first("state_size") and not part.first("num_attention_heads"):
            continue
        part.cap(_FEED_FORWARD, FEED_FORWARD)
        for key, widths in part.lists(_FEED_FORWARD).items():
            part.set(key, [min(width, FEED_FORWARD) for width in widths])


def shrink_channels(parts: list[Part]) -> None:
    """Narrows the stages of convolutional networks and hierarchical transformers."""
    for part in parts:
        for key, widths in part.lists("conv_dim").items():
            part.set(key, [min(width, 64) for width in widths])
        staged = part.lists(_STAGE_CHANNELS)
        if not _is_staged(part) and not any(_is_staged(other) and other.lists(_STAGE_CHANNELS) for other in parts):
            continue
        single = part.sizes("embed_dim|embedding_size|hidden_size|groups_width") if _is_staged(part) else {}
        widths = [*single.values(), *(width for some in staged.values() for width in some)]
        if all(is_size(width) and width % (2 * CHANNEL_DIVISOR) == 0 for width in widths):
            for key, some in staged.items():
                part.set(key, [width // CHANNEL_DIVISOR for width in some])
            for key, width in single.items():
                part.set(key, width // CHANNEL_DIVISOR)


def _is_staged(part: Part) -> bool:
    return bool(part.lists("depths?|hidden_sizes|embed_dims?|blocks_per_stage|stage_out_channels|num_block_repeats"))


def _scale_of(part: Part) -> tuple[int, int, Fraction] | None:
    """The part's main width, its new value, and the share of heads that stay."""
    fields = part.fields
    width = next((fields[key] for key in _MAIN_WIDTH if is_size(fields.get(key))), None)
    if width is None or _is_staged(part):
        return None
    heads = next((fields[key] for key in _MAIN_HEADS if is_size(fields.get(key))), None)
    if heads is None:
        ratio = Fraction(1, max(1, width // PLAIN_WIDTH))
        return (width, int(width * ratio), ratio) if (width * ratio).denominator == 1 and ratio < 1 else None
    if heads <= HEADS or width <= PLAIN_WIDTH:
        return width, width, Fraction(1)
    ratio = Fraction(HEADS, heads)
    head_size = part.first("head_dim", "d_kv")
    if width % heads or (is_size(head_size) and head_size * heads != width):
        return width, 32 * math.ceil(width * ratio / 32), ratio
    return width, int(width * ratio), ratio


def _follow_widths(part: Part, new_widths: dict[int, int], own: int | None) -> None:
    """A width that equals a main width, or is a multiple of one, stays so."""
    bases = sorted(new_widths, key=lambda base: (base != own, -base))
    for key, width in part.sizes(_WIDTHS).items():
        if re.fullmatch(_NOT_WIDTHS, key):
            continue
        base = width if width in new_widths else next((base for base in bases if width % base == 0), None)
        if base is not None:
            part.set(key, new_widths[base] * (width // base))


def _drop_heads(part: Part, ratio: Fraction) -> None:
    if ratio == 1:
        return
    heads = part.first(*_MAIN_HEADS)

    def fewer(key: str, count: int) -> int:
        if re.fullmatch(_SHARED_HEADS, key) and is_size(heads) and count < heads:
            return min(count, HEADS // 2)
        exact = count * ratio
        return int(exact) if exact.denominator == 1 else min(count, HEADS * math.ceil(exact / HEADS))

    for key, count in part.sizes(_HEADS).items():
        part.set(key, fewer(key, count))
    for key, counts in part.lists(_HEADS).items():
        part.set(key, [fewer(key, count) for count in counts])
    if spec := copy.deepcopy(part.first("_heterogeneity_spec")):
        for overrides in spec.per_layer_overrides.values():
            overrides.update({key: fewer(key, n) for key, n in overrides.items() if re.fullmatch(_HEADS, key)})
        part.set("_heterogeneity_spec", spec)
    for key, groups in part.sizes("(mamba_)?n_?groups|o_groups").items():
        part.set(key, math.gcd(groups, 2))
