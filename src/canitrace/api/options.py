"""The keywords of `canitrace.check`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, TypedDict

Named = str | PathLike[str]


class Options(TypedDict, total=False):
    """Each but the first two is a flag of `canitrace check`."""

    # For a live model: more calls, each `args` or `(args, kwargs)`, and the shapes for the `dynamic` scenario.
    other_inputs: list[Any] | None
    dynamic_shapes: Any

    envs: Named | Sequence[Named] | None
    backends: str | Sequence[str] | None
    scenarios: str | Sequence[str] | None
    device: str | None
    timeout: float | None
    max_calls: int | None
    fresh: bool
    diagnose: bool
    measure: bool
    save: Named | None
    inputs: Named | None
    server: str | None
    name: str | None
    requirements: Named | Sequence[Named] | None
    includes: Named | Sequence[Named] | None
    head: str | None
    real_weights: bool
    remote_code: bool
    baseline: Named | None
    update_baseline: bool
    junit: Named | None
    summary: Named | None
