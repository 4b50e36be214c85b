"""The tensors and plain values that a program or the script can reach, by the paths that a user would write."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import sys
import types
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ..judge.numbers import tolerance
from ..models.tensors import children, is_dense, step

_MOST_PATHS = 30_000
# At each end of a long container.
_MOST_ITEMS = 200
_LONGEST_TEXT = 200
# Beyond this, an integer is an address or a time.
_LARGEST_COUNT = 1 << 40
_HASHED_WHOLE = 1 << 12
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module())) - {"training"} | {"_flat_weights", "_compiled_call_impl"}
_TOOLS_OWN = ("__", "_dynamo", "_torchdynamo", "_is_torch_compile")
KEYS = ("list(", "sorted(")
_COLLECTIONS = (tuple, list, collections.deque, Mapping)


@dataclass(frozen=True)
class Mark:
    """Tells whether a tensor has changed, without a copy of it."""

    shape: tuple[int, ...]
    dtype: Any
    checksum: int
    # As text, so that NaN equals NaN.
    total: str
    size: str
    requires_grad: bool
    # Of a large parameter, as reading all weights around each call would take as long as the call.
    version: int = 0

    def is_near(self, other: object) -> bool:
        if not isinstance(other, Mark) or (self.shape, self.dtype) != (other.shape, other.dtype):
            return False
        if (self.checksum, self.total) == (other.checksum, other.total) or not self.dtype.is_floating_point:
            return (self.checksum, self.total) == (other.checksum, other.total)
        allowed = tolerance(self.dtype) / 10 * float(self.size)
        pairs = (self.total, other.total), (self.size, other.size)
        return all(abs(float(mine) - float(theirs)) <= allowed for mine, theirs in pairs)


def marks(found: Mapping[str, Any]) -> dict[str, Any]:
    tensors = {id(item): item for item in found.values() if isinstance(item, torch.Tensor)}
    known = {key: _mark(item) for key, item in tensors.items()}
    return {path: known.get(id(item), item) for path, item in found.items()}


def _mark(tensor: Any) -> Mark:
    flat = tensor.detach().as_subclass(torch.Tensor).resolve_conj().resolve_neg().reshape(-1)
    sample = flat[:: max(1, len(flat) // _HASHED_WHOLE) | 1].to("cpu").clone(memory_format=torch.contiguous_format)
    checksum = zlib.crc32(ctypes.string_at(sample.data_ptr(), sample.numel() * sample.element_size()))
    total = size = 0.0
    if flat.is_floating_point() and flat.element_size() > 1:
        # Unequal weights, so that the order of the elements counts.
        weighted = sample.double().nan_to_num(1.0, 2.0, 3.0) * torch.linspace(1, 2, len(sample), dtype=torch.float64)
        total, size = float(weighted.sum()), float(weighted.abs().sum())
    version = 0
    if len(flat) > len(sample) and isinstance(tensor, torch.nn.Parameter) and not tensor.is_inference():
        version = tensor._version
    elif len(flat) > len(sample) and (flat.element_size() > 1 or not flat.is_floating_point()):
        checksum = zlib.crc32(repr(flat.sum().item()).encode(), checksum)
    return Mark(tuple(tensor.shape), tensor.dtype, checksum, repr(total), repr(size), tensor.requires_grad, version)


def _has_values(tensor: Any) -> bool:
    hollow = type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")
    return not hollow and is_dense(tensor) and not tensor.is_meta and torch._C._has_storage(tensor)


class Reach:
    def __init__(self, folder: str, state_of: Callable[[Any], Mapping[str, Any] | None]) -> None:
        self._folder = folder
        # For a captured program, which keeps much that is none of the script's.
        self._state_of = state_of
        self._owned: dict[str, bool] = {}

    def is_own(self, file: object) -> bool:
        return isinstance(file, str) and file.startswith(self._folder)

    def _is_users(self, kind: type) -> bool:
        name = kind.__module__
        if name not in self._owned:
            self._owned[name] = self.is_own(getattr(sys.modules.get(name), "__dict__", {}).get("__file__"))
        return self._owned[name]

    def of(self, roots: Mapping[str, Any], *, into_code: bool = True) -> dict[str, Any]:
        """Tensors are the live ones. A container also gives `len(path)`, and its keys as text."""
        found: dict[str, Any] = {}
        pending = collections.deque((path, item, False) for path, item in roots.items())
        seen: dict[int, Any] = {}
        while pending and len(found) + len(seen) < _MOST_PATHS:
            path, item, only_tensors = pending.popleft()
            kind = type(item)
            if issubclass(kind, (torch.Tensor, *_array_types())):
                found.update(_tensor(path, item))
            elif kind in (bool, int, float, str, type(None)):
                if not only_tensors and not (kind is int and abs(item) > _LARGEST_COUNT):
                    found[path] = item[:_LONGEST_TEXT] if kind is str else "nan" if item != item else item
            elif id(item) not in seen and not issubclass(kind, torch.fx.Proxy):
                seen[id(item)] = item
                if issubclass(kind, (*_COLLECTIONS, set)) and not only_tensors:
                    found[f"len({path})"] = len(item)
                    found.update(_keys(path, item))
                pending += self._parts(path, item, only_tensors, into_code)
        # A model's name for a parameter says more than an optimiser's.
        return dict(sorted(found.items(), key=lambda pair: ".param_groups[" in pair[0]))

    def _parts(self, path: str, item: Any, only_tensors: bool, into_code: bool) -> Iterator[tuple[str, Any, bool]]:
        kind = type(item)
        if issubclass(kind, torch.nn.Module):
            yield from self._of_module(path, item, into_code)
        elif issubclass(kind, torch.optim.Optimizer):
            held = [tensor for group in item.param_groups for tensor in group["params"]]
            yield from ((f"{path}.state[{n}]", item.state.get(tensor, {}), True) for n, tensor in enumerate(held))
            for number, group in enumerate(item.param_groups):
                place = f"{path}.param_groups[{number}]['params']"
                yield from ((f"{place}[{n}]", tensor, True) for n, tensor in enumerate(group["params"]))
        elif issubclass(kind, (types.FunctionType, types.MethodType, functools.partial, staticmethod, classmethod)):
            yield from ((name, part, False) for name, part in self._used_by(path, item) if into_code)
        elif issubclass(kind, (type, types.ModuleType)):
            if self._is_users(item) if issubclass(kind, type) else self.is_own(vars(item).get("__file__")):
                yield from ((path + step(key), part, False) for key, part in _public(vars(item).items()))
                yield from ((base.__name__, base, False) for base in getattr(item, "__bases__", ()))
        else:
            plain = issubclass(kind, (*_COLLECTIONS, types.SimpleNamespace)) or self._is_users(kind)
            # Other libraries' objects lead everywhere. One that is passed in or handed back may be a cache.
            if plain or (path.startswith(("args", "kwargs", "output")) and path.count(".") < 4):
                parts = _public(children(item) or ())
                parts = parts if len(parts) <= 2 * _MOST_ITEMS else parts[:_MOST_ITEMS] + parts[-_MOST_ITEMS:]
                yield from ((path + step(key), part, only_tensors or not plain) for key, part in parts)
        if self._is_users(kind):
            yield kind.__name__, kind, False

    def _of_module(self, path: str, module: Any, into_code: bool) -> Iterator[tuple[str, Any, bool]]:
        state = self._state_of(module)
        if state is None and isinstance(module, torch.jit.ScriptModule):
            state = module.state_dict(keep_vars=True)
        if state is not None:
            yield from ((f"{path}.{name}", tensor, True) for name, tensor in state.items())
            return
        attributes = vars(module)
        for table in ("_parameters", "_buffers", "_modules"):
            for name, part in attributes.get(table, {}).items():
                yield path if name == "_orig_mod" else f"{path}.{name}", part, False
        # Other libraries keep caches and flags there, which they may well skip while compiling.
        if self._is_users(type(module)) or type(module).__module__.startswith("torch.nn.modules."):
            parts = _public(attributes.items())
            yield from ((f"{path}.{name}", part, False) for name, part in parts if name not in _MODULE_INTERNALS)
        for hooks in _HOOKS if into_code else ():
            yield from ((f"{path}.{hooks}[{key}]", hook, False) for key, hook in attributes.get(hooks, {}).items())

    def _used_by(self, path: str, function: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(function, functools.partial):
            yield from [(path, function.func), (f"{path}.args", function.args), (f"{path}.keywords", function.keywords)]
        elif not isinstance(function, types.FunctionType):
            yield from [(path, function.__func__), (f"{path}.__self__", getattr(function, "__self__", ()))]
        elif not self.is_own(function.__code__.co_filename):
            yield path, vars(function).get("__wrapped__", ())
        else:
            yield from ((name, function.__globals__[name]) for name in _names(function.__code__, function.__globals__))
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
                with contextlib.suppress(ValueError):
                    yield name, cell.cell_contents
            yield f"{path}.__defaults__", function.__defaults__ or ()
            yield from ((f"{path}.{name}", part) for name, part in _public(vars(function).items()))


def _keys(path: str, item: Any) -> Iterator[tuple[str, str]]:
    """A mapping's order and a set's members may change while its length does not."""
    if issubclass(type(item), (Mapping, set)) and len(item) <= _MOST_PATHS:
        keys = [repr(key) for key in item if _is_steady(key)]
        function, text = ("sorted", ", ".join(sorted(keys))) if isinstance(item, set) else ("list", ", ".join(keys))
        is_long = len(text) > _LONGEST_TEXT
        yield f"{function}({path})", text[:_LONGEST_TEXT] + f"... ({zlib.crc32(text.encode()):x})" * is_long


def _is_steady(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_steady, key))
    return not key.startswith(_TOOLS_OWN) if type(key) is str else type(key) is int and abs(key) <= _LARGEST_COUNT


def _public(items: Any) -> list[tuple[Any, Any]]:
    """A key that is an object prints as its address."""
    named = [(key, item) for key, item in items if type(key) in (str, int, bool, float, tuple)]
    hidden = [isinstance(key, str) and key.startswith(_TOOLS_OWN) and key != "__call__" for key, _ in named]
    return [pair for pair, is_hidden in zip(named, hidden) if not is_hidden]


def _names(code: types.CodeType, among: Mapping[str, Any]) -> Iterator[str]:
    yield from (name for name in code.co_names if name in among and not name.startswith("__"))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant, among)


def _array_types() -> tuple[type, ...]:
    return (sys.modules["numpy"].ndarray,) if "numpy" in sys.modules else ()


def _tensor(path: str, item: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(item, torch.Tensor):
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            # On the same memory, where it can be written to.
            yield path, torch.from_numpy(item if item.flags.writeable else item.copy())
    elif _has_values(item):
        yield path, item
        if (item.is_leaf and item.requires_grad) or item.retains_grad:
            gradient = item.grad
            yield f"{path}.grad", gradient.to_dense() if gradient is not None and gradient.is_sparse else gradient
