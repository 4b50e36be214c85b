"""Where a model is known to pass as it is. Only stored results count: nothing is inferred."""

import re
from collections.abc import Sequence

from pydantic import BaseModel

from probe.contract import Backend, Verdict

# Backends that stand in for each other most readily are on one line, the closest side by side.
_FAMILIES = (
    (Backend.DYNAMO_BREAKS, Backend.DYNAMO, Backend.AOT_EAGER, Backend.INDUCTOR),
    (Backend.PRE_AUTOGRAD, Backend.EXPORT_STRICT, Backend.EXPORT, Backend.AOT_INDUCTOR),
    (Backend.ONNX, Backend.ONNX_LEGACY),
    (Backend.JIT_TRACE, Backend.JIT_SCRIPT),
    (Backend.HF_FX, Backend.FX),
)
_PLACES = {backend: 10 * row + column for row, family in enumerate(_FAMILIES) for column, backend in enumerate(family)}


class Known(BaseModel):
    """The newest result of the same model, scenario and device with some backend and version."""

    result_id: int
    backend: Backend
    torch: str | None
    transformers: str | None
    verdict: Verdict
    summary: str


def release_of(version: str | None) -> tuple[int, ...]:
    return tuple(int(number) for number in [*re.findall(r"\d+", (version or "").partition("+")[0]), 0, 0, 0][:3])


def nearest_passes(own: Known, known: Sequence[Known]) -> list[Known]:
    """The nearest version for this backend, and the nearest backend for this version; failing both, any."""
    passes = sorted((each for each in known if each.verdict is Verdict.PASS), key=lambda each: _distance(own, each))
    same_backend = [each for each in passes if each.backend is own.backend]
    same_version = [each for each in passes if (each.torch, each.transformers) == (own.torch, own.transformers)]
    return list({each.result_id: each for each in same_backend[:1] + same_version[:1] or passes[:1]}.values())


def _distance(own: Known, other: Known) -> tuple[object, ...]:
    (major, minor, patch), theirs = release_of(own.torch), release_of(other.torch)
    apart = abs(1000 * (major - theirs[0]) + minor - theirs[1]), abs(patch - theirs[2]) * (minor == theirs[1])
    # Of two that are equally far, the later is the better advice.
    is_older = theirs < (major, minor, patch)
    backends_apart = abs(_PLACES.get(own.backend, -99) - _PLACES.get(other.backend, 99))
    return *apart, is_older, own.transformers != other.transformers, backends_apart, [-number for number in theirs]
