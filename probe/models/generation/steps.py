"""One step of generation as a module from tensors to tensors. A repro carries these definitions unchanged."""

from __future__ import annotations

import dataclasses
from typing import Any

import torch


class Step(torch.nn.Module):
    """Takes the tensors of a call, the cache's among them, and gives those of the output, the new cache's too."""

    def __init__(self, model: Any, given: Any, returned: Any, count: int) -> None:
        super().__init__()
        self.model, self.training = model, False
        self.given, self.returned, self.count = given, returned, count

    def forward(self, *tensors: Any) -> Any:
        # Copies, as a static cache is written in place.
        args, kwargs = built(self.given, [tensors[index].clone() for index in range(self.count)])
        return tuple(gathered(self.returned, self.model.forward(*args, **kwargs), {}).values())


def step_of(module: Any, generate_with: Any) -> Any:
    """The step, and its arguments for each token but the first. `generate_with` runs a generation with a forward."""
    own, layouts, examples = module.forward, [], []

    def noting(*args: Any, **kwargs: Any) -> Any:
        tensors: list[Any] = []
        given = layout_of((args, kwargs), tensors)
        examples.append(tuple(tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors))
        output = own(*args, **kwargs)
        layouts.append((given, layout_of(output, []), len(tensors)))
        return output

    with torch.no_grad():
        generate_with(noting)
    # Not the first step, where a growing size may be 1, which torch would fix.
    return Step(module, *layouts[1]), examples


def through(step: Any, program: Any) -> Any:
    """A forward that runs the captured step. The cache that it returns is the one that it is given next."""

    def forward(*args: Any, **kwargs: Any) -> Any:
        tensors = [tensor.contiguous() for tensor in gathered(step.given, (args, kwargs), {}).values()]
        return built(step.returned, [result.to(tensors[0].device) for result in program(*tensors)])

    return forward


def layout_of(value: Any, tensors: list[Any]) -> Any:
    """(kind, type or value, parts): how to build it again from its tensors, which are added to the list."""
    if isinstance(value, torch.Tensor):
        tensors += [] if any(value is known for known in tensors) else [value]
        return "tensor", [value is known for known in tensors].index(True), []
    items: Any
    if isinstance(value, (tuple, list)):
        kind, items = "record" if hasattr(value, "_fields") else "sequence", enumerate(value)
    elif isinstance(value, dict):
        kind, items = "output" if dataclasses.is_dataclass(value) else "mapping", value.items()
    elif hasattr(value, "__dict__") and (not callable(value) or type(value).__name__.endswith("Cache")):
        kind, items = "object", vars(value).items()
    else:
        return "value", value, []
    parts = [(key, layout_of(item, tensors)) for key, item in items]
    if type(value) in (list, dict) or any(part[0] != "value" for _, part in parts):
        return kind, type(value), parts
    return "value", value, []


def built(layout: Any, tensors: Any) -> Any:
    kind, what, parts = layout
    if kind in ("tensor", "value"):
        return tensors[what] if kind == "tensor" else what
    items = {key: built(part, tensors) for key, part in parts}
    if kind == "object":
        new = object.__new__(what)
        for name, item in items.items():
            object.__setattr__(new, name, item)
        return new
    if kind in ("sequence", "record"):
        return what(*items.values()) if kind == "record" else what(list(items.values()))
    return what(**items) if kind == "output" else what(items)


def gathered(layout: Any, value: Any, tensors: dict[int, Any]) -> dict[int, Any]:
    kind, what, parts = layout
    if kind == "tensor":
        tensors[what] = value
    for key, part in parts:
        if part[0] != "value":
            gathered(part, getattr(value, key) if kind == "object" else value[key], tensors)
    return tensors
