"""A saved program's calls and the outputs that they must give, in safetensors.

The first call has two plain files, for people. What is no tensor is JSON in a file's metadata.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ..contract.saved import INPUTS, OTHER_CALLS, OUTPUTS
from ..judge.snapshot import Snapshot, flattened
from ..models.signatures import new_name
from ..models.subject import Call
from ..source.literals import UnwritableError
from ..tensor_files import can_hold, read_tensors, write_tensors


@dataclass
class Example:
    name: str
    # As the file takes it.
    call: Call
    seed: int = 0
    # The names of its tensors, by their ids.
    names: Mapping[int, str] = field(default_factory=dict)
    # By name, in order.
    expected: Snapshot | None = None
    # What the file itself gave when it was judged to agree. That difference is rounding.
    accepted: Snapshot | None = None


def values_of(output: Snapshot, like: Snapshot | None = None) -> Snapshot:
    """The tensors and numbers in an output, in order."""
    return {path: item for path, item in flattened(output, like).items() if path != "outputs"}


def write(folder: Path, examples: Sequence[Example]) -> list[Path]:
    """Raises UnwritableError if the first call holds an object."""
    first, *others = examples
    inputs, outputs, rest = _Packer(), _Packer(), _Packer()
    call = inputs.call(first)
    write_tensors(folder / INPUTS, inputs.tensors, {"call": call, "seed": first.seed})
    expected = outputs.values(first.expected)
    write_tensors(folder / OUTPUTS, outputs.tensors, {"expected": expected})
    if first.accepted is None:
        return [folder / INPUTS, folder / OUTPUTS]
    calls: list[dict[str, Any]] = [{"accepted": rest.values(first.accepted, "1.saved.")}]
    for number, each in enumerate(others, 2):
        entry = {"name": each.name, "seed": each.seed, "call": rest.call(each, f"{number}.input.")}
        entry["expected"] = rest.values(each.expected, f"{number}.eager.")
        calls.append({**entry, "accepted": rest.values(each.accepted, f"{number}.saved.")})
    write_tensors(folder / OTHER_CALLS, rest.tensors, calls)
    return [folder / name for name in (INPUTS, OUTPUTS, OTHER_CALLS)]


def read(folder: Path) -> list[Example]:
    """A first call that was never seen to agree expects nothing."""
    tensors, about = read_tensors(folder / INPUTS)
    first = example_in(tensors, about)
    if not (folder / OTHER_CALLS).exists():
        return [first]
    outputs, said = read_tensors(folder / OUTPUTS)
    rest, (own, *calls) = read_tensors(folder / OTHER_CALLS)
    first.expected, first.accepted = _unpacked(said["expected"], outputs), _unpacked(own["accepted"], rest)
    others = [example_in(rest, each) for each in calls]
    for example, each in zip(others, calls):
        example.expected, example.accepted = _unpacked(each["expected"], rest), _unpacked(each["accepted"], rest)
    return [first, *others]


def example_in(tensors: dict[str, Any], about: Mapping[str, Any]) -> Example:
    call = Call(*_unpacked(about["call"], tensors))
    names = {id(tensor): name for name, tensor in tensors.items()}
    return Example(about.get("name", "example"), call, about["seed"], names)


def write_values(path: Path, values: Snapshot) -> None:
    packer = _Packer()
    packed = packer.values(values)
    write_tensors(path, packer.tensors, packed)


def read_values(path: Path) -> Snapshot:
    tensors, packed = read_tensors(path)
    values: Snapshot = _unpacked(packed, tensors)
    return values


def can_write(call: Call) -> bool:
    try:
        _Packer().call(Example("", call))
    except UnwritableError:
        return False
    return True


class _Packer:
    def __init__(self) -> None:
        self.tensors: dict[str, Any] = {}
        self._keys: dict[int, str] = {}

    def call(self, example: Example, prefix: str = "") -> Any:
        names = {key: prefix + name for key, name in example.names.items()}
        return self._packed((example.call.args, dict(example.call.kwargs)), names)

    def values(self, values: Snapshot | None, prefix: str = "") -> Any:
        return self._packed(values, {id(item): prefix + name for name, item in (values or {}).items()})

    def _packed(self, value: Any, names: Mapping[int, str]) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, torch.dtype):
            return {"dtype": str(value).removeprefix("torch.")}
        if type(value) in (tuple, list):
            return {type(value).__name__: [self._packed(item, names) for item in value]}
        if type(value) is dict:
            return {"dict": [[self._packed(key, names), self._packed(item, names)] for key, item in value.items()]}
        is_complex = isinstance(value, torch.Tensor) and value.dtype == torch.complex128
        if not can_hold(value) and not is_complex:
            raise UnwritableError(f"a {type(value).__name__}{f' of {value.dtype}' if torch.is_tensor(value) else ''}")
        if id(value) not in self._keys:
            key = self._keys[id(value)] = names.get(id(value)) or new_name("tensor", set(self.tensors))
            self.tensors[key] = torch.view_as_real(value.resolve_conj()) if is_complex else value
        # A compiled program counts on the layout that it was compiled for.
        order = sorted(range(value.dim()), key=lambda dim: -value.stride(dim))
        layout = {} if value.is_contiguous() or not value.permute(order).is_contiguous() else {"order": order}
        return {"tensor": self._keys[id(value)], **layout, **({"complex": True} if is_complex else {})}


def _unpacked(packed: Any, tensors: dict[str, Any]) -> Any:
    if not isinstance(packed, dict):
        return packed
    if "dtype" in packed:
        return getattr(torch, packed["dtype"])
    if "dict" in packed:
        return {_unpacked(key, tensors): _unpacked(item, tensors) for key, item in packed["dict"]}
    if "tensor" not in packed:
        ((kind, items),) = packed.items()
        return (tuple if kind == "tuple" else list)(_unpacked(item, tensors) for item in items)
    tensor = tensors[packed["tensor"]]
    if packed.get("complex") and not tensor.is_complex():
        tensor = torch.view_as_complex(tensor)
    if (order := packed.get("order")) and not tensor.permute(order).is_contiguous():
        tensor = tensor.permute(order).contiguous().permute([order.index(dim) for dim in range(len(order))])
    # One that is passed twice stays one.
    tensors[packed["tensor"]] = tensor
    return tensor
