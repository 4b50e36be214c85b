"""Puts some of a graph's operators through a backend, on the values that eager gives them, and compares with eager."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.node import map_aggregate, map_arg

from ...contract import Mismatch
from ...contract.insights import Operator
from ...devices import autocast_now
from ...judge.compare import mismatches
from ...judge.rounding import Disturbed, Widened
from ...judge.snapshot import Snapshot, take
from ...models.seeds import seed_all
from ...models.tensors import is_dense
from ...shortages import raise_if_shortage
from .naming import operator_of_node

# Takes a module and its inputs, and gives its outputs.
Backend = Callable[[Any, list[Any]], Any]
_CHECKS = re.compile(r"_assert|_guards_fn|sym_constrain")
_OUTPUT, _INPUT, _GRADIENT = "its output", "its input", "the gradient of its input"


@dataclass
class Shown:
    # The place of the operator whose value it is.
    index: int
    mismatch: Mismatch
    becomes: list[str]


@dataclass
class _Piece:
    module: Any
    inputs: list[Any]
    # The place of the operator behind each output.
    makers: list[int]


def copied(values: Iterable[Any]) -> list[Any]:
    """Tensors that share memory go on sharing it."""
    copies: dict[int, Any] = {}
    storages: dict[int, Any] = {}

    def of_tensor(tensor: Any) -> Any:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or not is_dense(tensor):
            return copy.deepcopy(tensor.detach())
        # `deepcopy` would resolve a conjugate view, which may be just what a backend gets wrong.
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in storages:
            storages[storage.data_ptr()] = storage.clone()
        new = tensor.new_empty(0).set_(
            storages[storage.data_ptr()], tensor.storage_offset(), tensor.shape, tensor.stride()
        )
        new = new.conj() if tensor.is_conj() else new
        return (torch._neg_view(new) if tensor.is_neg() else new).detach()

    def of_item(item: Any) -> Any:
        if isinstance(item, torch.Tensor) and id(item) not in copies:
            copies[id(item)] = of_tensor(item).requires_grad_(item.requires_grad)
        return copies.get(id(item), item)

    return [map_aggregate(value, of_item) for value in values]


def graph_copy(module: Any) -> Any:
    return torch.fx.GraphModule(module, copy.deepcopy(module.graph))


class Slices:
    """Operators go by their places, from 0. A stretch of them is run after eager has run all that come before."""

    def __init__(
        self,
        module: Any,
        inputs: Sequence[Any],
        backend: Backend,
        *,
        gradients: bool = False,
        writes: bool = True,
        becomes: Sequence[str] = (),
    ) -> None:
        self._module, self._backend, self._writes, self._becomes = module, backend, writes, becomes
        self.gradients = gradients
        nodes = list(module.graph.nodes)
        self.calls = [
            it for it in nodes if it.op.startswith("call") and (it.users or not _CHECKS.search(str(it.target)))
        ]
        self._results = [it for it in nodes if it.op == "output"][-1].args[0]
        self._places = {node: index for index, node in enumerate(self.calls)}
        given = dict(zip((node for node in nodes if node.op == "placeholder"), inputs))
        given.update({node: operator.attrgetter(node.target)(module) for node in nodes if node.op == "get_attr"})
        self._given = dict(zip(given, copied(list(given.values()))))
        self._parts = {
            it.target: copy.deepcopy(module.get_submodule(it.target)) for it in self.calls if it.op == "call_module"
        }
        self._grad_enabled, self._autocast = torch.is_grad_enabled(), autocast_now()
        self._real: Snapshot | None = None

    def note_result(self, outputs: list[Any], inputs: list[Any]) -> None:
        """What the whole graph really gave, and left in its inputs, which spares it a second compile."""
        self._real = {**take(outputs, _OUTPUT), **take(inputs, _INPUT)}

    def is_wrong(self) -> bool:
        if self._real is None:
            return self.shows(range(len(self.calls))) is not None

        def eagerly(mode: Any, seed: int) -> Snapshot:
            with self._as_in_the_call(), mode:
                values = self._run(len(self.calls), seed)
            inputs = [value for node, value in values.items() if node.op == "placeholder"]
            return {**take(list(map_arg(self._results, values.get)), _OUTPUT), **take(inputs, _INPUT)}

        return _first_difference(eagerly, self._real) is not None

    def shows(self, chosen: Sequence[int]) -> Shown | None:
        """None too if the backend cannot take them: that is some other fault."""
        try:
            return self._compare(chosen, every_output=False)
        except Exception as error:
            raise_if_shortage(error)
            return None

    def inside(self) -> Shown | None:
        """The first that differs when the graph gives every operator's output. May raise what the backend does."""
        return self._compare(range(len(self.calls)), every_output=True)

    def leading_to(self, index: int, start: int) -> list[int]:
        """That operator, and those from `start` on whose values reach it."""
        wanted = {index}
        for place in range(index, start, -1):
            reads = self.calls[place].all_input_nodes if place in wanted else ()
            wanted.update(self._places[node] for node in reads if self._places.get(node, -1) >= start)
        return sorted(wanted)

    def described(self, chosen: Sequence[int]) -> list[Operator]:
        with self._as_in_the_call():
            values = self._run(chosen[-1] + 1)
        return [operator_of_node(self._module, self.calls[index], values) for index in chosen]

    @contextlib.contextmanager
    def _as_in_the_call(self) -> Iterator[None]:
        """Also undoes what a graph's operators set, where a stretch ends before they set it back."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(self._grad_enabled))
            for device in ("cpu", *["cuda"] * torch.cuda.is_initialized()):
                stack.enter_context(torch.autocast(device, self._autocast.get(device), device in self._autocast))
            yield

    def _run(self, count: int, seed: int = 0) -> dict[Any, Any]:
        """Eager's values after that many operators, on copies."""
        values = dict(zip(self._given, copied(list(self._given.values()))))
        seed_all(seed)
        for node in self.calls[:count]:
            self._step(node, values)
        return values

    def _step(self, node: Any, values: dict[Any, Any]) -> None:
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        if node.op == "call_method":
            values[node] = getattr(args[0], node.target)(*args[1:], **kwargs)
        else:
            function = copy.deepcopy(self._parts[node.target]) if node.op == "call_module" else node.target
            values[node] = function(*args, **kwargs)

    def _writer(self, chosen: Sequence[int]) -> int:
        """The first of them that writes to a value from before them."""
        with self._as_in_the_call():
            values = self._run(chosen[0])
            versions = [
                (it, it._version) for it in values.values() if isinstance(it, torch.Tensor) and not it.is_inference()
            ]
            for index in chosen:
                self._step(self.calls[index], values)
                if any(tensor._version != version for tensor, version in versions):
                    return index
        return chosen[-1]

    @functools.cached_property
    def _tensors(self) -> dict[Any, list[int | None]]:
        """For each operator, where the tensors are in its result. None stands for the result itself."""
        with self._as_in_the_call():
            values = self._run(len(self.calls))
        return {
            node: [None]
            if isinstance(value, torch.Tensor)
            else [place for place, item in enumerate(value) if isinstance(item, torch.Tensor)]
            for node, value in values.items()
            if isinstance(value, (torch.Tensor, tuple, list))
        }

    def _piece(self, chosen: Sequence[int], every_output: bool) -> _Piece:
        values, nodes = self._run(chosen[0]), {self.calls[index]: index for index in chosen}
        graph = torch.fx.Graph()
        held: dict[str, Any] = {}
        inputs: dict[int, tuple[Any, Any]] = {}
        made: dict[Any, Any] = {}

        def taken(item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return item
            if id(item) not in inputs:
                value = item.detach().requires_grad_(item.requires_grad) if self.gradients else item
                inputs[id(item)] = graph.placeholder(f"given{len(inputs)}"), value
            return inputs[id(item)][0]

        outside = dict.fromkeys(read for node in nodes for read in node.all_input_nodes if read not in nodes)
        made.update({node: map_aggregate(values[node], taken) for node in outside if node.op != "get_attr"})
        for node in (node for node in outside if node.op == "get_attr"):
            held[name := f"held{len(held)}"] = values[node]
            made[node] = graph.get_attr(name)
        outputs: list[tuple[Any, int]] = []
        for node, index in nodes.items():
            new = made[node] = graph.create_node(node.op, node.target, *map_arg((node.args, node.kwargs), made.get))
            if node.op == "call_module":
                held[node.target] = copy.deepcopy(self._parts[node.target])
            is_read_later = any(
                user not in nodes and (user in self._places or user.op == "output") for user in node.users
            )
            for place in self._tensors.get(node, ()) if every_output or is_read_later or index == chosen[-1] else ():
                tensor = new if place is None else graph.call_function(operator.getitem, (new, place))
                # A later operator may write to it.
                outputs.append((graph.call_method("clone", (tensor,)) if every_output else tensor, index))
        graph.output(tuple(tensor for tensor, _ in outputs))
        return _Piece(torch.fx.GraphModule(held, graph), [it for _, it in inputs.values()], [it for _, it in outputs])

    def _compare(self, chosen: Sequence[int], every_output: bool) -> Shown | None:
        makers: list[int] = []

        def run(through: Backend, mode: Any, seed: int) -> Snapshot:
            with self._as_in_the_call():
                piece = self._piece(chosen, every_output)
                makers[:] = piece.makers
                seed_all(seed)
                with mode:
                    outputs = list(through(piece.module, piece.inputs))
                    gradients = _gradients(outputs, piece.inputs) if self.gradients else {}
            if len(outputs) != len(makers):
                raise ValueError("the backend gives other outputs than it was asked for")
            if self.gradients:
                return take(gradients, _GRADIENT)
            return {**take(outputs, _OUTPUT), **take(piece.inputs if self._writes else [], _INPUT)}

        got = run(self._backend, contextlib.nullcontext(), 0)
        found = _first_difference(functools.partial(run, lambda module, inputs: module(*inputs)), got)
        if found is None:
            return None
        what, _, rest = found.path.partition("[")
        index = makers[int(rest.partition("]")[0])] if what == _OUTPUT and rest else chosen[-1]
        index = self._writer(chosen) if what == _INPUT else chosen[0] if what == _GRADIENT else index
        found.path = what
        return Shown(index, found, list(self._becomes))


def _gradients(outputs: list[Any], inputs: list[Any]) -> dict[int, Any]:
    outputs = [item for item in outputs if item.requires_grad]
    wanted = {place: item for place, item in enumerate(inputs) if item.requires_grad}
    if not outputs or not wanted:
        return {}
    generator = torch.Generator().manual_seed(0)
    weights = [(torch.rand(item.shape, generator=generator, device="cpu") + 0.5).to(item) for item in outputs]
    found = torch.autograd.grad(outputs, list(wanted.values()), weights, allow_unused=True)
    return {place: torch.zeros_like(item) if it is None else it for (place, item), it in zip(wanted.items(), found)}


def _first_difference(eagerly: Callable[[Any, int], Snapshot], got: Snapshot) -> Mismatch | None:
    """Beyond what rounding explains, by the judge's own rule, and in no value that depends on random numbers."""
    expected = eagerly(contextlib.nullcontext(), 0)
    if not any(mismatches(expected, got)):
        return None
    drawn = {found.path for found in mismatches(expected, eagerly(contextlib.nullcontext(), 1))}
    witnesses = []
    for mode in (Widened(), Disturbed(0), Disturbed(1)):
        with contextlib.suppress(RuntimeError, NotImplementedError):
            witnesses.append(eagerly(mode, 0))
    return next((found for found in mismatches(expected, got, witnesses) if found.path not in drawn), None)
