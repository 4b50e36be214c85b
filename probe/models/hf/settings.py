"""The changes to any config, the user's own included, that are not about size."""

from __future__ import annotations

import importlib.util
from typing import Any

import torch

from ...contract import Scenario
from .config_parts import describe_changes, parts_of


def adjust_settings(config: Any, class_name: str, scenario: Scenario) -> list[str]:
    steps = []
    if scenario is not Scenario.DECODE:
        # Most backends refuse a cache object as an output, and that one fault would hide all that a model has.
        steps += _turn_off(config, "use_cache", "the decode scenario has the cache")
    if importlib.util.find_spec("mamba_ssm") is None or not torch.cuda.is_available():
        steps += _turn_off(config, "use_mamba_kernels", "they need mamba_ssm and a GPU")
    steps += _turn_off(config, "use_pretrained_backbone", "it would be downloaded, only to be replaced")
    if class_name.endswith("ForSequenceClassification"):
        steps += _name_padding(config)
    return steps


def _name_padding(config: Any) -> list[str]:
    """A decoder classifies at each row's last real token, and refuses a batch if it cannot tell which that is."""
    parts = parts_of(config)
    for part in parts:
        if part.first("vocab_size") and part.first("pad_token_id") is None:
            part.set("pad_token_id", 0)
    return [f"{step}; a classifier needs one for a batch" for step in describe_changes(parts)]


def drop_quantization(config: Any) -> list[str]:
    if not getattr(config, "quantization_config", None):
        return []
    del config.quantization_config
    return ["quantization_config: left out, as it describes the checkpoint's weights"]


def _turn_off(config: Any, key: str, reason: str) -> list[str]:
    parts = parts_of(config)
    for part in parts:
        if part.first(key):
            part.set(key, False)
    return [f"{step}; {reason}" for step in describe_changes(parts)]
