"""Finds a weight of all zeros that hides what is computed before it, as the last matrix of a fresh adapter does."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..contract import Caveat
from .memory import plain_tensors

# Its weight is the first tensor after its input.
_LAYER = re.compile(r"linear|conv(_transpose)?\dd|(layer|group|batch|instance|rms)_norm")
_PRODUCT = re.compile(r"(__[ri]?)?(mul|multiply|matmul|b?mm|mv|einsum|tensordot)_*")
# Its first argument is added to a product of the others.
_SUM_OF_PRODUCT = re.compile(r"(addmm|addmv|baddbmm|addcmul)_?")


def hidden_branches(state: Mapping[str, Any], call_model: Callable[[], object]) -> list[Caveat]:
    """Zeros that are only added, as a bias, a table of positions or the `w` of `1 + w` is, hide nothing."""
    weights = {name: item for name, item in state.items() if isinstance(item, torch.nn.Parameter)}
    weights = plain_tensors({name: item for name, item in weights.items() if "bias" not in name.rpartition(".")[2]})
    zeros = {name: item for name, item in weights.items() if _is_zero(item)}
    if not zeros:
        return []
    watch = _Following(zeros)
    # Some models do not run under a mode. What was seen until then stands.
    with contextlib.suppress(Exception), torch.no_grad(), watch:
        call_model()
    if not watch.hiding:
        return []
    first, *others = watch.hiding
    names = f"{first} and {len(others)} more are" if others else f"{first} is"
    return [Caveat("zero_weights", f"{names} all zeros, so a fault in the branch that ends there cannot show")]


def _is_zero(tensor: Any) -> bool:
    is_float = tensor.is_floating_point() and tensor.element_size() > 1
    return bool(is_float and tensor.numel() and not tensor.detach()[(0,) * tensor.dim()] and not tensor.any())


class _Following(TorchFunctionMode):
    """Follows each weight through views, casts and functions that keep it zero, to where it multiplies something."""

    def __init__(self, zeros: Mapping[str, Any]) -> None:
        super().__init__()
        self.hiding: dict[str, None] = {}
        self._zeros = {id(item): (name, item) for name, item in zeros.items()}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        given = [
            part for item in (*args, *keywords.values()) for part in (item if type(item) in (list, tuple) else [item])
        ]
        tensors = [item for item in given if isinstance(item, torch.Tensor)]
        result = function(*args, **keywords)
        sources = [self._zeros[id(item)][0] for item in tensors if id(item) in self._zeros]
        if not sources:
            return result
        hiding = [
            item for item in _factors(getattr(function, "__name__", ""), tensors, keywords) if id(item) in self._zeros
        ]
        if hiding and any(item.numel() > 1 and id(item) not in self._zeros for item in tensors):
            self.hiding.update({self._zeros[id(item)][0]: None for item in hiding})
        elif len(sources) == len(tensors) or getattr(function, "__name__", "") in ("to", "type_as", "expand_as"):
            for item in result if type(result) in (list, tuple) else [result]:
                if isinstance(item, torch.Tensor) and id(tensors[0]) in self._zeros and _is_zero(item):
                    self._zeros[id(item)] = (sources[0], item)
        return result


def _factors(name: str, tensors: list[Any], keywords: Mapping[str, Any]) -> list[Any]:
    if _LAYER.fullmatch(name):
        return [keywords["weight"]] if "weight" in keywords else tensors[1:2]
    if name == "multi_head_attention_forward":
        return [item for item in tensors[3:] if item.dim() == 2]
    return tensors if _PRODUCT.fullmatch(name) else tensors[1:] if _SUM_OF_PRODUCT.fullmatch(name) else []
