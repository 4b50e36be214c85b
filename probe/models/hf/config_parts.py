"""A config and the configs nested in it, as parts that can be read and changed alike."""

from __future__ import annotations

import contextlib
import copy
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Part:
    config: Any
    # Such as "vision_config."; empty at the root.
    path: str = ""
    # The value that each changed field had at first.
    original: dict[str, Any] = field(default_factory=dict)

    @property
    def model_type(self) -> str:
        return str(getattr(self.config, "model_type", ""))

    @property
    def fields(self) -> dict[str, Any]:
        # Read directly: getattr raises for a field that differs between layers.
        return dict(vars(self.config))

    def first(self, *keys: str) -> Any:
        """The first of these fields that has a value."""
        fields, aliases = vars(self.config), getattr(self.config, "attribute_map", {})
        values = (fields.get(key, fields.get(aliases.get(key))) for key in keys)
        return next((value for value in values if value is not None), None)

    def sizes(self, pattern: str) -> dict[str, int]:
        """The fields that hold a positive integer, and whose whole name matches."""
        return {key: value for key, value in self.fields.items() if is_size(value) and re.fullmatch(pattern, key)}

    def lists(self, pattern: str) -> dict[str, Any]:
        fields = self.fields.items()
        return {key: value for key, value in fields if isinstance(value, (list, tuple)) and re.fullmatch(pattern, key)}

    def text_widths(self) -> list[str]:
        """The fields in which a tower states the width of the language model that it feeds."""
        pattern = "text_hidden_size"
        if self.path.endswith(("vision_config.", "audio_config.")):
            pattern += "|out_hidden_size|output_dim|adapter_out_dim"
        # Qwen2-VL's tower is `embed_dim` wide.
        return list(self.sizes(pattern + "|hidden_size" * self.has_inner_width))

    @property
    def has_inner_width(self) -> bool:
        return len(self.sizes("depth|embed_dim|hidden_size")) == 3

    @property
    def timm_arguments(self) -> dict[str, Any] | None:
        """For a part that timm builds, the arguments for its constructor."""
        fields = self.fields
        return dict(fields["model_args"] or {}) if {"architecture", "model_args"} <= fields.keys() else None

    def set(self, key: str, value: Any) -> None:
        fields = vars(self.config)
        old = fields.get(key)
        if isinstance(old, tuple) and isinstance(value, list):
            value = tuple(value)
        if old != value:
            self.original.setdefault(key, old)
            fields[key] = value

    def cap(self, pattern: str, limit: int) -> None:
        for key, value in self.sizes(pattern).items():
            self.set(key, min(value, limit))


def is_size(value: Any) -> bool:
    return type(value) is int and value > 0


def is_config(value: Any) -> bool:
    return not isinstance(value, type) and hasattr(value, "to_dict") and hasattr(value, "model_type")


def parts_of(config: Any) -> list[Part]:
    """The config itself, then those within it, each once."""
    return list({id(part.config): part for part in _walk(config, "")}.values())


def _walk(config: Any, path: str) -> Iterator[Part]:
    yield Part(config, path)
    for key, value in vars(config).items():
        if is_config(value):
            yield from _walk(value, f"{path}{key}.")


def first_in(parts: list[Part], *keys: str) -> Any:
    return next((value for value in (part.first(*keys) for part in parts) if value is not None), None)


def text_part(parts: list[Part]) -> Part | None:
    return next((part for part in parts if part.path.endswith("text_config.") and part.first("hidden_size")), None)


def set_paths(parts: list[Part], start: Part, values: dict[str, Any]) -> None:
    """Sets fields by their dotted paths from `start`."""
    by_path = {part.path: part for part in parts}
    for path, value in values.items():
        inner, dot, key = path.rpartition(".")
        if part := by_path.get(start.path + inner + dot):
            value = value(start.config) if callable(value) else copy.deepcopy(value)
            if not key.startswith("rope"):
                part.set(key, value)
            elif key in part.fields:
                # Each release has only one of `rope_scaling` and `rope_parameters`.
                part.set(key, {**(part.fields[key] or {}), **value})


def update_derived_fields(part: Part) -> None:
    """Brings up to date the fields that the config's constructor works out from the changed ones."""
    if not part.original:
        return
    parameters = inspect.signature(type(part.config).__init__).parameters
    now = {key: value for key, value in part.fields.items() if key in parameters and not is_config(value)}
    before = {**now, **{key: value for key, value in part.original.items() if key in parameters}}
    nested = {key: value for key, value in part.fields.items() if key in parameters and is_config(value)}
    # Some constructors cannot take back their own fields. The eager run shows whether that matters.
    with contextlib.suppress(Exception):
        old, new = (vars(type(part.config)(**copy.deepcopy({**given, **nested}))) for given in (before, now))
        for key, value in part.fields.items():
            if key not in parameters and key in old and key in new and old[key] == value != new[key]:
                part.set(key, new[key])


def describe_changes(parts: list[Part]) -> list[str]:
    return [
        f"{part.path}{key.lstrip('_')}: {_brief(old)} -> {_brief(part.fields[key])}"
        for part in parts
        for key, old in part.original.items()
        if old != part.fields[key]
    ]


def _brief(value: Any) -> str:
    if hasattr(value, "per_layer_overrides"):
        value = value.per_layer_overrides
    text = type(value).__name__ if is_config(value) else repr(value)
    if len(text) > 120 and isinstance(value, (list, tuple, dict)):
        return f"{len(value)} entries"
    return text
