"""What a run of the script did, as a file for each event, so that memory does not grow with their number."""

from __future__ import annotations

import enum
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import load, save

from ..contract import Failure, Graph, GraphBreak, Location, Outcome, Stage
from ..judge.observe import Observation
from ..judge.snapshot import Snapshot


class Kind(enum.Enum):
    CAPTURE = "capture"
    # Such as saving, loading, decomposing or opening a session.
    STEP = "step"
    USE = "call"
    BACKWARD = "backward pass"
    END = "end"


@dataclass
class Capture:
    """One call of a capture function. What is saved, loaded or copied from its program belongs to it."""

    number: int
    function: str
    location: Location | None
    options: str = ""
    # Captures on each call, and promises all that Python would do.
    just_in_time: bool = False
    redraws: frozenset[str] = frozenset()
    through_inductor: bool = False
    # The name of the backend that torch.compile was given.
    compiler: str = ""
    # A library made it as it was imported.
    incidental: bool = False
    # Why a difference would be no fault: the script gave it a compiler or a pass that changes the graph.
    customised: str = ""
    # Its compiler is an object of the script's, which may count or keep what it is given.
    looks_inside: bool = False
    # The script asks whether it is being compiled, and so may skip a side effect on purpose.
    may_be_asked_about: bool = False
    uses: int = 0
    # It ran inside another program, or another capture was made from it.
    passed_on: bool = False
    graph_runs: int = 0
    breaks: list[GraphBreak] = field(default_factory=list)


@dataclass
class Event:
    kind: Kind
    # The number of its capture, if it is known.
    capture: int | None = None
    location: Location | None = None
    # The function, for a step. For a use: its number among its capture's, from 1.
    name: str = ""
    count: int = 0
    # We made this call, on the example, as the script made none.
    on_example: bool = False
    failure: Failure | None = None
    # In a rehearsal: what the model raises on the example of this capture.
    example_raises: Failure | None = None
    # The failure is no fault of the backend's, and gives this outcome.
    excuse: Outcome | None = None
    # Why it cannot be compared.
    unjudged: str = ""
    inputs: list[str] = field(default_factory=list)
    # By path: a `Mark` for each tensor that it can reach, and each plain value as it is.
    before: dict[str, Any] = field(default_factory=dict)
    # Its output, and how that lies in memory.
    seen: Observation = field(default_factory=Observation)
    # The new values of the variables that it changed.
    changed: dict[str, Snapshot] = field(default_factory=dict)
    # In a guided twin: the earlier values of those that one run changed and the other did not.
    was: dict[str, Snapshot] = field(default_factory=dict)
    # A variable that eager changed, and that a program of this kind never does.
    dropped: str = ""
    generators: dict[str, Any] = field(default_factory=dict)
    on_gpu: bool = False
    # In a guided twin: it could not take over all of the real run's values.
    astray: bool = False
    graphs: list[Graph] = field(default_factory=list)
    # What a repro needs to make this use eagerly.
    recipe: dict[str, Any] = field(default_factory=dict)

    def is_like(self, other: Event | None) -> bool:
        return other is not None and (self.kind, self.capture, self.name) == (other.kind, other.capture, other.name)


@dataclass
class Ending:
    captures: list[Capture] = field(default_factory=list)
    # False until the script has ended, or was ended by us.
    reached: bool = False
    cut_short: bool = False
    failure: Failure | None = None
    excuse: Outcome | None = None
    # The event whose error the script ended with.
    raised_by: int | None = None
    # It was raised by the code of a capture function or a program, though in no event.
    in_machinery: bool = False
    uncalled: tuple[int, ...] = ()
    # By event and path: the outputs that lie in an argument, where the script ran to its end and never wrote.
    never_written: list[tuple[int, str]] = field(default_factory=list)
    # Of the environment: those that the script set.
    variables: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class Died(BaseException):
    """A run's process ended before its script did."""

    def __init__(self, status: int, stage: Stage) -> None:
        self.status, self.stage = status, stage


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.death: Died | None = None

    def __len__(self) -> int:
        return sum(1 for _ in self.folder.glob("*.event"))

    def write(self, index: int, event: Event) -> None:
        self.keep(f"{index}.event", event)

    def read(self, index: int) -> Event | None:
        event: Event | None = self.kept(f"{index}.event")
        return event

    def keep(self, name: str, value: Any) -> None:
        partial = self.folder / "partial"
        with partial.open("wb") as file:
            save(value, file, pickle_protocol=pickle.DEFAULT_PROTOCOL)
        partial.replace(self.folder / name)

    def kept(self, name: str) -> Any:
        path = self.folder / name
        return load(str(path), weights_only=False) if path.exists() else None

    @property
    def ending(self) -> Ending:
        path = self.folder / "ending"
        return pickle.loads(path.read_bytes()) if path.exists() else Ending()

    @ending.setter
    def ending(self, ending: Ending) -> None:
        (self.folder / "ending").write_bytes(pickle.dumps(ending))

    def note_unwatched(self, where: str) -> None:
        """Any process or thread may call this."""
        (self.folder / "unwatched").write_text(where)

    @property
    def unwatched(self) -> str:
        path = self.folder / "unwatched"
        return path.read_text() if path.exists() else ""
