"""The global random generators: seeding them, and telling which of them a call drew from."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Collection, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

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


class OtherDraws(TorchDispatchMode):
    """While a model is built in here, it gets other random numbers, whichever seeds it sets."""

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in operator.tags:
            operator(*args, **kwargs or {})
        return operator(*args, **kwargs or {})


@contextlib.contextmanager
def other_draws() -> Iterator[None]:
    def shifted(owner: Any, name: str) -> Any:
        seeding = getattr(owner, name)
        return mock.patch.object(
            owner,
            name,
            lambda seed=None, *rest, **more: seeding(seed + 1 if type(seed) is int else seed, *rest, **more),
        )

    with contextlib.ExitStack() as stack:
        stack.enter_context(shifted(random, "seed"))
        for name in ("seed", "default_rng") if "numpy" in sys.modules else ():
            stack.enter_context(shifted(sys.modules["numpy"].random, name))
        stack.enter_context(OtherDraws())
        yield
