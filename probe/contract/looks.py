"""What a step of a diagnosis may ask of a backend's insides."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any


class Layer(str, Enum):
    """A part of a backend. A ladder lists those that a program passed through, in order."""

    DYNAMO = "dynamo"
    AOT_AUTOGRAD = "aot_autograd"
    DECOMPOSITIONS = "decompositions"
    INDUCTOR = "inductor"
    # One that `torch.compile` was given, and that is none of the above.
    OTHER_COMPILER = "other_compiler"
    CAPTURE = "capture"
    SAVE_AND_LOAD = "save_and_load"
    TRANSLATION = "translation"
    REWRITES = "rewrites"


# Subsystems beside CompilerBisector's own. A switch is "subsystem:name".
SETTINGS = "settings"
EXPORTER = "exporter"
RUNTIME = "onnxruntime"


def names_in(switches: tuple[str, ...], subsystem: str) -> list[str]:
    return [name for owner, _, name in (each.partition(":") for each in switches) if owner == subsystem]


@dataclass(frozen=True)
class Look:
    """With nothing set, the cell runs as it is, and is only watched."""

    ladder: tuple[Layer, ...] = ()
    # The last layer of the ladder that runs. Something plain stands in for the rest.
    layer: Layer | None = None
    off: tuple[str, ...] = ()
    # The call, or a script's event, in which to look for the first operator that differs, and for how long.
    call: int | None = None
    gradients: bool = False
    seconds: float = 0.0
    breaks: bool = False

    @property
    def is_watch(self) -> bool:
        return self.layer is None and self.call is None

    @property
    def stops_early(self) -> bool:
        return self.layer is not None and self.layer is not self.ladder[-1]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Look:
        typed = {
            "ladder": tuple(map(Layer, fields["ladder"])),
            "layer": fields["layer"] and Layer(fields["layer"]),
            "off": tuple(fields["off"]),
        }
        return cls(**{**fields, **typed})


@dataclass(frozen=True)
class Clues:
    """What a diagnosis has found so far, for the workarounds that are aimed at it."""

    # The switches without which the fault is gone.
    off: tuple[str, ...] = ()
    submodule: str = ""
