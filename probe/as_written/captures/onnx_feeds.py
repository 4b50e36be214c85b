"""Which of a model's arguments each input of its ONNX file stands for. Exporters drop, add and rename inputs."""

from __future__ import annotations

import contextlib
import copy
import itertools
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ...judge.snapshot import Container, take
from ...models.signatures import named_arguments, signature
from ...models.subject import Call
from ...models.tensors import call_tensors, leaves
from .programs import Program

# By an input's name: the path of its leaf among the named arguments, such as "x" or "state[0]".
Places = dict[str, str]

_DTYPES = {"float": "float32", "double": "float64"}
_MOST_COMBINATIONS = 10_000


def with_keywords_apart(model: Any, example: Call) -> Call:
    """The older exporter takes a dict at the end of the arguments for keywords."""
    found = signature(model)
    last = example.args[-1]
    takes_any = found is not None and any(item.kind is item.VAR_KEYWORD for item in found.parameters.values())
    are_keywords = found is not None and (takes_any or all(name in found.parameters for name in last))
    return Call(example.args[:-1], last) if are_keywords else example


def with_tensors_apart(value: Any) -> Any:
    """One tensor may stand for several inputs, such as both of an LSTM's states, and each is fed by itself."""
    return tree_map(lambda leaf: leaf.clone() if isinstance(leaf, torch.Tensor) else leaf, value)


def _arguments(program: Program) -> dict[str, Any]:
    """By name, in the order in which the exporter flattens them."""
    model, example = program.stand_in.model, program.example or Call((), {})
    given, found = named_arguments(model, example), signature(model)
    if found is None or not program.recipe["legacy"]:
        return given
    defaults = {name: item.default for name, item in found.parameters.items() if item.default is not item.empty}
    order = [
        name for name in [*list(given)[: len(example.args)], *found.parameters, *given] if name in {**defaults, **given}
    ]
    return {name: {**defaults, **given}[name] for name in order}


def _leaves(arguments: Mapping[str, Any]) -> dict[str, Any]:
    found = (pair for name, value in arguments.items() for pair in leaves(value, name))
    return {path: leaf for path, leaf in found if isinstance(leaf, (torch.Tensor, bool, int, float))}


def _dtype(declared: str) -> str:
    name = declared.removeprefix("tensor(").removesuffix(")")
    return _DTYPES.get(name, name)


def _fits(given: Any, leaf: Any) -> bool:
    if not isinstance(leaf, torch.Tensor):
        return len(given.shape) <= 1 and _dtype(given.type).startswith(type(leaf).__name__)
    sizes = len(given.shape) == leaf.dim() and all(
        not isinstance(a, int) or a == b for a, b in zip(given.shape, leaf.shape)
    )
    return sizes and _dtype(given.type) == str(leaf.dtype).removeprefix("torch.")


def _named_by_the_script(found: Mapping[str, Any], program: Program) -> Places:
    paths = [path for path, leaf in found.items() if program.recipe["legacy"] or isinstance(leaf, torch.Tensor)]
    return dict(zip(program.recipe["given_names"], paths))


def places_fed(feed: Mapping[str, Any], places: Places, program: Program) -> Places | None:
    """None if the feed is the script's own mistake.

    It is none to feed an input that it named and the exporter dropped, or to leave out a number that it never named.
    """
    found = _leaves(_arguments(program))
    named = _named_by_the_script(found, program)
    known = {**{name: path for name, path in named.items() if path not in places.values()}, **places}
    needed = {name for name, path in places.items() if name in named or isinstance(found[path], torch.Tensor)}
    return {name: known[name] for name in feed} if needed <= feed.keys() <= known.keys() else None


def arrays_of(feed: Mapping[str, Any], inputs: Sequence[Any]) -> dict[str, Any]:
    """A session also takes lists, and values of its own kind."""
    declared, arrays = {given.name: _dtype(given.type) for given in inputs}, dict(feed)
    for name, value in feed.items():
        with contextlib.suppress(Exception):
            if type(value).__name__ == "OrtValue":
                arrays[name] = value.numpy()
            elif isinstance(value, list):
                arrays[name] = sys.modules["numpy"].array(value, declared[name])
    return arrays


def places_of(inputs: Sequence[Any], program: Program) -> Places | None:
    """None unless one answer stands out. Inputs keep their order, whichever are dropped."""
    found = _leaves(_arguments(program))
    paths, names = list(found), [given.name for given in inputs]
    choices = itertools.islice(itertools.combinations(paths, len(inputs)), _MOST_COMBINATIONS)
    fitting = [each for each in choices if all(_fits(given, found[path]) for given, path in zip(inputs, each))]
    tensors = [path for path in paths if isinstance(found[path], torch.Tensor)]
    chosen = _named_by_the_script(found, program)

    def is_named_for(name: str, path: str) -> bool:
        if name in chosen:
            return chosen[name] == path
        if place := re.fullmatch(r"(?:onnx::\w+_)?(\d+)", name):
            return int(place[1]) == paths.index(path)
        return re.sub(r"\W+", "_", path).strip("_").lower() in (name.lower(), re.sub(r"\.\d+$", "", name).lower())

    scores = {each: sum(map(is_named_for, names, each)) for each in fitting}
    best = [each for each, score in scores.items() if score == max(scores.values())]
    if not fitting and sorted(names) == sorted(tensors):
        return {name: name for name in names}
    return dict(zip(names, best[0])) if len(best) == 1 else None


def positions_of(places: Places, program: Program) -> dict[str, int]:
    """Among the example's tensors."""
    found = _leaves(_arguments(program))
    tensors = [id(item) for item in call_tensors(program.example or Call((), {})).values()]
    return {name: tensors.index(id(found[path])) for name, path in places.items() if id(found[path]) in tensors}


def feed_of(inputs: Sequence[Any], places: Places, program: Program) -> dict[str, Any]:
    found = _leaves(_arguments(program))
    return {given.name: as_array(found[places[given.name]], given.type) for given in inputs}


def has_declared_types(inputs: Sequence[Any], feed: Mapping[str, Any]) -> bool:
    return all(str(getattr(feed[it.name], "dtype", "")) == _dtype(it.type) for it in inputs if it.name in feed)


def call_of(feed: Mapping[str, Any], places: Places, program: Program) -> Call:
    """The example, with what was fed in the place of its own values."""
    arguments, example = _arguments(program), program.example or Call((), {})
    found = _leaves(arguments)
    memo = {id(leaf): leaf.clone() for leaf in found.values() if isinstance(leaf, torch.Tensor)}
    numbers = {}
    for name, path in places.items():
        value = torch.from_numpy(sys.modules["numpy"].array(feed[name]))
        if isinstance(found[path], torch.Tensor):
            memo[id(found[path])] = value.to(found[path].device)
        else:
            numbers[path] = value.item()
    new = {**copy.deepcopy(arguments, memo), **{path: number for path, number in numbers.items() if path in arguments}}
    names = list(named_arguments(program.stand_in.model, example))
    keywords = [*names[len(example.args) :], *(name for name in numbers if name in arguments and name not in names)]
    return Call(tuple(new[name] for name in names[: len(example.args)]), {name: new[name] for name in keywords})


def outputs_of(result: Any, declared: Sequence[str] = ()) -> list[Any]:
    """Flat, but for a list of tensors where the file declares a sequence."""
    values, inside = take(result, "output"), set[str]()
    found: list[Any] = []
    for path, item in values.items():
        parts = [path + key for key in item.keys] if isinstance(item, Container) else None
        is_wanted = len(found) < len(declared) and declared[len(found)].startswith("seq(")
        if is_wanted and parts is not None and all(isinstance(values[part], torch.Tensor) for part in parts):
            found.append([values[part] for part in parts])
            inside.update(parts)
        elif isinstance(item, (torch.Tensor, bool, int, float)) and path not in inside:
            found.append(item)
    return found


def as_array(item: Any, declared: str) -> Any:
    """A Python number has no dtype of its own, so it gets the file's."""
    if isinstance(item, list):
        return [as_array(part, "") for part in item]
    if not isinstance(item, torch.Tensor):
        return sys.modules["numpy"].array(item, _dtype(declared) or None)
    tensor = item.detach().cpu()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).contiguous().numpy().copy()
