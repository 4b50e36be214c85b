"""A mixture of experts without its loop over the chosen ones, whose length depends on the data."""

from __future__ import annotations

from typing import Any

import torch

from .base import Lines, Situation

_MIXING = """\
    def moe(self, tokens, chosen, weights):
        shares = weights.new_zeros(tokens.shape[0], len(self.experts)).scatter(1, chosen, weights)
        return sum(expert(tokens) * shares[:, i : i + 1] for i, expert in enumerate(self.experts)).to(tokens.dtype)"""
_ROUTING = """\
    def forward(self, hidden_states):
        tokens = hidden_states.flatten(0, -2)
        logits = self.gate(tokens)
        weights, chosen = logits.softmax(-1, dtype=torch.float32).topk(self.top_k)
        if getattr(self, "norm_topk_prob", True):
            weights = weights / weights.sum(-1, keepdim=True)
        return self.moe(tokens, chosen, weights.to(tokens.dtype)).view_as(hidden_states), logits"""


def dense_experts(it: Situation) -> Lines | None:
    """For the two builds that most such models copy: one routes apart from its `moe`, and one in its `forward`."""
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
