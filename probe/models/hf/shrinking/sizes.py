"""The small shrinking rules: experts, vocabulary, positions and windows."""

from __future__ import annotations

import re
from typing import Any

from ..config_parts import Part

EXPERTS = 4
VOCABULARY = 512
POSITIONS = 4096
# Shorter than the inputs, so that the window really hides something.
WINDOW = 8

TOKEN_ID = r".*(token_(id|index|ids)|_token|(start|end|patch|pad|bos|eos|unk|mask|col|blank|newline)_(id|index))"


def shrink_experts(parts: list[Part]) -> None:
    """Also the codebooks of a residual quantiser, which repeat one step as experts do."""
    for part in parts:
        part.cap("num_quantizers|n_codebooks", EXPERTS)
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
