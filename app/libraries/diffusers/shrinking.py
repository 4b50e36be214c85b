"""Makes a diffusers config small, by the names of its fields. Heads keep their size, and every stage stays."""

import re
from typing import Any

from canitrace.app.libraries.diffusers.special_cases import special_case

_HEADS = ("num_attention_heads", "num_heads", "n_heads", "dit_heads")
_HEAD_SIZES = ("attention_head_dim", "head_dim", "d_kv")
_WIDTHS = ("hidden_size", "dim", "model_dim", "embed_dim", "dit_dim", "d_model")
_DEPTH = re.compile(r"(\w+_)?(num|n)_(\w+_)?(layers|blocks)|mmdit_layers|(dit_)?depth")
_DEPTH_OF_A_STAGE = re.compile(r"\w*(layers_per_\w*block|blocks_per_stage|res_blocks|(enc|dec)(oder)?_blocks)")
_STAGES = re.compile(r"\w*(block_out_channels|stage_channels)|channels")
_FIRST_STAGE = re.compile(r"(decoder_)?base_(dim|channels)|ch|channels|(mid|hidden|decoder)_channels")
_WIDE = re.compile(r"(dim|size|channels|features)(_t5|2)?$|^d_ff$")
_FEED_FORWARD = re.compile(r"intermediate|ff")
_NOT_A_WIDTH = re.compile(r"sample_|pos_embed|max_|vocab|codebook|patch_|target_size|image_size|input_size")
# What is no wider is often a table of frequencies, which the model's code takes for granted.
_NARROW = 256
# Group norms have up to this many groups.
_GROUPS = 32


def shrunk(name: str, config: dict[str, Any]) -> dict[str, Any]:
    """The fields that change. Anyone may have written the config, so only whole numbers in it are read."""
    sizes = {key: value for key, value in config.items() if _is_size(value)}
    lists = {
        key: value for key, value in config.items() if isinstance(value, list) and value and all(map(_is_size, value))
    }
    changes: dict[str, Any] = {}
    for key, value in sizes.items():
        if _DEPTH_OF_A_STAGE.fullmatch(key):
            changes[key] = 1
        elif _DEPTH.fullmatch(key):
            changes[key] = min(value, 2)
        elif _FIRST_STAGE.fullmatch(key):
            changes[key] = min(value, _GROUPS)
        elif value > _NARROW and _WIDE.search(key) and not _NOT_A_WIDTH.search(key):
            changes[key] = 128 if _FEED_FORWARD.search(key) else 64
    for key, values in lists.items():
        if _DEPTH_OF_A_STAGE.fullmatch(key):
            changes[key] = [1] * len(values)
        elif _STAGES.fullmatch(key) and min(values) > _GROUPS:
            changes[key] = [_GROUPS * min(4, round(value / min(values))) for value in values]
    changes |= _stage_heads(sizes, lists) if "block_out_channels" in lists else _two_heads(sizes)
    changes |= _added_embeddings(config, sizes, changes)
    if config.get("dual_attention_layers"):
        changes["dual_attention_layers"] = [0]
    changes |= special_case(name).shrunk
    return {key: value for key, value in changes.items() if value != config.get(key)}


def _is_size(value: object) -> bool:
    return type(value) is int and 0 < value < 2**31


def _two_heads(sizes: dict[str, int]) -> dict[str, int]:
    """Whatever is as wide as all the heads together stays so."""
    key = next((key for key in _HEADS if key in sizes), None)
    if key is None or sizes[key] <= 2:
        return {}
    heads, widths = sizes[key], [sizes[each] for each in _WIDTHS if each in sizes]
    head = next((sizes[each] for each in _HEAD_SIZES if each in sizes), widths[0] // heads if widths else 0)
    tied = {
        each: 2 * head
        for each, value in sizes.items()
        if (value in (heads * head, *widths[:1]) and _WIDE.search(each)) or each == "d_model"
    }
    shared = {
        each: 2 if value == heads else 1
        for each, value in sizes.items()
        if re.fullmatch(r"\w+_(kv|key_value)\w*_heads", each)
    }
    return {each: width for each, width in tied.items() if not _NOT_A_WIDTH.search(each)} | shared | {key: 2}


def _stage_heads(sizes: dict[str, int], lists: dict[str, list[int]]) -> dict[str, Any]:
    """In a UNet, either field may be the number of heads or their size. Eight divides every stage."""
    keys = ("attention_head_dim", "num_attention_heads")
    return {key: 8 for key in keys if sizes.get(key, 0) > 8} | {
        key: [8] * len(lists[key]) for key in keys if key in lists
    }


def _added_embeddings(config: dict[str, Any], sizes: dict[str, int], changes: dict[str, Any]) -> dict[str, int]:
    """This width is the sum of a pooled text and some embedded numbers, which the call works out from it."""
    key = "projection_class_embeddings_input_dim"
    return {key: sizes[key]} if key in changes and config.get("addition_time_embed_dim") else {}
