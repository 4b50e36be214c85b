"""What the probe answers to a look inside a backend."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from . import Location, Mismatch
from .looks import Layer


@dataclass
class Operator:
    # Such as "aten.add".
    name: str
    location: Location | None = None
    # Such as "float32[2, 3]" or "5".
    arguments: list[str] = field(default_factory=list)
    output: str = ""
    # Its name in the captured graph, and the module that it is in, where they are known.
    node: str = ""
    module: str = ""


class Showing(str, Enum):
    """How an operator comes to differ."""

    # Put through the backend by itself, on eager's inputs.
    ALONE = "alone"
    # Only with the rest of the stretch.
    TOGETHER = "together"
    # The same, and nothing differs once every operator's output is looked at.
    VANISHES = "vanishes"
    # The captured graph is another program than eager runs: in an operator, in a value that it reads, or by a lack.
    OTHER_STEP = "other_step"
    OTHER_VALUE = "other_value"
    LEFT_OUT = "left_out"


@dataclass
class Divergence:
    showing: Showing
    operator: Operator
    mismatch: Mismatch | None = None
    # What eager runs at that point, where the captured graph is another program.
    in_eager: Operator | None = None
    # The first of those that show it together, and how many they are.
    stretch: list[Operator] = field(default_factory=list)
    length: int = 0
    # False if the time ran out while a smaller stretch was looked for.
    is_smallest: bool = True
    # The ONNX operators that it was translated to.
    becomes: list[str] = field(default_factory=list)


@dataclass
class Split:
    """A graph break, with what it does to the calls."""

    reason: str
    location: Location | None = None
    explanation: str = ""
    # How often a graph ended here, or ran apart from the function that dynamo gave up here.
    cuts: int = 0
    gives_up: str = ""


@dataclass
class Insight:
    # Of the program that decided the verdict, and the place of the call that did.
    ladder: list[Layer] = field(default_factory=list)
    call: int | None = None
    # The switches of the passes, lowerings, rewrites and settings that had a part in the program.
    suspects: list[str] = field(default_factory=list)
    # Why the step did not do as it was asked, and so says nothing.
    problem: str = ""
    # The layer that was asked for had done its work when the error came, from one that cannot be left out.
    raised_later: bool = False
    divergence: Divergence | None = None
    splits: list[Split] = field(default_factory=list)
    graph_runs: int = 0
