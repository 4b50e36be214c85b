"""The small shrinking rules: experts, vocabulary, positions, windows and images."""

from __future__ import annotations

import re
from typing import Any

from ..config_parts import Part, is_size

EXPERTS = 4
VOCABULARY = 512
POSITIONS = 4096
# Shorter than the inputs, so that the window really hides something.
WINDOW = 8
PATCHES_A_SIDE = 4

TOKEN_ID = r".*(token_(id|index|ids)|_token|(start|end|patch|pad|bos|eos|unk|mask|col|blank)_(id|index))"


def shrink_experts(parts: list[Part]) -> None:
    for part in parts:
        counts = r"(moe_)?num_(local_)?experts|n_routed_experts|zero_expert_num"
        if not part.sizes(counts):
            continue
        groups = part.sizes("n_group|num_expert_group")
        # Routing by groups ranks each by its best two experts, and must have a group to leave out.
        part.cap(counts, EXPERTS * (2 if any(count > 1 for count in groups.values()) else 1))
        part.cap("n_group|num_expert_group", 2)
        part.cap("topk_group", 1)
        part.cap("num_experts_per_tok(en)?|moe_(k|top_?k)|top_k_experts|num_selected_experts", 2)


def shrink_vocabulary(parts: list[Part]) -> None:
    """Special tokens move to the top of the smaller vocabulary, in their old order."""
    pattern = r"(\w+_)?vocab_size(_per_layer_input)?|ngram_vocab_size_base|\w+_group_vocab|num_(bpe|wordpiece)_labels"
    if not any(size > VOCABULARY for part in parts for size in part.sizes(pattern).values()):
        return
    special = sorted(token for token in special_tokens(parts) if token >= VOCABULARY // 2)
    moved = {token: VOCABULARY - len(special) + rank for rank, token in enumerate(special)}
    for part in parts:
        part.cap(pattern, VOCABULARY)
        for key, value in _token_fields(part).items():
            part.set(key, moved.get(value, value) if type(value) is int else [moved.get(one, one) for one in value])


def special_tokens(parts: list[Part]) -> set[int]:
    values = [value for part in parts for value in _token_fields(part).values()]
    return {token for value in values for token in ([value] if type(value) is int else value)}


def _token_fields(part: Part) -> dict[str, Any]:
    return {
        key: value
        for key, value in part.fields.items()
        if re.fullmatch(TOKEN_ID, key)
        and "per_token" not in key
        and (type(value) is int or (isinstance(value, (list, tuple)) and all(type(one) is int for one in value)))
    }


def shrink_positions(parts: list[Part]) -> None:
    """Only for learned tables: a rotary embedding costs nothing, and its scaling depends on this length."""
    for part in parts:
        if not any(key.startswith(("rope", "rotary")) for key in part.fields):
            part.cap(r"max_(\w+coder_)?position_embeddings|n_positions", POSITIONS)


def shrink_windows(parts: list[Part]) -> None:
    for part in parts:
        if part.first("vocab_size"):
            part.cap("sliding_window(_size)?|attention_chunk_size|attention_window(_size)?|local_attention", WINDOW)
            part.cap("(mamba_)?chunk_size|local_radius|index_topk", WINDOW)
            for key, windows in part.lists("attention_window").items():
                part.set(key, [min(window, WINDOW) for window in windows])
            if part.first("attention_layers"):
                part.cap("window_size", WINDOW)


def shrink_images(parts: list[Part]) -> None:
    """Fewer patches for a plain vision transformer, and a shorter spectrogram for a Whisper-like encoder."""
    for part in parts:
        side, patch = part.first("image_size"), part.first("patch_size")
        if is_size(side) and is_size(patch) and not part.lists("depths|hidden_sizes"):
            part.set("image_size", min(side, patch * PATCHES_A_SIDE))
        if part.first("num_mel_bins"):
            part.cap("max_source_positions", 32)
            part.cap("max_length", 64)
        part.cap("num_frames|frames_per_clip|mm_tokens_per_image", 4)
