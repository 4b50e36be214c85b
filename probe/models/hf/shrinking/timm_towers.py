"""Shrinks a tower that timm builds. Its sizes follow from a name, and from arguments for timm's constructor."""

from __future__ import annotations

import re
from typing import Any

from ..config_parts import Part
from .depth import LAYERS

# By the start of timm's name for the network. Each keeps the width of its output, which the rest of the model expects.
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "(vit|deit3?|beit(v2)?|eva(02)?)_": {"depth": LAYERS, "img_size": 112},
    "fastvit_mci[34]": {"layers": [1] * 5},
    "mobilenetv5_": {"channel_multiplier": 0.125},
}


def shrink_timm_towers(parts: list[Part]) -> None:
    for part in parts:
        if (given := part.timm_arguments) is None:
            continue
        if "hidden_size" in part.original:
            # This only tells the rest of the model how wide the tower's output is.
            part.set("hidden_size", part.original["hidden_size"])
        for family, arguments in _ARGUMENTS.items():
            if re.match(family, str(part.first("architecture"))):
                part.set("model_args", {**given, **arguments})
