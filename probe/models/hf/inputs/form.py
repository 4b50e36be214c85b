"""What an input maker knows of the model and of the batch that it is asked for."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..config_parts import Part, first_in, parts_of
from ..special_cases import special_case

# Short enough that no row of a windowed mask is left with padding alone.
PADDING = 3
_ENTRY_LAYERS = (torch.nn.Linear, torch.nn.Conv1d, torch.nn.ConvTranspose1d)
_MOST_GUESSES = 4
_MOST_VALUES = 30_000_000

Inputs = dict[str, Any]


class Size(NamedTuple):
    batch: int
    # In tokens. Audio is scaled from it.
    length: int


class Form:
    def __init__(self, model: Any, size: Size, counts: dict[str, int] | None = None) -> None:
        self.model = model
        # How many tokens stand for an "image", a "video" or an "audio" clip.
        self.counts = {} if counts is None else counts
        self.batch, self.length = special_case(model.config.model_type).batch or size.batch, size.length
        self.parts = parts_of(model.config)
        parameters = inspect.signature(model.forward).parameters.values()
        named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        self.names = [one.name for one in named]
        self.required = [one.name for one in named if one.default is one.empty]
        self._generator = torch.Generator().manual_seed(self.batch * 1000 + self.length)

    def takes(self, *names: str) -> str | None:
        """The first of these arguments that forward has."""
        return next((name for name in names if name in self.names), None)

    def lacks(self, tower: str) -> bool:
        """Whether the config leaves out a tower that the class could have."""
        return self.parts[0].fields.get(tower, True) is None

    def entry_widths(self) -> list[int]:
        """The input sizes of the first dense or 1-D layer in each of the model's main parts."""
        widths = []
        for name, part in self.model.named_modules():
            layers = (module for module in part.modules() if isinstance(module, _ENTRY_LAYERS))
            if name.count(".") < 2 and (layer := next(layers, None)) is not None:
                widths.append(getattr(layer, "in_features", None) or layer.in_channels)
        return list(dict.fromkeys(widths))[:_MOST_GUESSES]

    def accepted(self, **inputs: Any) -> Inputs:
        return {name: value for name, value in inputs.items() if name in self.names}

    def value(self, *keys: str, within: tuple[str, ...] = (), default: Any = None) -> Any:
        """A config field, sought first in the parts whose path holds one of the words `within`."""
        found = first_in(self.parts_within(*within), *keys)
        found = first_in(self.parts, *keys) if found is None else found
        return default if found is None else found

    def parts_within(self, *words: str) -> list[Part]:
        return [part for word in words for part in self.parts if word in part.path]

    def normal(self, *shape: int) -> Any:
        if math.prod(shape) > _MOST_VALUES:
            raise ValueError(f"An input of shape {list(shape)} would take too much memory to run.")
        return torch.randn(shape, generator=self._generator)

    def uniform(self, *shape: int) -> Any:
        return torch.rand(shape, generator=self._generator)

    def integers(self, low: int, high: int, *shape: int) -> Any:
        return torch.randint(low, high, shape, generator=self._generator)

    def each_row(self, row: Any) -> Any:
        return torch.tensor([row] * self.batch)

    def mask(self, length: int, padding: int = PADDING) -> Any:
        """Ones, with padding at the end of the last row."""
        mask = torch.ones(self.batch, length, dtype=torch.long)
        mask[-1, max(1, length - padding) :] = 0
        return mask


# One way to lay out one kind of input. Where models differ, several are tried.
Layout = Callable[[Form], Inputs]
