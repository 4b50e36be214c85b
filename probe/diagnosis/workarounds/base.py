"""What a workaround is, and what it may look at to write its lines."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...contract import Change, Scenario
from ...contract.backends import Traits, resolve
from ...contract.looks import Clues
from ...models.subject import Call
from ...source import places


@dataclass(frozen=True)
class Situation:
    # The script's globals, with `model` among them.
    names: Mapping[str, Any]
    example: Call
    backend: str
    scenario: Scenario
    # Set once a diagnosis of a silent fault has found where it lies.
    clues: Clues | None = None

    @property
    def traits(self) -> Traits:
        return resolve(self.backend).traits

    @property
    def model(self) -> Any:
        return self.names["model"]

    def modules(self) -> list[tuple[str, Any]]:
        return [(expression, module) for _, expression, module in places.submodules(self.names)]

    def outermost(self, method: str) -> list[tuple[str, Any]]:
        """The modules that have this method, without those inside them."""
        found = [(expression, module) for expression, module in self.modules() if hasattr(module, method)]
        inner = {id(child) for _, module in found for child in module.modules() if child is not module}
        return [(expression, module) for expression, module in found if id(module) not in inner]

    def configs(self) -> dict[str, Any]:
        found: dict[int, tuple[str, Any]] = {}
        for expression, module in self.modules():
            if hasattr(getattr(module, "config", None), "to_dict"):
                found.setdefault(id(module.config), (f"{expression}.config", module.config))
        return dict(found.values())


@dataclass(frozen=True)
class Lines:
    # Run once, before the capture. They see `torch`, the script's globals, and the example's `args` and `kwargs`.
    setup: list[str] = field(default_factory=list)
    # Run before the capture and before each call. They see `args` and `kwargs`.
    each_call: list[str] = field(default_factory=list)
    # The backend that captures in place of the cell's, and the line that shows it.
    backend: tuple[str, str] | None = None


@dataclass(frozen=True)
class Harm:
    """A call that a workaround is known to change."""

    name: str
    # The model, or a part of it.
    function: Any
    call: Call


@dataclass(frozen=True)
class Workaround:
    name: str
    # Gives None where it does not apply.
    write: Callable[[Situation], Lines | None]
    caveat: str
    # It is tried first on a failure whose text has one of these.
    signs: tuple[str, ...] = ()
    # Whether it is also worth trying with no sign.
    blind: bool = False
    # Two of one group are never stacked.
    group: str = ""
    # The output that it leaves out, and how to give eager's result the form that it gives the model's.
    drops: str = ""
    view: Callable[[Any], Any] | None = None
    # Undoes what its lines do outside the model, so that eager stays as it was.
    restoring: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
    # It is offered only if eager's answers to these stay as they were.
    harms: Callable[[Situation], Iterable[Harm]] | None = None

    def change(self, lines: Lines) -> Change:
        shown = [*lines.setup, *lines.each_call, *(lines.backend[1:] if lines.backend else ())]
        return Change(self.name, "\n".join(shown), self.caveat, self.drops, list(self.signs), self.blind, self.group)
