"""The Python side effects of a call: what it does to attributes, class attributes, closures, globals and containers."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import itertools
import re
import sys
import types
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..contract import Mismatch
from ..models.subject import Call
from ..models.tensors import children, is_dense
from .compare import mismatches, show
from .numbers import identical
from .snapshot import Opaque, Snapshot, take

# How a path starts: "attribute model.layers.0.calls", "global script:Recorder.history".
ROOTS = ("attribute ", "global ")

_MOST_ENTRIES = 20_000
_MOST_IN_A_CONTAINER = 2_000
# A longer container is read at both ends.
_MOST_ITEMS = 256
_MOST_ELEMENTS = 1024
# A tensor counts as this many entries.
_TENSOR_COST = 10
_DEEPEST = 24
_LONGEST_TEXT = 1000
_CUT = "cut short"
_MISSING = Opaque("missing value")
_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_SEQUENCES = (tuple, list, collections.deque)
_HOLLOW = ("FakeTensor", "FunctionalTensor")
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module())) - {"training"}
# What a path cannot spell, and what Python, dynamo and transformers' `generate` keep in objects and modules.
_NOT_THE_USERS = re.compile(r"^__|^_(torch)?dynamo|^_abc_|^_previous_max_cache|_\d{9,}(_c\d+)?$|[^\w-]")
_ADDRESSES = range(1 << 40, 1 << 48, 8)


@dataclass(frozen=True)
class Effects:
    """`python_state` on either side of one call."""

    before: Snapshot
    after: Snapshot

    @functools.cached_property
    def paths(self) -> set[str]:
        return changed(self.before, self.after)


def python_state(model: Any, modules: Sequence[types.ModuleType], tensors: dict[str, Any] | None = None) -> Snapshot:
    """What the model and the user's `modules` hold, beside parameters and buffers. It runs none of their code.

    Large tensors and containers are sampled. `tensors` is given the live tensors that are met, by path.
    """
    walk = _Walk({module.__name__ for module in modules}, {} if tensors is None else tensors)
    if model is not None:
        walk.add("attribute model", model, 0)
    for module in modules:
        for name, item in _named(vars(module).items()):
            if item is not model:
                walk.add(f"global {module.__name__}:{name}", item, 0)
    # Last, so that a class goes by its own name where it has one.
    for path, kind in walk.classes:
        if id(kind) not in walk.seen:
            walk.add(f"{path}.__class__", kind, 0)
    return walk.table


def marks_on(call: Call, result: Any = None) -> Snapshot:
    """The attributes that are set on the tensors which a call is given, and on those that it returns."""
    tensors = {"output": result, **{f"kwargs[{name!r}]": item for name, item in call.kwargs.items()}}
    for name, items in (("args", call.args), ("output", result if type(result) in (tuple, list) else ())):
        tensors.update({f"{name}[{index}]": item for index, item in enumerate(items)})
    walk = _Walk(set(), {})
    for path, tensor in tensors.items():
        for name, item in _named(vars(tensor).items()) if type(tensor) is torch.Tensor else ():
            if not name.startswith("_"):
                walk.add(f"attribute {path}.{name}", item, 0)
    return walk.table


def changed(first: Snapshot, second: Snapshot) -> set[str]:
    """The paths that are not exactly alike. Between two eager runs, these are the clocks, ids and temporary names."""
    differing = {path for path, item in first.items() if not _are_alike(item, second.get(path, _MISSING))}
    return differing | (second.keys() - first.keys())


def lost_or_doubled(
    eager: Effects, captured: Effects, ignored: Collection[str] = (), witnesses: Sequence[Snapshot] = ()
) -> Iterator[Mismatch]:
    """Where the two calls leave other values. What only the capture has, such as a tool's own marks, is no effect."""
    is_cut = _CUT in eager.after or _CUT in captured.after
    for path, expected in {**dict.fromkeys(eager.before, _MISSING), **eager.after}.items():
        if path in ignored or (path not in eager.paths and path not in captured.paths):
            continue
        got = captured.after.get(path, _MISSING)
        began_alike = _are_alike(eager.before.get(path, _MISSING), captured.before.get(path, _MISSING))
        if _are_alike(expected, got) or (path not in eager.paths and not began_alike):
            continue
        if expected is _MISSING or got is _MISSING:
            if not is_cut:
                ours, theirs = ("unset" if item is _MISSING else show(item) for item in (expected, got))
                yield Mismatch(path, "structure", ours, theirs)
        # Text may spell out a number, with its rounding.
        elif not isinstance(expected, str) or all(other.get(path, expected) == expected for other in witnesses):
            yield from mismatches({path: expected}, {path: got}, witnesses)


def _are_alike(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, torch.Tensor):
        return identical(first, second)
    return bool(first == second or (first != first and second != second))


def _named(items: Iterable[tuple[Any, Any]]) -> list[tuple[str, Any]]:
    return [(name, item) for name, item in list(items) if type(name) is str and _is_the_users(name)]


@functools.lru_cache(maxsize=4096)
def _is_the_users(name: str) -> bool:
    return not _NOT_THE_USERS.search(name)


class _Walk:
    """Goes by `type()`, as a proxy or a lazy object may answer `isinstance` with code of its own."""

    def __init__(self, own: set[str], tensors: dict[str, Any]) -> None:
        self.table: Snapshot = {}
        self.seen: dict[int, Any] = {}
        self.classes: list[tuple[str, type]] = []
        self._own = own
        self._tensors = tensors
        self._spent = 0
        self._limit = _MOST_ENTRIES

    def add(self, path: str, value: Any, depth: int) -> None:
        self._spent += 1
        kind = type(value)
        if self._spent > self._limit or depth > _DEEPEST:
            self.table[_CUT] = True
        elif kind in _PLAIN:
            self.table[path] = _plain(value)
        else:
            self.table[path] = Opaque("Python object")
            # An object that cannot be read is compared as one that is there.
            with contextlib.suppress(Exception):
                self._add_object(path, _unwrapped(value), depth + 1)

    def _add_object(self, path: str, value: Any, depth: int) -> None:
        kind, numpy = type(value), sys.modules.get("numpy")
        if issubclass(kind, torch.Tensor):
            self._add_tensor(path, value)
        elif issubclass(kind, (enum.Enum, torch.dtype, torch.device)) or kind is itertools.count:
            self.table[path] = str(value)
        elif numpy and issubclass(kind, (numpy.ndarray, numpy.generic)):
            self._spent += _TENSOR_COST
            self.table.update(take(_sample(value), path) if value.dtype.kind in "biufc" else {})
        elif issubclass(kind, (set, frozenset)):
            members = list(value) if len(value) <= _MOST_ITEMS else []
            named = sorted(repr(_plain(item)) for item in members if type(item) in _PLAIN)
            self.table[path] = Opaque(f"set of {len(value)}" + f": {', '.join(named)}" * bool(named))
        elif issubclass(kind, (dict, *_SEQUENCES)):
            self._add_container(path, value, depth)
        elif id(value) not in self.seen:
            self.seen[id(value)] = value
            for name, item in self._attributes(path, value):
                self.add(f"{path}.{name}", item, depth)

    def _add_tensor(self, path: str, tensor: Any) -> None:
        if type(tensor).__name__ in _HOLLOW or not is_dense(tensor) or tensor.is_meta:
            self.table[path] = Opaque("tensor without plain values")
            return
        self._tensors[path] = tensor
        if isinstance(tensor, torch.nn.Parameter):
            self.table[path] = Opaque("parameter")
            return
        self._spent += _TENSOR_COST
        with torch._C.DisableTorchFunctionSubclass():
            self.table.update(take(_sample(tensor.detach()), path))
            if tensor.numel() > _MOST_ELEMENTS:
                self.table[f"{path}.shape"] = Opaque(f"shape of {list(tensor.shape)}")

    def _add_container(self, path: str, value: Any, depth: int) -> None:
        # The built-in's own methods, as a subclass may count its reads.
        base: Any = next(base for base in (collections.OrderedDict, dict, *_SEQUENCES) if isinstance(value, base))
        size, is_dict = base.__len__(value), issubclass(base, dict)
        self.table[path] = Opaque(f"{'dict' if is_dict else 'sequence'} of {size}")
        if id(value) in self.seen and base is not tuple:
            return
        self.seen[id(value)] = value
        items = base.items(value) if is_dict else value if type(value) is base else list(base.__iter__(value))
        ends = list(enumerate(itertools.islice(items, _MOST_ITEMS if size <= _MOST_ITEMS else _MOST_ITEMS // 2)))
        if size > _MOST_ITEMS:
            ends += zip(range(size - 1, size - 1 - _MOST_ITEMS // 2, -1), reversed(items))
        limit, self._limit = self._limit, min(self._limit, self._spent + _MOST_IN_A_CONTAINER)
        for index, item in ends:
            key, part = item if is_dict else (index, item)
            is_spelled = type(key) in (str, int, bool, type(None)) and _plain(key) is key
            self.add(f"{path}[{key!r}]" if is_spelled else f"{path}[#{index}]", part, depth)
        self._limit = limit

    def _attributes(self, path: str, value: Any) -> list[tuple[str, Any]]:
        kind = type(value)
        is_own = kind.__module__ in self._own
        if is_own:
            self.classes.append((path, kind))
        if issubclass(kind, torch.jit.ScriptModule):
            inner = dict(value.named_children())
            found = torch._C._jit_debug_module_iterators(value._c)["named_attributes"]
            state = {*value._parameters.keys(), *value._buffers.keys()}
            return _named((name, inner.get(name, item)) for name, item in found if name not in state)
        if issubclass(kind, torch.nn.Module):
            # A library's private attributes are its bookkeeping.
            names = [name for name in vars(value) if name not in _MODULE_INTERNALS and (is_own or name[:1] != "_")]
            held = [(name, vars(value)[name]) for name in names if not _is_cached(kind, name)]
            return _named([*held, *value._modules.items()])
        if issubclass(kind, type):
            return _named(vars(value).items()) if value.__module__ in self._own and kind is not enum.EnumMeta else []
        if kind is types.FunctionType:
            return _in_function(value) if value.__globals__.get("__name__") in self._own else []
        if kind is types.MethodType:
            return [("__self__", value.__self__)]
        if kind is functools.partial:
            return [("func", value.func), ("args", value.args), ("keywords", value.keywords)]
        if is_own or issubclass(kind, (types.SimpleNamespace, collections.UserDict, collections.UserList)):
            held = list(vars(value).items()) if hasattr(value, "__dict__") else children(value) or []
            return _named((name, item) for name, item in held if not _is_cached(kind, name))
        # Other libraries' objects lead everywhere, through loggers and registries.
        return []


def _plain(value: Any) -> Any:
    if type(value) is int and value in _ADDRESSES:
        return Opaque("number like an id()")
    if type(value) in (str, bytes) and len(value) > _LONGEST_TEXT:
        return f"{len(value)} characters, ending in {value[-_LONGEST_TEXT:]!r}"
    return value


def _unwrapped(value: Any) -> Any:
    """What torch.compile was given, so that a path is the same with it and without."""
    if issubclass(type(value), torch.nn.Module) and type(value).__name__ == "OptimizedModule":
        return _unwrapped(value._orig_mod)
    if type(value) is types.FunctionType and value.__globals__.get("__name__", "").startswith("torch."):
        return _unwrapped(vars(value)["__wrapped__"]) if "__wrapped__" in vars(value) else value
    return value


def _is_cached(kind: type, name: str) -> bool:
    """dynamo may compute such a property each time, which no caller can tell."""
    return type(getattr(kind, name, None)) is functools.cached_property


def _in_function(function: Any) -> list[tuple[str, Any]]:
    found = _named(vars(function).items())
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            found += [(f"<{name}>", cell.cell_contents)] * (name != "__class__")
    return found + [("__defaults__", function.__defaults__)] * bool(function.__defaults__)


def _sample(array: Any) -> Any:
    """A view of a tensor or an array, thinned out evenly."""
    while (array.numel() if isinstance(array, torch.Tensor) else array.size) > _MOST_ELEMENTS:
        longest = list(array.shape).index(max(array.shape))
        array = array[(*[slice(None)] * longest, slice(None, None, 2))]
    return array
