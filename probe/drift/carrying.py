"""Takes a model's tensors and calls out of one copy, and puts them into another, in any environment.

What a checkpoint holds goes through `load_state_dict`, as the user's would. Any other tensor is carried if it comes
from random numbers. One that the code computes is left, since that is what the user will get.
"""

from __future__ import annotations

import collections
import contextlib
from dataclasses import dataclass
from typing import Any

import torch

from ..contract import CellRequest
from ..judge.compare import mismatches
from ..judge.numbers import identical
from ..judge.observe import Observation, Observer
from ..judge.snapshot import Snapshot, take
from ..models.copies import Copies, Copy
from ..models.subject import Call, Subject
from ..models.tensors import Converter, call_tensors, is_dense, with_tensors
from ..models.trials import Trial
from ..shortages import raise_if_shortage
from . import for_transformers
from .places import outermost, places, within

_SCALARS = (bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.Size)
_MOST_NAMED = 3


class MisfitError(Exception):
    """The message says how the weights do not fit."""


@dataclass
class Cargo:
    # The `state_dict()` of each outermost module.
    saved: dict[str, dict[str, Any]]
    parameters: set[str]
    others: dict[str, Any]
    # Each call itself if it is plain data, and else what it holds.
    calls: dict[Trial, Call | Snapshot]
    # Whether the model makes weights as it is first called.
    is_lazy: bool
    # Of the config of a model that canitrace built.
    settings: dict[str, Any]


def gather(made: Copy, copies: Copies, is_lazy: bool) -> Cargo:
    held = places(made)
    roots, saved = outermost(held), {}
    known: set[int] = set()
    for root, module in roots.items():
        state = module.state_dict()
        known.update(id(item) for item in module.state_dict(keep_vars=True).values())
        saved[root] = _like(state, {name: _bare(item) for name, item in state.items() if _is_plain(_bare(item))})
    parameters = {
        within(root, name) for root, it in roots.items() for name, _ in it.named_parameters(remove_duplicate=False)
    }
    others = {path: _bare(item) for path, item in held.items() if _has_values(item) and id(item) not in known}
    calls: dict[Trial, Call | Snapshot] = {}
    for trial, call in made.plan.calls.items():
        plain = Call(call.args, dict(call.kwargs))
        calls[trial] = plain if _is_plain((plain.args, plain.kwargs)) else portable(_contents(call))
    settings = for_transformers.our_settings(made.model, copies.request.model, copies.recipe)
    return Cargo(saved, parameters, others, calls, is_lazy, settings)


def portable(values: Snapshot) -> Snapshot:
    """Such as numpy's floats, whose class the other side may not load."""

    def plain(item: Any) -> Any:
        kind = next((kind for kind in (bool, int, float, complex, str) if isinstance(item, kind)), None)
        return kind(item) if kind else item

    return {path: plain(item) for path, item in values.items()}


def _contents(call: Call) -> Snapshot:
    return {**take(call.args, "args"), **take(call.kwargs, "kwargs")}


def _has_values(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and is_dense(item) and not item.is_meta


def _bare(item: Any) -> Any:
    return item.detach().as_subclass(torch.Tensor) if _has_values(item) else item


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_plain, value))
    if type(value) is dict:
        return _is_plain(list(value.items()))
    return type(value) in _SCALARS or (type(value) is torch.Tensor and not (value.is_nested or vars(value)))


def _like(state: Any, items: dict[str, Any]) -> dict[str, Any]:
    """With the versions by which a module knows an older layout of its own."""
    made = collections.OrderedDict(items)
    vars(made)["_metadata"] = getattr(state, "_metadata", None)
    return made


def first_calls(made: Copy, copies: Copies) -> list[Observation]:
    with copies.as_eager:
        return [Observer(made.function).observe(call, 0) for call in (made.plan.spare, made.plan.example)]


class Carrying(Copies):
    """Once it has a `cargo`, each fresh copy has those tensors and calls."""

    def __init__(self, request: CellRequest) -> None:
        super().__init__(request, lambda model, example: [])
        self.cargo: Cargo | None = None
        # The tensors that are not carried, as this side computes them.
        self.computed: set[str] = set()
        self.notes: list[str] = []
        self.building: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        self.settings: dict[str, Any] = {}
        # Keywords that only this side's own calls have.
        self.added: set[str] = set()

    def build(self) -> Subject:
        subject = super().build()
        if self.settings and (other := for_transformers.other_settings(subject.model, self.settings)):
            try:
                subject.model = for_transformers.rebuilt(subject.model, other)
            except Exception as error:
                raise_if_shortage(error)
                raise MisfitError(f"it cannot be built with the first side's {', '.join(other)}") from error
            self.notes.append(f"It was built with the first side's {', '.join(other)}.")
        return subject

    def fresh(self, *, move: bool = True) -> Copy:
        if self.cargo is None:
            return super().fresh(move=move)
        made = self.with_saved(self.cargo, move)
        for path, item in self.differing(self.cargo, made).items():
            if path not in self.computed and item.shape == self.cargo.others[path].shape:
                _overwrite(item, self.cargo.others[path])
        own = {trial.seed: call for trial, call in made.plan.calls.items()}
        device = self.request.device.value if move else "cpu"
        calls = {trial: _call_from(call, own.get(trial.seed), device) for trial, call in self.cargo.calls.items()}
        made.plan.calls = {trial: self._completed(call, own.get(trial.seed)) for trial, call in calls.items() if call}
        return made

    def _completed(self, call: Call, own: Call | None) -> Call:
        """A newer processor may give the model one more tensor, without which it quietly does something else."""
        if own is None or len(own.args) != len(call.args) or not own.kwargs.keys() > call.kwargs.keys():
            return call
        added = {name: item for name, item in own.kwargs.items() if name not in call.kwargs}
        self.added.update(added)
        return Call(call.args, {**call.kwargs, **added})

    def with_saved(self, cargo: Cargo, move: bool = True) -> Copy:
        with self.building:
            made = super().fresh(move=move)
            if cargo.is_lazy:
                first_calls(made, self)
        for root, module in outermost(places(made)).items():
            try:
                self._load(cargo, root, module)
            except MisfitError:
                # A module among the globals need not be the model's. If it is, the comparison finds that out.
                if not root or not isinstance(made.model, torch.nn.Module):
                    raise
        return made

    @staticmethod
    def differing(cargo: Cargo, made: Copy) -> dict[str, Any]:
        """Of the tensors that no checkpoint holds."""
        held = {path: item for path, item in places(made).items() if path in cargo.others and _has_values(item)}
        return {path: item for path, item in held.items() if not identical(_bare(item).cpu(), cargo.others[path])}

    def _load(self, cargo: Cargo, root: str, module: Any) -> None:
        if root not in cargo.saved:
            if module.state_dict():
                raise MisfitError(f"the first side has no {root or 'module for a model'}")
            return
        state = cargo.saved[root]
        # A buffer that went is mostly a constant, and a tied weight needs only one of its names.
        holders = collections.Counter(item.data_ptr() for item in state.values() if _has_values(item))
        spare = {
            name
            for name, item in state.items()
            if within(root, name) not in cargo.parameters or (_has_values(item) and holders[item.data_ptr()] > 1)
        }
        try:
            _load_state(module, state, root, spare)
        except MisfitError:
            if not (converted := for_transformers.converted(module, state, spare)):
                raise
            cargo.saved[root] = _like(state, converted)
            _load_state(module, cargo.saved[root], root, spare)
            self.notes.append("The weights were converted as `from_pretrained` converts a checkpoint.")


def _load_state(module: Any, state: dict[str, Any], root: str, spare: set[str]) -> None:
    own = module.state_dict(keep_vars=True)
    both = {name: item for name, item in own.items() if _has_values(item) and _has_values(state.get(name))}
    for name in (name for name, item in both.items() if item.shape != state[name].shape):
        shapes = list(own[name].shape), list(state[name].shape)
        raise MisfitError(f"{within(root, name)} has the shape {shapes[0]}, and had {shapes[1]}")
    tied: dict[int, str] = {}
    for name, item in both.items():
        if not identical(state[first := tied.setdefault(id(item), name)], state[name]):
            raise MisfitError(f"{within(root, name)} is now tied to {within(root, first)}, and had values of its own")
    try:
        missing, unexpected = module.load_state_dict(_like(state, state), strict=False)
    except Exception as error:
        raise_if_shortage(error)
        raise MisfitError(" ".join(str(error).split())) from error
    # A new buffer is mostly a constant. If not, the comparison finds that out.
    new = [name for name in missing if type(own.get(name)) is torch.nn.Parameter and id(own[name]) not in tied]
    gone = [name for name in unexpected if name not in spare]
    if new or gone:
        lists = [f"{_named(root, names)} {what}" for names, what in ((gone, "gone"), (new, "new")) if names]
        raise MisfitError(", and ".join(lists))


def _named(root: str, names: list[str]) -> str:
    shown = ", ".join(within(root, name) for name in names[:_MOST_NAMED])
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return f"{shown}{more} {'is' if len(names) == 1 else 'are'}"


def _overwrite(tensor: Any, values: Any) -> None:
    try:
        tensor.data.copy_(values)
    except RuntimeError:  # It is expanded, or was made in inference mode.
        tensor.data = values.to(tensor.device, tensor.dtype, copy=True)


def _call_from(carried: Call | Snapshot, own: Call | None, device: str) -> Call | None:
    """Objects such as a cache are this side's own, with the other's tensors in them. None if that is another call."""
    if isinstance(carried, Call):
        return Converter(lambda tensor: tensor.to(device, copy=True)).call(carried)
    if own is None:
        return None
    others = {
        id(item): carried[path].to(device, copy=True)
        for path, item in call_tensors(own).items()
        if type(item) is torch.Tensor and _has_values(carried.get(path)) and not identical(item.cpu(), carried[path])
    }
    call = with_tensors(own, others) if others else own
    now = _contents(call)
    paths = [{path for path, item in each.items() if isinstance(item, torch.Tensor)} for each in (carried, now)]
    return call if paths[0] == paths[1] and not any(mismatches(carried, now)) else None
