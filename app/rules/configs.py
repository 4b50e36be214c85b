"""Reads a transformers `config.json`, however it was saved."""

import json
from typing import Any

from app.errors import BadInputError

_MISTAKEN_FOR = {
    "a tokenizer's config": {"tokenizer_class", "added_tokens_decoder", "model_max_length", "do_lower_case"},
    "a tokenizer": {"pre_tokenizer", "added_tokens"},
    "a preprocessor's config": {"image_processor_type", "feature_extractor_type", "processor_class"},
    "an adapter's config": {"peft_type"},
    "a generation config": {"do_sample", "_from_model_config"},
}


def parse_config(content: bytes | str | dict[str, Any], name: str) -> dict[str, Any]:
    config = content if isinstance(content, dict) else _load(content, name)
    if not isinstance(config, dict):
        raise BadInputError(f"{name} is not a model's config: it holds a {type(config).__name__}, not a JSON object.")
    if isinstance(config.get("model_type"), str) and config["model_type"].strip():
        return config
    for kind, keys in _MISTAKEN_FOR.items():
        if keys & config.keys():
            raise BadInputError(f"{name} is {kind}, and has no `model_type`. Use the model's config.json.")
    raise BadInputError(f"{name} has no `model_type`, so its architecture is unknown.")


def _load(content: bytes | str, name: str) -> Any:
    try:
        # From bytes, json itself detects UTF-16, UTF-32 and a BOM.
        return json.loads(content.removeprefix("\ufeff") if isinstance(content, str) else content)
    except json.JSONDecodeError as error:
        raise BadInputError(
            f"{name}, line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}."
        ) from error
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"{name} is not JSON text in UTF-8 or UTF-16: {error}") from error
