"""Spares inductor the compiler work that would be the same for every model. None of it changes what is generated."""

from __future__ import annotations

import importlib
import json
import mmap
from typing import Any
from unittest import mock

from .needs import feature

_ROOM = 1 << 16
# A precompiled header costs as much as it saves on four kernels, which take a graph of about this size.
FEW_OPERATORS = 30


class InstructionSets:
    """inductor compiles a test program for each vector instruction set. The first batch tells the later ones."""

    def __init__(self) -> None:
        self._shared = mmap.mmap(-1, _ROOM)

    def check(self) -> None:
        try:
            answers = json.loads(self._shared[:].rstrip(b"\0"))
        except ValueError:
            answers = {}
        kind = feature("torch._inductor.cpu_vec_isa", "VecISA")
        if not hasattr(kind, "check_build"):
            feature("torch._inductor.codecache", "pick_vec_isa")()
            return
        check_build = kind.check_build

        def remembered(candidate: Any, code: str) -> bool:
            key = f"{candidate} {candidate.build_arch_flags()} {code}"
            return bool(answers.get(key) or answers.setdefault(key, check_build(candidate, code)))

        with mock.patch.object(kind, "check_build", remembered):
            feature("torch._inductor.cpu_vec_isa", "pick_vec_isa")()
        # A failure may have been the machine's, such as a full disk, so it is tried again.
        self._shared[:] = json.dumps({key: True for key in answers if answers[key]}).encode().ljust(_ROOM, b"\0")

    def close(self) -> None:
        """Call before any user code runs, which could otherwise write to what other batches read."""
        self._shared.close()


def without_precompiled_headers() -> None:
    """A cell's compiler cache starts empty, so for a small graph a header would be built for one or two uses."""
    config = importlib.import_module("torch._inductor.config")
    for holder, name in (
        (config, "cpp_cache_precompile_headers"),
        (getattr(config, "aot_inductor", None), "precompile_headers"),
    ):
        if hasattr(holder, name):
            setattr(holder, name, False)
