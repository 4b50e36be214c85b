"""Finds the tensors inside any value, and converts them with their containers, attributes and aliasing intact."""

from __future__ import annotations

import collections
import copy
import enum
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .subject import Call

_DEEPEST = 12
_NOT_DATA = (
    type,
    enum.Enum,
    types.ModuleType,
    types.FunctionType,
    types.MethodType,
    torch.nn.Module,
    torch.Tensor,
    torch.fx.Proxy,
)


def children(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and items of a container or plain object, or None for anything else."""
    if isinstance(value, _NOT_DATA):
        return None
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, (tuple, list, collections.deque)):
        return list(enumerate(value))
    slots = [name for cls in type(value).__mro__ for name in _slots(cls) if not name.startswith("__")]
    if not slots and not hasattr(value, "__dict__"):
        return None
    filled = [(name, getattr(value, name)) for name in slots if hasattr(value, name)]
    return [*getattr(value, "__dict__", {}).items(), *filled]


def _slots(cls: type) -> tuple[str, ...]:
    slots = vars(cls).get("__slots__", ())
    return (slots,) if isinstance(slots, str) else tuple(slots)


def step(key: Any) -> str:
    return f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]"


def leaves(value: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    items = children(value)
    if not items:
        yield path, value
    elif id(value) not in above and len(above) < _DEEPEST:
        for key, item in items:
            yield from leaves(item, path + step(key), (*above, id(value)))


def tensors_in(value: Any, path: str = "") -> dict[str, Any]:
    return {where: leaf for where, leaf in leaves(value, path) if isinstance(leaf, torch.Tensor)}


def call_tensors(call: Call) -> dict[str, Any]:
    return {**tensors_in(call.args, "args"), **tensors_in(call.kwargs, "kwargs")}


def is_dense(tensor: Any) -> bool:
    """True for an ordinary strided tensor, or a thin subclass of one."""
    special = tensor.is_nested or tensor.is_quantized or hasattr(tensor, "__tensor_flatten__")
    unborn = isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin)
    return not special and not unborn and tensor.layout == torch.strided


def as_plain(tensor: Any) -> Any:
    """Under a dispatch mode, the first releases refuse `as_subclass`."""
    detached = tensor.detach()
    return detached if type(detached) is torch.Tensor else detached.as_subclass(torch.Tensor)


class Converter:
    """Applies `change` to each storage once, so that tensors which shared memory still do."""

    def __init__(self, change: Callable[[Any], Any]) -> None:
        self._change = change
        self._storages: dict[tuple[int, Any], tuple[Any, Any]] = {}
        self._done: dict[int, tuple[Any, Any]] = {}

    def tensor(self, old: Any) -> Any:
        if id(old) in self._done:
            return self._done[id(old)][1]
        new = self._values(old)
        if new is not old:
            if isinstance(old, torch.nn.Parameter):
                new = torch.nn.Parameter(new, old.requires_grad)
            elif is_dense(old):
                new = new if type(old) in (torch.Tensor, type(new)) else new.as_subclass(type(old))
                new.requires_grad_(old.requires_grad)
        self._done[id(old)] = (old, new)
        if new is not old and is_dense(old):
            vars(new).update(self.value(vars(old)))
        return new

    def keep(self, tensor: Any) -> None:
        """Records that `tensor` was converted in place."""
        self._done[id(tensor)] = (tensor, tensor)

    def _values(self, old: Any) -> Any:
        if not is_dense(old) or old.is_meta or old.numel() == 0 or old.is_conj() or old.is_neg():
            return self._change(old)
        plain = as_plain(old)
        storage = plain.untyped_storage()
        key = (storage.data_ptr(), plain.dtype)
        if key not in self._storages or self._storages[key][0].expired():
            whole = plain.as_strided((storage.nbytes() // plain.element_size(),), (1,), 0)
            changed = self._change(whole)
            # Weakly, so that a model is converted a tensor at a time, and never held twice.
            self._storages[key] = (StorageWeakRef(storage), None if changed is whole else changed)
        changed = self._storages[key][1]
        if changed is None:
            return old
        view = changed.as_strided(plain.shape, plain.stride(), plain.storage_offset())
        # Compilers treat views specially, so a tensor that was none must not become one.
        return view if old._is_view() and not old.requires_grad else view.detach()

    def value(self, value: Any) -> Any:
        found = [leaf for _, leaf in leaves(value)]
        memo = {id(leaf): leaf for leaf in found if not isinstance(leaf, (list, dict, set))}
        memo.update({id(leaf): self.tensor(leaf) for leaf in found if isinstance(leaf, torch.Tensor)})
        return copy.deepcopy(value, memo)

    def call(self, call: Call) -> Call:
        return Call(*self.value((call.args, call.kwargs)))


def clone_call(call: Call) -> Call:
    return Converter(torch.clone).call(call)


def with_tensors(call: Call, others: Mapping[int, Any]) -> Call:
    """The call in new containers, with `others` in place of the tensors that have those ids."""
    kept = {id(leaf): leaf for _, leaf in leaves((call.args, call.kwargs)) if not isinstance(leaf, (list, dict, set))}
    return copy.deepcopy(call, {**kept, **others})
