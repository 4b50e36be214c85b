"""Narrows a model by dropping heads. Each head keeps its size, so rotary tables and latent ranks stay valid."""

from __future__ import annotations

import copy
import math
import re
from fractions import Fraction

from ..config_parts import Part, is_size, text_part
from .channels import is_staged

HEADS = 4
FEED_FORWARD = 96
# For a model with no heads to count.
PLAIN_WIDTH = 256
# Grouped matrix products want aligned rows.
_ALIGNMENT = 32

_MAIN_WIDTH = ("d_model", "hidden_size", "n_embd", "embed_dim", "emb_dim", "dim", "hidden_dim", "d_latents")
_MAIN_HEADS = (
    *("num_attention_heads", "num_heads", "n_head", "n_heads", "attention_heads"),
    *("encoder_attention_heads", "decoder_attention_heads", "encoder_num_attention_heads", "decoder_num_heads"),
)
_HEADS = r"(?!.*(\b|_)(d|dim|per)_head$).*(_heads?|_heads_per_layer)|num_query_groups"
_SHARED_HEADS = r".*(key_value|kv)_\w*heads.*|num_query_groups"
_WIDTHS = r".*(_dims?|_size|_channels?|_width|_embd)|upsample_groups|d_model|dim|d_embed|d_latents|hidden_size_\w+"
_NOT_WIDTHS = (
    r".*(vocab|position_embedding_size|image_size|img_size|window|chunk|codebook_size|patch_size|kernel|block_size"
    r"|head_dim|head_size|dim_head|context|crop|state_size|pool_size|cache|intermediate|ffn|mlp_|rotary|frame_size).*"
)
_FEED_FORWARD = (
    r".*(intermediate_(size|dim)|ffn_dim|ffn_hidden_size|feed_?forward(_dim|_size|_hidden_size)?|linear_units)(_mlp)?"
    r"|mlp_dim|d_ff|dff|dim_ff|n_inner|d_inner|moe_hidden_size|share_expert_dim|\w*mlp_hidden_size"
)


def shrink_width(parts: list[Part]) -> None:
    text = text_part(parts)
    feeding = [(part, key) for part in parts for key in part.text_widths() if _is_as_wide(part, key, text)]
    scales = {id(part): scale for part in parts if (scale := _scale_by_heads(part))}
    new_widths = {old: new for old, new, _ in reversed(scales.values())}
    for part in parts:
        if id(part) not in scales and (scale := _plain_scale(part, new_widths)):
            scales[id(part)] = scale
            new_widths[scale[0]] = scale[1]
    for part in parts:
        if id(part) in scales:
            old, new, ratio = scales[id(part)]
            _follow_widths(part, {**new_widths, old: new}, old)
            _scale(part, f"{_FEED_FORWARD}|mamba_d_ssm", Fraction(new, old))
            _drop_heads(part, ratio)
        elif not is_staged(part):
            _follow_widths(part, new_widths, None)
    for part, key in feeding:
        part.set(key, text and text.first("hidden_size"))
    if len(parts) == 1:
        parts[0].cap("|".join(["out_hidden_size", *parts[0].text_widths()]), PLAIN_WIDTH)


def _is_as_wide(part: Part, key: str, text: Part | None) -> bool:
    return text is not None and part.fields[key] == text.first("hidden_size")


def shrink_feed_forward(parts: list[Part]) -> None:
    for part in parts:
        # In a state-space layer this width is a multiple of the hidden size, and the heads divide it.
        if part.first("expand") and part.first("state_size") and not part.first("num_attention_heads"):
            continue
        # These projectors stack neighbouring frames or patches to this width.
        if part.first("pixel_shuffle_ratio") or (part.path == "audio_config." and part.first("num_mel_bins")):
            continue
        if "n_inner" in part.fields and part.first("n_inner") is None:
            part.set("n_inner", FEED_FORWARD)
        part.cap(_FEED_FORWARD, FEED_FORWARD)
        for key, widths in part.lists(_FEED_FORWARD).items():
            part.set(key, [min(width, FEED_FORWARD) for width in widths])


def _main_width(part: Part) -> int | None:
    fields = part.fields
    keys = ("embed_dim",) if part.has_inner_width else _MAIN_WIDTH
    return None if is_staged(part) else next((fields[key] for key in keys if is_size(fields.get(key))), None)


def _scale_by_heads(part: Part) -> tuple[int, int, Fraction] | None:
    """The part's main width, its new value, and the share of heads that stay."""
    width, fields = _main_width(part), part.fields
    heads = next((fields[key] for key in _MAIN_HEADS if is_size(fields.get(key))), None)
    if width is None or heads is None:
        return None
    if heads <= HEADS or width <= PLAIN_WIDTH:
        return width, width, Fraction(1)
    ratio = Fraction(HEADS, heads)
    head_size = part.first("head_dim", "d_kv")
    if width % heads or (is_size(head_size) and head_size * heads != width):
        return width, _ALIGNMENT * math.ceil(width * ratio / _ALIGNMENT), ratio
    return width, int(width * ratio), ratio


def _plain_scale(part: Part, new_widths: dict[int, int]) -> tuple[int, int, Fraction] | None:
    """For a part with no heads to count. One as wide as another part stays so."""
    if (width := _main_width(part)) is None:
        return None
    if width in new_widths:
        return width, new_widths[width], Fraction(1)
    divisor = max(1, width // PLAIN_WIDTH)
    return (width, width // divisor, Fraction(1, divisor)) if divisor > 1 and width % divisor == 0 else None


def _scale(part: Part, pattern: str, ratio: Fraction) -> None:
    for key, size in part.sizes(pattern).items():
        if key not in part.original:
            part.set(key, min(size, _ALIGNMENT * math.ceil(size * ratio / _ALIGNMENT)))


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
