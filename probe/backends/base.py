"""What a cell gives to a backend, and what it gets back."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ..contract import Caveat, Device, Graph, GraphBreak
from ..contract.backends import Format, Traits
from ..models.generation.ways import Way
from ..models.sizes import Symbolic
from ..models.subject import Call

_LEVELS = {
    "disabled": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


@dataclass(frozen=True)
class Rewrites:
    """What a session of onnxruntime is told beside the file. A file that agrees with these may not without them."""

    # A member of GraphOptimizationLevel.
    optimization: str | None = None
    disabled_optimizers: Sequence[str] = ()

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Rewrites:
        return cls(_LEVELS.get(options.get("optimization_level", "")), tuple(options.get("disabled_optimizers", ())))

    @property
    def keywords(self) -> dict[str, list[str]]:
        """For InferenceSession."""
        return {"disabled_optimizers": list(self.disabled_optimizers)} if self.disabled_optimizers else {}

    @property
    def in_words(self) -> str:
        """Empty for the default ones."""
        level = [f"at {self.optimization}"] * bool(self.optimization)
        return " and ".join(level + [f"without {', '.join(self.disabled_optimizers)}"] * bool(self.disabled_optimizers))


@dataclass(frozen=True)
class SavedAs:
    """How a backend's file is used. The functions take the lines' variables first, among which is `file`."""

    format: Format
    # The file's own arguments for a call of the model.
    feed: Callable[[Any, Call], Call] = lambda it, call: call
    output_names: Callable[[Any], list[str]] = lambda it: []
    rewrites: Rewrites = Rewrites()


@dataclass
class Task:
    """What to capture. A backend adds a line to `adaptations` whenever it has to change the call."""

    model: Any
    example: Call
    device: Device
    symbolic: Symbolic | None = None
    adaptations: list[str] = field(default_factory=list)
    # Graphs go here as soon as they exist, so that a later failure does not lose them.
    graphs: list[Callable[[], Graph]] = field(default_factory=list)
    # How many different calls the program will get.
    calls: int = 1
    # What runs inside this is timed as our work, and not the backend's.
    our_time: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
    # Those calls, and the dtypes of eager's outputs on them, so that the lines provide for no more than they must.
    to_come: Sequence[Call] = ()
    output_dtypes: Collection[Any] = ()
    # Where the stock call would do otherwise than ours, on this model and these calls.
    caveats: list[Caveat] = field(default_factory=list)
    # With this, the calls are prompts to generate from.
    generation: Way | None = None
    # With this, the program is the one that is loaded from its file. It is told of the file just before.
    on_saved: Callable[[SavedAs, Any], None] | None = None
    # Is then told of each call that is judged, before it is made.
    on_call: Callable[[Call], None] = lambda call: None

    def note(self, kind: str, text: str) -> None:
        """The first caveat of a kind stands for the rest."""
        if all(caveat.kind != kind for caveat in self.caveats):
            self.caveats.append(Caveat(kind, text))

    def read_now(self, read: Callable[[], Graph]) -> None:
        """For a graph that is about to change. An error is kept for later: it must not look like the backend's."""
        try:
            with self.our_time():
                graph = read()
        except Exception as error:
            self.graphs.append(functools.partial(_raise, error))
        else:
            self.graphs.append(lambda: graph)

    def read_later(self, read: Callable[..., Graph], *arguments: Any) -> None:
        self.graphs.append(functools.partial(read, *arguments))


def _raise(error: Exception) -> NoReturn:
    raise error


@dataclass
class Capture:
    """Statements that see `torch`, the example's `args` and `kwargs`, and the script's `dynamic_shapes`."""

    lines: list[str]
    # They follow `lines`, and leave a `program` that takes the model's own arguments.
    to_run: list[str] = field(default_factory=list)
    # They stand between the two, and pass the program through a file.
    to_reload: list[str] = field(default_factory=list)


@dataclass
class Token:
    """One call that `generate` made of a program."""

    number: int
    compiles: int = 0
    # Whether any captured code did.
    ran: bool = False


@dataclass(eq=False)
class Program:
    # Takes the model's own arguments.
    run: Callable[..., Any] = field(init=False, repr=False)
    # The same without our guards, to be timed.
    bare: Callable[..., Any] = field(init=False, repr=False)
    # Its parameters and buffers by name, or None if they cannot be seen.
    state: Callable[[], dict[str, Any]] | None = None
    # Saves it, loads it, and returns what was loaded.
    reload: Callable[[], Callable[..., Any]] | None = None
    before_call: Callable[[Call], None] = lambda call: None
    # Lets go of the model, after the last call.
    release: Callable[[], None] = lambda: None
    # Kept up to date by a just-in-time backend.
    compiles: int = 0
    runs: int = 0
    breaks: list[GraphBreak] = field(default_factory=list)
    # Of the latest generation.
    tokens: list[Token] = field(default_factory=list)


@dataclass(frozen=True)
class Strategy:
    """A row of the table, as a cell uses it."""

    capture: Callable[[Task], Program]
    # Raises NotAvailableError where the backend is missing.
    require: Callable[[Device], None]
    traits: Traits
    # Changes every copy of the model, eager's too, and says how.
    adapt: Callable[[Any, Call], list[str]]


class CannotRunError(Exception):
    """The capture worked, but the runtime here cannot load its result."""


class RefusedCallError(Exception):
    """The call has other plain values or other arguments than those that were fixed in the program."""


class UnwrittenError(Exception):
    """A backend's lines could not be written, which is our fault and not its own."""
