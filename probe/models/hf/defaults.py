"""Mends what many default configs get wrong. A user's own config is never mended."""

from __future__ import annotations

from typing import Any

from .config_parts import Part, describe_changes, first_in, parts_of


def complete_defaults(config: Any) -> list[str]:
    parts = parts_of(config)
    _fit_tower_to_text(parts)
    return describe_changes(parts)


def _fit_tower_to_text(parts: list[Part]) -> None:
    """The defaults of a vision tower and of its language model often come from checkpoints of different sizes."""
    if width := first_in([part for part in parts if part.path == "text_config."], "hidden_size"):
        for part in parts:
            for key in part.sizes("out_hidden_size|text_hidden_size"):
                part.set(key, width)
