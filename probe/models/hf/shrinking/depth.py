"""Keeps one layer of each kind, and at least two layers."""

from __future__ import annotations

import copy
from typing import Any

from ..config_parts import Part, is_size

LAYERS = 2
MOST_KINDS = 6

_MAIN_DEPTH = ("num_hidden_layers", "num_layers", "n_layer", "n_layers", "depth", "layers", "encoder_layers")
_ANY_DEPTH = (
    r"(\w+_)?(num_hidden_layers|num_layers|(en|de)coder_layers)|n_layers?|depth|layers|[lxr]_layers|resampler_depth"
    r"|n_(input|recurrent|output)_layers|num_(global|spatial|temporal|timestamp_prediction|attention)_layers"
    r"|num_(blocks|self_attends_per_block|layers_per_stack|mel_attn_blocks)|\w+_num_wavenet_layers"
)
# Lists of the layers that are of some kind. One such layer is enough.
_MEMBERS = (
    r"global_attn_indexes|fullatt_block_indexes|window_block_ind(exe|ice)s|cross_attention_layers|moe_layers"
    r"|mlp_only_layers|full_attn_idxs|attn_layer_indices|hybrid_layer_ids|(local|ple)_layer_ids|index_layers"
    r"|rope_scaling_layers|residual_block_indices|subsample_layers"
)
# Layers whose outputs are read. What comes after is sized by how many there are, so all are kept.
_TAPS = (
    r"deepstack_visual_indexes|intermediate_layers_indices|intermediate_hidden_state_indices|backbone_out_indices"
    r"|_out_indices|extract_layers"
)
# The same, in the config one level above the layers.
_OUTER_TAPS = r"vision_feature_layers?|vit_layers|intermediate_hook_ids|cat_hidden_layers|encoder_hidden_layers"
_PERIODS = (
    r"\w+_(layer_period|every_n_layers|layer_interval|layer_step|layer_freq|sparse_step)|_?sliding_window_pattern"
    r"|full_attention_interval|layer_group_size|rescale_every|n_layers_per_attn_res_block"
)
_LEADING_LAYERS = (
    r"first_k_dense_replace|num_dense_(layers|blocks)|\w+_layer_offset|max_window_layers|moe_layer_start_index"
    r"|num_sparse_(en|de)coder_layers|num_(first|last)_full_attention_layers"
)
_NOT_PER_LAYER = rf"{_MEMBERS}|{_TAPS}|{_OUTER_TAPS}|.*(token|_ids?|_out_features|section|size|conv_\w+|tdnn_\w+)"


def shrink_depth(parts: list[Part]) -> None:
    for part in parts:
        fields = part.fields
        key = next((key for key in _MAIN_DEPTH if is_size(fields.get(key))), None)
        staged = part.lists("depths|block_sizes")
        if key is None and part.lists("layers_block_type"):
            key = "layers_block_type"
        if key is not None and not staged:
            _keep_layers(part, key, _holder_of(part, parts))
        for other, depth in part.sizes(_ANY_DEPTH).items():
            if other != key and not staged:
                same = key is not None and depth == fields[key]
                part.set(other, part.fields[key] if key and same else min(depth, LAYERS))
    for part in parts:
        for key, value in part.fields.items():
            if key == "insert_layer_id":
                part.set(key, 0)
            if key.endswith("feature_layer") and type(value) is int and value < -LAYERS:
                part.set(key, -LAYERS)


def shrink_stages(parts: list[Part]) -> None:
    """Two blocks a stage: the second often differs from the first, as with Swin's shifted windows."""
    for part in parts:
        if (part.first("depth_coefficient") or 0) > 1:
            part.set("depth_coefficient", 1.0)
        pattern = r"depths?|num_block_repeats|block_sizes|stage_num(b_of_layers|_blocks)|n_attn_blocks"
        for key, depths in part.lists(pattern).items():
            if all(is_size(depth) for depth in depths):
                part.set(key, [min(depth, LAYERS) for depth in depths])


def _holder_of(part: Part, parts: list[Part]) -> Part | None:
    """The part that names layers of this one from outside, as LLaVA does of its vision tower."""
    if "vision" not in part.path and "vit" not in part.path and "patch_model" not in part.path:
        return None
    return next((other for other in parts if other.lists(_OUTER_TAPS)), None)


def _keep_layers(part: Part, key: str, holder: Part | None) -> None:
    listed = part.lists(key)
    depth = len(listed[key]) if listed else part.fields[key]
    if depth <= LAYERS:
        return
    skipped = part.lists(_NOT_PER_LAYER)
    per_layer = {name: value for name, value in part.lists(".*").items() if len(value) >= depth and name not in skipped}
    per_layer.pop("stage_names", None)
    kept = _choose_layers(part, depth, per_layer)
    outer_taps = holder.lists(_OUTER_TAPS) if holder else {}
    kept = _with_at_least(kept, max(map(len, outer_taps.values()), default=0), depth)

    if not listed:
        part.set(key, len(kept))
    for name, values in per_layer.items():
        part.set(name, [values[index] for index in kept])
    for name, members in part.lists(_MEMBERS).items():
        part.set(name, [new for new, old in enumerate(kept) if old in members])
    for owner, taps in ((part, part.lists(_TAPS)), (holder, outer_taps)):
        for name, layers in taps.items():
            if owner is not None:
                owner.set(name, _last_layers(len(layers), len(kept), counts_input=name == "_out_indices"))
    _rename_stages(part, len(kept))
    _renumber_overrides(part, kept)
    part.cap(_PERIODS, LAYERS)
    part.cap(_LEADING_LAYERS, 1)
    part.cap("merge_index", 0)
    part.cap("moe_layer_end_index", len(kept) - 1)
    _share_keys(part, len(kept))


def _choose_layers(part: Part, depth: int, per_layer: dict[str, Any]) -> list[int]:
    members = part.lists(_MEMBERS).values()
    overrides = _overrides(part)
    if len({repr(some) for some in overrides.values()}) > MOST_KINDS:
        overrides = {}
    # A list with a value of its own for most layers names no kinds.
    kinds = [values for values in per_layer.values() if len({repr(value) for value in values}) <= MOST_KINDS]
    firsts: dict[str, int] = {}
    for index in range(depth):
        kind = [values[index] for values in kinds], [index in some for some in members], overrides.get(index)
        firsts.setdefault(repr(kind), index)
    kept = sorted(firsts.values())[:MOST_KINDS]
    if part.first("num_kv_shared_layers") or "hybrid" in per_layer.get("layers_block_type", ()):
        # The layers that borrow keys or weights need one lender of each kind before them.
        kept = kept[:LAYERS] * 2
    taps = max(map(len, part.lists(_TAPS).values()), default=0)
    # RecurrentGemma repeats a short pattern of kinds.
    pattern = len(part.first("block_types") or ())
    return _with_at_least(kept, max(LAYERS, taps, pattern), depth)


def _with_at_least(kept: list[int], count: int, depth: int) -> list[int]:
    missing = [index for index in range(depth) if index not in kept][: max(0, count - len(kept))]
    return sorted(kept + missing) if missing else kept


def _last_layers(count: int, depth: int, *, counts_input: bool) -> list[int]:
    end = depth + counts_input
    return list(range(end - count, end))


def _rename_stages(part: Part, depth: int) -> None:
    """A transformer used as a backbone has a stage for each layer."""
    if names := part.first("stage_names"):
        part.set("stage_names", names[: depth + 1])
        if indices := part.first("_out_indices"):
            part.set("_out_features", [names[index] for index in indices])


def _overrides(part: Part) -> dict[int, Any]:
    return dict(getattr(part.first("_heterogeneity_spec"), "per_layer_overrides", {}))


def _renumber_overrides(part: Part, kept: list[int]) -> None:
    if overrides := _overrides(part):
        spec = copy.copy(part.first("_heterogeneity_spec"))
        spec.per_layer_overrides = {new: dict(overrides[old]) for new, old in enumerate(kept) if old in overrides}
        part.set("_heterogeneity_spec", spec)


def _share_keys(part: Part, depth: int) -> None:
    part.cap("num_kv_shared_layers", depth // 2)
    if part.first("kv_source_layers"):
        part.set("kv_source_layers", list(range(depth)))
