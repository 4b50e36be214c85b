"""Inductor's tools: the compiler work that it can be spared, and the CUDA headers that AOTInductor needs.

None of it changes what is generated. Headers are enough of a toolkit, as Triton brings its own assembler.
"""

from __future__ import annotations

import importlib
import json
import mmap
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from .. import kernels
from ..contract import Fault
from ..contract.kernels import RECALL, REMEMBER
from ..models.subject import NotAvailableError
from .code import Code
from .needs import feature

_ROOM = 1 << 16
# A precompiled header costs as much as it saves on four kernels, which take a graph of about this size.
FEW_OPERATORS = 30


class InstructionSets:
    """inductor compiles a test program for each vector instruction set. The first batch tells the later ones.

    It tells those of later probes through the worker's cache of kernels.
    """

    def __init__(self) -> None:
        self._shared = mmap.mmap(-1, _ROOM)

    def check(self) -> None:
        folders = [str(Path(torch.__file__).with_name(name)) for name in ("include", "lib")]
        known = self._shared[:].rstrip(b"\0") or kernels.ask(ask=RECALL, folders=folders) or b""
        try:
            answers = json.loads(known)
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
        working = json.dumps({key: True for key in answers if answers[key]})
        self._shared[:] = working.encode().ljust(_ROOM, b"\0")
        if working.encode() != known:
            kernels.ask(ask=REMEMBER, folders=folders, answers=working)

    def close(self) -> None:
        """Call before any user code runs, which could otherwise write to what other batches read."""
        self._shared.close()


def set_fallback_random(code: Code) -> None:
    """If the options ask for it. Inductor then calls eager's own samplers."""
    if "fallback_random" in code.options:
        setting = f"inductor_config.fallback_random = {code.options['fallback_random']!r}"
        code.add("from torch._inductor import config as inductor_config", setting)


def without_precompiled_headers() -> None:
    """Unless the worker keeps them, a small graph's header would be built for one or two uses."""
    if kernels.is_served():
        return
    config = importlib.import_module("torch._inductor.config")
    for holder, name in (
        (config, "cpp_cache_precompile_headers"),
        (getattr(config, "aot_inductor", None), "precompile_headers"),
    ):
        if hasattr(holder, name):
            setattr(holder, name, False)


_TRIAL = """
#include <cuda.h>
#include <cuda_runtime.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#if CUDART_VERSION / 1000 != {major}
#error
#endif
"""


def use_toolkit(built_for: str) -> None:
    """Points torch at the first that is whole and of its own major version. Any other would fail as the backend."""
    major = built_for.partition(".")[0]
    extensions = importlib.import_module("torch.utils.cpp_extension")
    named = os.environ.get("CUDA_HOME")
    for home in _candidates(named, extensions.CUDA_HOME, major):
        if _compiles(home, major):
            # torch has read the variable already, and reads it again in other places.
            os.environ["CUDA_HOME"] = vars(extensions)["CUDA_HOME"] = str(home)
            return
    wheels = f"'nvidia-cuda-crt=={built_for}.*' 'nvidia-cuda-cccl=={built_for}.*'"
    if int(major) < 13:
        wheels = f"'nvidia-cuda-nvcc-cu{major}=={built_for}.*' 'nvidia-cuda-cccl-cu{major}=={major}.*'"
    found = f"{named} is not one" if named else "there is none"
    raise NotAvailableError(
        f"aot_inductor needs a CUDA {major} toolkit, and {found}: name one in CUDA_HOME, or pip install {wheels}",
        Fault.MACHINE,
    )


def _candidates(named: str | None, guessed: str | None, major: str) -> Iterator[Path]:
    if named:
        # The second is conda's layout.
        yield from (Path(named), *sorted(Path(named).glob("targets/*")))
    yield _from_wheels(major)
    if guessed:
        yield Path(guessed)


def _from_wheels(major: str) -> Path:
    """Up to CUDA 12 each of NVIDIA's wheels has a folder of its own. Links join them as a toolkit has them."""
    home = Path(tempfile.mkdtemp(prefix="cuda-"))
    (home / "include").mkdir()
    for part in (f"cu{major}", "cuda_runtime", "cuda_nvcc", "cuda_cccl", "cublas", "cusparse", "cusolver"):
        for entry in sys.path:
            for header in Path(entry, "nvidia", part, "include").absolute().glob("*"):
                if not (link := home / "include" / header.name).is_symlink():
                    link.symlink_to(header)
    return home


def _compiles(home: Path, major: str) -> bool:
    if not (home / "include" / "cuda_runtime.h").exists():
        return False
    command = [os.environ.get("CXX") or "g++", "-E", "-x", "c++", f"-I{home / 'include'}", "-o", os.devnull, "-"]
    return subprocess.run(command, input=_TRIAL.format(major=major).encode(), capture_output=True).returncode == 0
