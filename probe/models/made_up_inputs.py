"""Inputs that we make up: new values in the example's shapes, and other batch sizes and lengths for a text model."""

from __future__ import annotations

import re
import sys
from typing import Any

import torch

from .signatures import named_arguments
from .subject import Call
from .tensors import as_plain, call_tensors, clone_call, is_dense, tensors_in

# Tensors that say how the others are laid out, and must agree with them.
_LAYOUT = re.compile(r"mask|position|offset|grid|cu_seq|shapes|sizes|indptr|segment|token_type")
_REGIONS = re.compile(r"roi|box|proposal|region")
# Beyond this, a float is a fill value that stands for infinity.
_FILL = 1e4


def tensor_names(model: Any, call: Call) -> dict[int, str]:
    """By their ids, as the model's signature has them."""
    return {
        id(tensor): path
        for name, value in named_arguments(model, call).items()
        for path, tensor in tensors_in(value, name).items()
    }


def is_layout(name: str) -> bool:
    return bool(_LAYOUT.search(name.lower()))


def is_regions(name: str, tensor: Any) -> bool:
    """Rows of an image's index and a box, as RoI pooling takes. Its kernels read wherever those point."""
    if not is_dense(tensor) or not tensor.is_floating_point() or tensor.dim() != 2 or tensor.shape[1] not in (5, 6):
        return False
    whole = tensor.detach().double().frac() == 0
    return bool(whole[:, 0].all()) and (bool(_REGIONS.search(name.lower())) or not bool(whole.all()))


def with_new_values(model: Any, example: Call, *, far: bool) -> Call | None:
    """Near values keep each tensor's range; far ones flip signs and change counts, to take other branches."""
    call = clone_call(example)
    generator = torch.Generator().manual_seed(11 + far)
    names = tensor_names(model, call)
    changed = False
    for tensor in {id(tensor): tensor for tensor in call_tensors(call).values()}.values():
        name = names.get(id(tensor), "").lower()
        if far and ("mask" in name or tensor.dtype == torch.bool) and _masks_nothing(tensor):
            # Otherwise a program that ignores the mask would never show it.
            tensor.detach()[(-1,) * tensor.dim()] = not tensor.any()
            changed = True
        elif not is_layout(name):
            changed |= _refill(tensor[:, 1:] if is_regions(name, tensor) else tensor, generator, far)
    return call if changed else None


def _masks_nothing(mask: Any) -> bool:
    if not is_dense(mask) or not mask.dim() or mask.shape[-1] < 2 or not mask.is_contiguous():
        return False
    # A float mask of zeros is added to the scores, and has no "off" value that we could guess.
    return bool((mask == 1).all()) or (not mask.is_floating_point() and not mask.any())


def _refill(tensor: Any, generator: Any, far: bool) -> bool:
    if tensor.is_nested:
        tensor = tensor.values()
    if not is_dense(tensor) or tensor.numel() == 0:
        return False
    target = as_plain(tensor)
    for dim, stride in enumerate(target.stride()):
        if stride == 0:
            target = target.narrow(dim, 0, 1)
    if target.is_complex():
        target = torch.view_as_real(target.resolve_conj())
    old = target.to("cpu", torch.float64 if target.is_floating_point() else torch.int64, copy=True)
    distinct = old.unique()
    if target.dtype == torch.bool or distinct[:3].tolist() == [0, 1]:
        new = _new_flags(old, far)
    elif target.is_floating_point():
        new = _new_floats(old, distinct, generator, far)
    else:
        new = _new_integers(old, distinct, generator, far)
    target.copy_(new)
    return not torch.equal(old, new)


def _new_floats(old: Any, distinct: Any, generator: Any, far: bool) -> Any:
    finite = old.isfinite()
    is_additive_mask = len(distinct) <= 2 and bool((old == 0).any()) and float(old.min()) <= -_FILL
    if is_additive_mask or not finite.any():
        return old
    ordinary = finite & (old.abs() < 1e30)
    if not ordinary.any():
        return old
    low, high = float(old[ordinary].min()), float(old[ordinary].max())
    if low == high:
        low, high = sorted((low / 2, low * 1.5)) if low else (0.0, 1.0)
    new = low + (high - low) * torch.rand(old.shape, generator=generator, dtype=torch.float64, device="cpu")
    if far:
        new = -(new + old.where(ordinary, new)) / 2 - new.abs().mean() * torch.sign(old[ordinary].sum())
    return new.where(ordinary, old)


def _new_flags(old: Any, far: bool) -> Any:
    if old.numel() == 1:
        return 1 - old
    if old.dim() == 1:
        new = old.roll(1)
        if far:
            commonest = int(old.sum() * 2 > len(old))
            new[int((new == commonest).nonzero()[0])] = 1 - commonest
        return new
    # Whole rows move, so none becomes fully masked. A square mask may be promised to be causal.
    return old if old.shape[-1] == old.shape[-2] else old.roll(1, 0)


def _new_integers(old: Any, distinct: Any, generator: Any, far: bool) -> Any:
    low, high = int(distinct[0]), int(distinct[-1])
    if low == high:
        return old - 1 if far and low > 1 else old
    flat = old.flatten()
    if old.dim() == 1 and bool((flat.diff() >= 0).all()):
        # Perhaps offsets, which kernels trust. They check the first, so moving that one is refused cleanly.
        return old.roll(1) if far else old.flip(0)
    # Distinct values may be indices to write to, where a repeat has no defined result.
    rows_are_distinct = bool((old.sort(-1).values.diff(dim=-1) != 0).all()) and old.shape[-1] > 1
    if rows_are_distinct:
        shuffled = old[..., torch.randperm(old.shape[-1], generator=generator, device="cpu")]
        return low + high - shuffled if far else shuffled
    if far:
        return distinct[torch.randint(len(distinct), old.shape, generator=generator, device="cpu")]
    return flat[torch.randperm(len(flat), generator=generator, device="cpu")].reshape(old.shape)


_PER_TOKEN = ("input_ids", "inputs_embeds", "attention_mask", "token_type_ids", "position_ids", "labels")


def is_transformers_model(model: Any) -> bool:
    modeling = sys.modules.get("transformers.modeling_utils")
    return modeling is not None and isinstance(model, modeling.PreTrainedModel)


def padded_call(model: Any, example: Call, more_rows: int, more_tokens: int) -> Call | None:
    """None unless every tensor of the example is one whose layout we know."""
    arguments = named_arguments(model, example)
    tensors = {name: value for name, value in arguments.items() if isinstance(value, torch.Tensor)}
    known = all(name.removeprefix("decoder_") in _PER_TOKEN and value.dim() >= 2 for name, value in tensors.items())
    if not tensors or not known or len(tensors) != len(call_tensors(example)):
        return None
    generator = torch.Generator().manual_seed(more_tokens)
    for name, old in tensors.items():
        if old.dim() > 2 and not name.endswith("embeds"):
            return None
        shape = (old.shape[0] + more_rows, _other_length(model, old.shape[1], more_tokens))
        arguments[name] = _resized(name.removeprefix("decoder_"), old, shape, model.config, generator)
    values = list(arguments.values())
    keywords: Any = {name: arguments[name] for name in example.kwargs}
    container: Any = type(example.kwargs)
    return Call(tuple(values[: len(example.args)]), container(keywords))


def _other_length(model: Any, length: int, more: int) -> int:
    limit = getattr(model.config, "max_position_embeddings", None)
    return max(2, length - more) if isinstance(limit, int) and 0 < limit < length + more else length + more


def _resized(name: str, old: Any, shape: tuple[int, int], config: Any, generator: Any) -> Any:
    rows, length = shape
    if name == "input_ids":
        # Special tokens sit at either end of a vocabulary.
        vocabulary = getattr(config, "vocab_size", None) or int(old.max()) + 1
        new = torch.randint(vocabulary // 8, max(1, vocabulary * 3 // 4), shape, generator=generator, device="cpu")
    elif name == "attention_mask":
        # On the right, so that no row of a causal mask is left with nothing to attend to.
        new = torch.ones(shape)
        new[-1, length - length // 3 :] = 0
    elif name == "position_ids":
        new = torch.arange(length).repeat(rows, 1) + int(old.min())
    else:
        new = old[torch.arange(rows) % old.shape[0]][:, torch.arange(length) % old.shape[1]]
    return new.to(old.device, old.dtype)
