"""The global random generators: seeding them, and telling which of them a call drew from."""

from __future__ import annotations

import random
import sys
from collections.abc import Collection

import torch

from ..contract.backends import NUMPY, TORCH


def seed_all(seed: int, shifted: Collection[str] = (), shift: int = 0) -> None:
    """Seeds every generator, adding `shift` for the `shifted` ones."""
    random.seed(seed)
    torch_seed = seed + shift * (TORCH in shifted)
    torch.default_generator.manual_seed(torch_seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(torch_seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed + shift * (NUMPY in shifted))


def generator_states() -> dict[str, object]:
    on_device = torch.cuda.get_rng_state().tolist() if torch.cuda.is_initialized() else None
    states: dict[str, object] = {TORCH: (torch.get_rng_state().view(torch.int64).tolist(), on_device)}
    if "numpy" in sys.modules:
        _, keys, position, *_ = sys.modules["numpy"].random.get_state()
        states[NUMPY] = (keys.tobytes(), position)
    return states


def drawn_since(before: dict[str, object]) -> frozenset[str]:
    return frozenset(name for name, state in generator_states().items() if before.get(name, state) != state)
