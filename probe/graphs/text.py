"""Keeps a graph's text the same from run to run, so that identical graphs are stored once."""

from __future__ import annotations

import re

from ..locations import shorten

_ADDRESS = re.compile(r"\b0x[0-9a-f]{6,}\b")
_LONGEST_ARGUMENTS = 1000
_LONGEST_TEXT = 4_000_000


def stable(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT] + "\n... (cut short)"
    return _ADDRESS.sub("0x...", shorten(text))


def arguments(parts: list[str]) -> str:
    text = stable(", ".join(parts))
    return text if len(text) <= _LONGEST_ARGUMENTS else text[: _LONGEST_ARGUMENTS - 3] + "..."
