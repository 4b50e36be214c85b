"""The inputs of the `edge` scenario. Each is the example, changed by statements that a cell runs and a repro shows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .made_up_inputs import is_layout, is_regions, tensor_names
from .subject import Call
from .tensors import call_tensors, clone_call, is_dense, with_tensors

SIGNED_ZEROS, VERY_SMALL, VERY_LARGE = "signed zeros", "very small values", "very large values"
PLACES = "i = torch.arange(x.numel(), device=x.device).view(x.shape)"
# Up to this many tensors get a NaN or an infinity by themselves, as one's would hide that another's is dropped.
_MOST_ALONE = 3
# The first that int32 does not hold, the first that float32 does not, and the last that a narrow type does.
_BEYOND = {torch.int64: "x + 2**31 + 1", torch.int32: "x + 2**24 + 1"}
_BEYOND.update(dict.fromkeys((torch.int16, torch.int8, torch.uint8), "torch.iinfo(x.dtype).max - i % 2"))
_PACKED = "clone(memory_format=torch.contiguous_format)"


@dataclass(frozen=True)
class Edge:
    kind: str
    # By a tensor's path, a statement that changes it. It sees the tensor as `x`, and `i` as PLACES makes it.
    changes: tuple[tuple[str, str], ...] = ()
    # The paths that are all given the first one's tensor.
    joined: tuple[str, ...] = ()
    # Of such edges of one kind, only the first that eager accepts is used, as torch.compile compiles again for each.
    is_one_of_several: bool = False
    # What tells it from others of its kind.
    where: str = ""

    def applied_to(self, example: Call) -> Call:
        call = clone_call(example)
        tensors = call_tensors(call)
        for path, statement in self.changes:
            exec(f"{PLACES}\n{statement}", {"torch": torch, "x": tensors[path]})
        return with_tensors(call, {id(tensors[path]): tensors[self.joined[0]] for path in self.joined})


def edges_of(model: Any, example: Call) -> list[Edge]:
    """Those that would spoil a model's state come last."""
    names = tensor_names(model, example)
    first = {id(tensor): path for path, tensor in reversed(call_tensors(example).items())}
    tensors = {path: item for path, item in call_tensors(example).items() if first[id(item)] == path}
    tensors = {path: item for path, item in tensors.items() if is_dense(item) and item.numel() and not item.is_meta}
    named = {path: names.get(id(item), path) for path, item in tensors.items()}
    # An expanded tensor cannot be written to.
    free = {path: item for path, item in tensors.items() if all(item.stride()) and "mask" not in named[path].lower()}
    regions = [path for path, item in tensors.items() if is_regions(named[path], item)]
    free = {path: item for path, item in free.items() if path not in regions}
    floats = {path: item for path, item in free.items() if item.is_floating_point() and item.element_size() > 1}
    data = {path: item for path, item in tensors.items() if not is_layout(named[path])}
    integers = {path: item for path, item in free.items() if path in data and item.dtype in _BEYOND}
    found = [
        *_ties(floats, integers),
        *_one_for_two(data, named),
        *_layouts(tensors),
        *(() if regions else _sizes(tensors)),
        *_extremes(floats, integers),
        *_not_finite(floats, named),
    ]
    return [edge for edge in dict.fromkeys(found) if edge.changes or edge.joined]


def _filled(kind: str, values: Mapping[str, str], where: str = "") -> Edge:
    return Edge(kind, tuple((path, f"x.data.copy_({text})") for path, text in values.items()), where=where)


def _ties(floats: Mapping[str, Any], integers: Mapping[str, Any]) -> Iterator[Edge]:
    # Each tensor has a pattern of its own, so that every pair of signs meets.
    signs = {path: f"torch.where(i // {2 ** (number % 3)} % 2 == 0, -0.0, 0.0)" for number, path in enumerate(floats)}
    yield _filled(SIGNED_ZEROS, signs)
    several = [path for path, item in floats.items() if item.numel() > 1]
    yield _filled("ties", dict.fromkeys(several, "x.flatten()[i % 3 // 2]"))
    halves = {path: f"(i * {3 + number} + 8) % 11 / 2 - 2.5" for number, path in enumerate(floats)}
    yield _filled("whole numbers and halves", halves)
    several = [path for path, item in integers.items() if item.numel() > 1]
    yield _filled("repeated indices", dict.fromkeys(several, "x.flatten()[i // 2 * 2]"))


def _extremes(floats: Mapping[str, Any], integers: Mapping[str, Any]) -> Iterator[Edge]:
    peaks = {path: float(item.detach().abs().nan_to_num(0.0, 0.0, 0.0).max()) for path, item in floats.items()}
    # exp() overflows at the first size. The others are far from where a sum would, and their squares are out of range.
    for kind, usual, in_fp16 in [("large values", 1e3, 1e2), (VERY_SMALL, 1e-30, 1e-4), (VERY_LARGE, 1e30, 1e4)]:
        sizes = {path: in_fp16 if floats[path].dtype == torch.float16 else usual for path in floats if peaks[path]}
        scaled = {path: f"x.where(i % 2 == 0, -x) / {peaks[path]:.3g} * {size:g}" for path, size in sizes.items()}
        yield _filled(kind, scaled)
    yield _filled("very large integers", {path: _BEYOND[item.dtype] for path, item in integers.items()})
    # The first alone, as signs that all flip cancel in a quotient.
    signed = [path for path, item in integers.items() if item.dtype.is_signed]
    yield _filled("negative integers", dict.fromkeys(signed[:1], "-x - 1"))


def _not_finite(floats: Mapping[str, Any], named: Mapping[str, str]) -> Iterator[Edge]:
    paths = list(floats)
    groups = [[path] for path in paths[: _MOST_ALONE - 1]] + [paths[_MOST_ALONE - 1 :]]
    for kind, value, place in [("infinity", "inf", 0.5), ("minus infinity", "-inf", 1), ("NaN", "nan", 0)]:
        for group in groups:
            # Not the first element, with which a running maximum starts.
            places = {path: min(max(1, int(place * floats[path].numel())), floats[path].numel() - 1) for path in group}
            values = {path: f'x.masked_fill(i == {index}, float("{value}"))' for path, index in places.items()}
            yield _filled(kind, values, f" in {_listed([named[path] for path in group])}")


def _one_for_two(tensors: Mapping[str, Any], named: Mapping[str, str]) -> Iterator[Edge]:
    alike: dict[object, list[str]] = {}
    for path, item in tensors.items():
        alike.setdefault((item.shape, item.dtype, item.device), []).append(path)
    for paths in [paths for paths in alike.values() if len(paths) > 1][:_MOST_ALONE]:
        where = f" ({_listed([named[path] for path in paths])})"
        yield Edge("one tensor for two arguments", joined=tuple(paths), is_one_of_several=True, where=where)


def _layouts(tensors: Mapping[str, Any]) -> Iterator[Edge]:
    turned = {}
    for path, item in tensors.items():
        dim = 1 if item.dim() in (4, 5) else -2
        if item.dim() > 1 and not item.movedim(dim, -1).is_contiguous():
            turned[path] = f"x.data = x.data.movedim({dim}, -1).contiguous().movedim(-1, {dim})"
    has_channels = any(tensors[path].dim() in (4, 5) for path in turned)
    yield Edge("a channels-last layout" if has_channels else "a transposed layout", tuple(turned.items()))
    sliced = "x.data = torch.stack([torch.zeros_like(x.data), x.data], -1)[..., 1]"
    gapped = tuple((path, sliced) for path, item in tensors.items() if item.numel() > 1)
    yield Edge("a non-contiguous slice", gapped)


def _sizes(tensors: Mapping[str, Any]) -> Iterator[Edge]:
    """Which sizes have to change together is not known, so eager is offered a few choices."""
    shapes = {path: item.shape for path, item in tensors.items() if item.dim()}
    lead = next(iter(shapes), "")
    for size in (1, 0):
        for which, dims in [("first", [0]), ("later", range(1, len(shapes.get(lead, ()))))]:
            for dim in [dim for dim in dims if lead and shapes[lead][dim] != size]:
                old = shapes[lead][dim]
                equal = [(path, d) for path, shape in shapes.items() for d, each in enumerate(shape) if each == old]
                for places in ([place for place in equal if place[1] == dim], equal, [(lead, dim)]):
                    changes = tuple((path, f"x.data = x.data.narrow({d}, 0, {size}).{_PACKED}") for path, d in places)
                    yield Edge(f"a {which} size of {size}", changes, is_one_of_several=True)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3] + ["..."] * (len(names) > 3))
