"""The eager original that the twin runs in the place of a traced, scripted or exported program."""

from __future__ import annotations

import contextlib
import copy
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_flatten

from ..judge.state import module_state
from ..models.holdings import holdings
from ..models.tensors import is_dense
from ..shortages import raise_if_shortage

_PLAIN = (bool, int, float, str, type(None))
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_Place = tuple[str, str]


class StandIn:
    """A copy of the original on the same tensors, as a program is: calling one does not move the other on.

    What the script itself sets on either reaches the copy, since the script then expects the program to follow.
    """

    def __init__(self, target: Any, *, runs: bool, own_tensors: bool = False) -> None:
        self.method = ""
        if isinstance(target, types.MethodType) and isinstance(target.__self__, torch.nn.Module):
            target, self.method = target.__self__, target.__name__
        self._runs = runs
        self.is_module = isinstance(target, torch.nn.Module)
        # The real run never calls it, and needs only its names.
        self.model = _copy_of(target, own_tensors) if runs and self.is_module else target
        self.original = target if runs and self.is_module and not own_tensors else None
        self.names = list(module_state(target)) if self.is_module else []
        self.autocast: dict[str, Any] = {}
        self._settings = _settings(self.original) if self.original is not None else {}
        self._places: list[_Place] = []
        self._on_program: dict[_Place, Any] = {}
        self._given: dict[str, Any] = {}

    def another(self, *, own_tensors: bool = False) -> StandIn:
        """For a program that is made from this one's."""
        other = StandIn(self.model, runs=self._runs, own_tensors=own_tensors)
        other.method, other.autocast, other.names = self.method, self.autocast, self.names
        other.original, other._settings = None if own_tensors else self.original, dict(self._settings)
        return other

    def bind(self, program: Any, *, restore: bool = False) -> None:
        """With `restore`, a loaded program gets the values that were saved, so that a fault in the file shows."""
        theirs, mine = _state(program), _state(self.model)
        self.names = [name for name in self.names if name in theirs]
        if not self._runs or not self.is_module:
            return
        memory = {item.data_ptr() for item in theirs.values() if is_dense(item)}
        for name, tensor in mine.items():
            if name in self.names and restore:
                theirs[name].data = tensor.detach().to(theirs[name].device)
            elif name not in self.names and not isinstance(tensor, torch.nn.Parameter) and is_dense(tensor):
                _set(self.model, name, tensor if tensor.data_ptr() in memory else tensor.clone())
        self._on_program = self._read(program)

    def state(self, program: Any) -> dict[str, Any]:
        found = _state(program)
        return {name: found[name] for name in self.names if name in found}

    def excuse_original(self) -> None:
        """After a call of the original itself: what that changed is no setting of the script's."""
        self._settings = _settings(self.original)

    def follow_original(self) -> None:
        if self.original is None:
            return
        now, before = _settings(self.original), self._settings
        for place, value in now.items():
            # People go back to training the original, and do not expect that of a program made for inference.
            if _differs(value, before.get(place, value)) and (place[1], value) != ("training", True):
                self._apply(place, value)
        self._settings = now

    def follow(self, program: Any) -> dict[str, Any]:
        """Gives the plain values that the script has set on the program since its last call, by path."""
        if not self._runs or not self.is_module:
            return {}
        was_read, now, newly_set = bool(self._places), self._read(program), {}
        for place, value in now.items():
            # A traced module lacks the attributes that it baked in, and lets the script set them all the same.
            if _differs(value, self._on_program[place]) if place in self._on_program else was_read:
                self._apply(place, value)
                if type(value) in _PLAIN and place[1] != "training":
                    newly_set[".".join(place).lstrip(".")] = value
        self._on_program, self._given = now, self.state(program)
        for name, tensor in self._given.items():
            _set(self.model, name, tensor)
        return newly_set

    def hand_back(self, program: Any, *, in_place: bool) -> None:
        """The script may read the program's state, which in the twin only this copy has moved on."""
        if not self.is_module or program is None:
            return
        for name, tensor in module_state(self.model).items():
            if name in self._given and tensor is not self._given[name]:
                with contextlib.suppress(RuntimeError):
                    if in_place:
                        self._given[name].data.copy_(tensor)
                    else:
                        _set(program, name, tensor)
        mine = _attributes(self.model, self._on_program)
        for (path, name), value in self._on_program.items():
            if _differs(mine.get((path, name), value), value):
                with contextlib.suppress(RuntimeError, AttributeError, TypeError):
                    setattr(_submodule(program, path), name, mine[path, name])
        self._on_program = self._read(program)

    @contextlib.contextmanager
    def as_captured(self) -> Iterator[None]:
        """A tracer records autocast's casts, and people count on that."""
        with contextlib.ExitStack() as stack:
            for device, dtype in self.autocast.items():
                stack.enter_context(torch.autocast(device, dtype))
            yield

    def _read(self, program: Any) -> dict[_Place, Any]:
        # A scripted module also keeps tensors, lists and dicts, and the script may read and set them.
        kinds = (*_PLAIN, torch.Tensor, list, dict) if isinstance(program, torch.jit.ScriptModule) else _PLAIN
        self._places = self._places or [
            (path, name)
            for path, module in self.model.named_modules()
            for name, value in vars(module).items()
            if type(value) in kinds and not name.startswith("_")
        ]
        return {place: value for place, value in _attributes(program, self._places).items() if type(value) in kinds}

    def _apply(self, place: _Place, value: Any) -> None:
        with contextlib.suppress(AttributeError):
            module = _submodule(self.model, place[0])
            if place[1] in _HOOKS:
                vars(module)[place[1]] = type(vars(module)[place[1]])(value)
            else:
                setattr(module, place[1], value)


def _copy_of(module: Any, own_tensors: bool) -> Any:
    memo: dict[int, Any] = {}
    for _, _, item in holdings(module, []):
        if isinstance(item, (torch.jit.ScriptModule, torch.fx.GraphModule)) or hasattr(
            type(item), "_opt_mod_attributes"
        ):
            # Another program, which the twin knows by its identity.
            memo[id(item)] = item
        elif isinstance(item, torch.Tensor) and not (own_tensors and item.is_leaf):
            memo[id(item)] = item.detach().clone() if own_tensors else item
    try:
        return copy.deepcopy(module, memo)
    except Exception as error:
        # Such as one that holds a lock. It then stands in for itself.
        raise_if_shortage(error)
        return module


def _state(module: Any) -> dict[str, Any]:
    return module_state(module) if isinstance(module, torch.nn.Module) else {}


def _submodule(module: Any, path: str) -> Any:
    for name in filter(None, path.split(".")):
        module = getattr(module, name)
    return module


def _set(root: Any, name: str, tensor: Any) -> None:
    path, _, name = name.rpartition(".")
    module = _submodule(root, path)
    for table in (module._parameters, module._buffers):
        if name in table and table[name] is not tensor:
            table[name] = tensor


def _settings(root: Any) -> dict[_Place, Any]:
    found: dict[_Place, Any] = {}
    for path, module in root.named_modules():
        for name, value in vars(module).items():
            if name in _HOOKS:
                found[path, name] = tuple(value.items())
            elif not name.startswith("_") and (type(value) in _PLAIN or isinstance(value, torch.Tensor)):
                found[path, name] = value
    return found


def _attributes(root: Any, places: Iterable[_Place]) -> dict[_Place, Any]:
    modules = dict(root.named_modules()) if isinstance(root, torch.nn.Module) else {}
    found = {(path, name): getattr(modules[path], name, ()) for path, name in places if path in modules}
    return {place: value for place, value in found.items() if type(value) is not tuple}


def _differs(first: Any, second: Any) -> bool:
    if type(first) is type(second) and type(first) in (list, dict):
        (mine, my_shape), (theirs, their_shape) = tree_flatten(first), tree_flatten(second)
        return my_shape != their_shape or any(map(_differs, mine, theirs))
    is_tensor = isinstance(first, torch.Tensor) or isinstance(second, torch.Tensor)
    return first is not second and (is_tensor or bool(first != second))


@contextlib.contextmanager
def without_leaks(target: Any) -> Iterator[None]:
    """A capture may leave its proxies and fake tensors on the model. The twin must go on as eager would."""
    modules = list(target.modules()) if isinstance(target, torch.nn.Module) else []
    tables = [table for module in modules for table in (vars(module), vars(module).get("_buffers"))]
    saved = [(table, dict(table)) for table in tables if isinstance(table, dict)]
    try:
        yield
    finally:
        for table, before in saved:
            for name, value in before.items():
                kind = type(table.get(name))
                if issubclass(kind, torch.fx.Proxy) or kind.__name__ in ("FakeTensor", "FunctionalTensor"):
                    table[name] = value
