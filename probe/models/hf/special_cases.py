"""The few architectures that the general rules do not fit."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class SpecialCase:
    # Arguments for a default config that is incomplete or contradicts itself. A user's config never gets them.
    defaults: dict[str, Any] = field(default_factory=dict)
    # Fields to set after shrinking, by their dotted path.
    shrunk: dict[str, Any] = field(default_factory=dict)
    # Shrinking rules that break it.
    without: tuple[str, ...] = ()


_CASES: dict[str, SpecialCase] = {}


def special_case(model_type: str) -> SpecialCase:
    return _CASES.get(model_type, SpecialCase())
