"""Mends what many default configs get wrong. A user's own config is never mended."""

from __future__ import annotations

from typing import Any

from .config_parts import Part, describe_changes, is_size, parts_of, set_paths, text_part
from .special_cases import special_case

# Within any vocabulary, and clear of the usual first few special tokens.
_MEDIA_TOKENS = {"image": 20, "video": 21, "audio": 22}


def complete_defaults(config: Any) -> list[str]:
    parts = parts_of(config)
    for part in parts:
        set_paths(parts, part, special_case(part.model_type).defaults)
        _fill_heads(part)
    _name_media_tokens(parts[0])
    _fit_towers_to_text(parts)
    return describe_changes(parts)


def _fill_heads(part: Part) -> None:
    fields = part.fields
    width, heads = fields.get("hidden_size", 0), fields.get("num_attention_heads", 0)
    if is_size(width) and is_size(heads):
        for key, value in (("head_dim", width // heads), ("num_key_value_heads", heads)):
            if key in fields and fields[key] is None:
                part.set(key, value)


def _name_media_tokens(root: Part) -> None:
    for kind, token in _MEDIA_TOKENS.items():
        for key in (f"{kind}_token_id", f"{kind}_token_index"):
            if root.fields.get(key, token) is None:
                root.set(key, token)


def _fit_towers_to_text(parts: list[Part]) -> None:
    """The defaults of a tower and of its language model often come from checkpoints of different sizes."""
    if text := text_part(parts):
        for part in parts:
            for key in part.text_widths():
                part.set(key, text.first("hidden_size"))
