"""The lines of the workarounds for transformers models. Each function gives None where it does not apply."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ...backends import needs
from ...contract import Scenario
from .. import outputs
from .base import Lines, Situation

_MASKS = "transformers.masking_utils"
_EXECUTORCH = "transformers.integrations.executorch"


def no_cache(it: Situation) -> Lines | None:
    if it.scenario is Scenario.DECODE or any(map(outputs.is_cache, [*it.example.args, *it.example.kwargs.values()])):
        return None
    setup = [f"{name}.use_cache = False" for name, config in it.configs().items() if vars(config).get("use_cache")]
    each_call = ['kwargs["use_cache"] = False'] if it.example.kwargs.get("use_cache") is True else []
    return Lines(setup, each_call) if setup or each_call else None


def static_cache(it: Situation) -> Lines | None:
    """The backends that need one are given it from the start."""
    owners = [(name, module) for name, module in it.outermost("generation_config") if module.generation_config]
    if it.scenario is not Scenario.GENERATE or not it.traits.just_in_time or not owners:
        return None
    name, module = owners[0]
    if getattr(module.generation_config, "cache_implementation", "static") == "static":
        return None
    return Lines([f'{name}.generation_config.cache_implementation = "static"'])


def _makes_masks(it: Situation) -> bool:
    homes = {sys.modules.get(type(module).__module__) for _, module in it.modules()}
    return any(getattr(item, "__module__", None) == _MASKS for home in homes if home for item in vars(home).values())


def mask_without_vmap(it: Situation) -> Lines | None:
    if not _makes_masks(it) or needs.feature(_EXECUTORCH, "sdpa_mask_without_vmap") is None:
        return None
    # It gives every layer the config's window, which shows only on inputs that are longer than that.
    configs = it.configs().values()
    if any(getattr(config, name, None) for config in configs for name in ("sliding_window", "attention_chunk_size")):
        return None
    return Lines(
        [
            "from transformers import masking_utils",
            f"from {_EXECUTORCH} import sdpa_mask_without_vmap",
            'masking_utils.ALL_MASK_ATTENTION_FUNCTIONS.register("sdpa", sdpa_mask_without_vmap)',
            "masking_utils.sdpa_mask = sdpa_mask_without_vmap  # For eager attention.",
        ]
    )


def mask_by_broadcasting(it: Situation) -> Lines | None:
    if not _makes_masks(it) or needs.feature(_MASKS, "_vmap_for_bhqkv") is None:
        return None
    return Lines(
        [
            "from transformers import masking_utils",
            "def broadcast(mask_function, bh_indices=True):",
            "    return lambda b, h, q, kv: mask_function(",
            "        b[:, None, None, None], h[None, :, None, None], q[None, None, :, None], kv[None, None, None, :]",
            "    ).expand(b.shape[0], h.shape[0], q.shape[0], kv.shape[0])",
            "masking_utils._vmap_for_bhqkv = broadcast",
        ]
    )


@contextlib.contextmanager
def keeping_masks() -> Iterator[None]:
    masks = importlib.import_module(_MASKS)
    tables = [vars(masks), masks.ALL_MASK_ATTENTION_FUNCTIONS._global_mapping]
    saved = [dict(table) for table in tables]
    try:
        yield
    finally:
        for table, before in zip(tables, saved):
            table.update(before)


def registered_cache(it: Situation) -> Lines | None:
    if not it.traits.through_export or not any(hasattr(config, "use_cache") for config in it.configs().values()):
        return None
    owners = it.outermost("get_input_embeddings")
    if owners and needs.feature(module := "transformers.exporters.exporter_dynamo", "register_cache_pytrees_for_model"):
        lines = [f"register_cache_pytrees_for_model({expression})" for expression, _ in owners]
        return Lines([f"from {module} import register_cache_pytrees_for_model", *lines])
    name = "register_dynamic_cache_export_support"
    return Lines([f"from {_EXECUTORCH} import {name}", f"{name}()"]) if needs.feature(_EXECUTORCH, name) else None


def implementation(kind: str, wanted: str) -> Callable[[Situation], Lines | None]:
    def write(it: Situation) -> Lines | None:
        method = f"set_{kind}_implementation"
        lines = [
            f'{expression}.{method}("{wanted}")'
            for expression, module in it.outermost(method)
            if getattr(module.config, f"_{kind}_implementation", wanted) != wanted and _offers(module, kind, wanted)
        ]
        return Lines(lines) if lines else None

    return write


def _offers(model: Any, kind: str, wanted: str) -> bool:
    if kind == "experts":
        return any("Experts" in type(module).__name__ for module in model.modules())
    # Only eager attention caps the scores, which shows only on inputs that make them large.
    if any(getattr(getattr(module, "config", None), "attn_logit_softcapping", None) for module in model.modules()):
        return False
    return wanted == "eager" or bool(getattr(model, f"_supports_{wanted}", False))


def no_placeholder_count(it: Situation) -> Lines | None:
    """Most models of images and text count the image tokens, in a test that depends on the data."""
    lines = []
    for expression, module in it.modules():
        method = getattr(type(module), "get_placeholder_mask", None)
        parameters = list(inspect.signature(method).parameters) if callable(method) else []
        if parameters == ["self", "input_ids", "inputs_embeds", "image_features"]:
            lines += [
                f"{expression}.get_placeholder_mask = lambda input_ids, inputs_embeds, image_features: (",
                f"    (input_ids == {int(module.config.image_token_id)}).unsqueeze(-1).expand_as(inputs_embeds)",
                ")",
            ]
    return Lines(lines) if lines else None


def tuple_outputs(it: Situation) -> Lines | None:
    config = getattr(it.model, "config", None)
    if not it.traits.takes_flags or not getattr(config, "return_dict", False):
        return None
    return Lines(each_call=['kwargs["return_dict"] = False']) if it.example.kwargs.get("return_dict", True) else None


_MIXING = """\
    def moe(self, tokens, chosen, weights):
        shares = weights.new_zeros(tokens.shape[0], len(self.experts)).scatter(1, chosen, weights)
        # An expert that was not chosen may overflow, and zero times that is NaN.
        parts = zip(self.experts, shares.split(1, dim=1))
        return sum(expert(tokens).masked_fill(share == 0, 0) * share for expert, share in parts).to(tokens.dtype)"""
_ROUTING = """\
    def forward(self, hidden_states):
        tokens = hidden_states.flatten(0, -2)
        logits = self.gate(tokens)
        weights, chosen = logits.softmax(-1, dtype=torch.float32).topk(self.top_k)
        if getattr(self, "norm_topk_prob", True):
            weights = weights / weights.sum(-1, keepdim=True)
        return self.moe(tokens, chosen, weights.to(tokens.dtype)).view_as(hidden_states), logits"""


def dense_experts(it: Situation) -> Lines | None:
    """Drops the loop over the chosen experts, whose length depends on the data.

    For the two builds that most such models copy: one routes apart from its `moe`, and one in its `forward`.
    """
    blocks = [(expression, module) for expression, module in it.modules() if _routes_apart(module) or _routes(module)]
    if not blocks or not isinstance(it.model, torch.nn.Module):
        return None
    expression, block = blocks[0]
    return Lines(
        [
            f"class DenseExperts(type({expression})):",
            *_MIXING.splitlines(),
            *(() if _routes_apart(block) else _ROUTING.splitlines()),
            "for block in model.modules():",
            "    if type(block) is DenseExperts.__base__:",
            "        block.__class__ = DenseExperts",
        ]
    )


def _has_experts(module: Any) -> bool:
    return isinstance(getattr(module, "experts", None), torch.nn.ModuleList)


def _routes_apart(module: Any) -> bool:
    return _has_experts(module) and callable(getattr(type(module), "moe", None))


def _routes(module: Any) -> bool:
    return _has_experts(module) and hasattr(module, "top_k") and set(module._modules) == {"gate", "experts"}
