"""AOTInductor. Its compile is too slow to make twice, so the twin only leaves a file that stands for the package."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ...backends import needs
from ...backends.toolchain import without_precompiled_headers
from ...contract.backends import NUMPY, TORCH
from ...importing import when_imported
from ...models.subject import Call
from ..watcher import Watcher
from .arguments import arguments_of, digest_of, example_of, first_of
from .programs import Program, Programs


def watch(watcher: Watcher, programs: Programs) -> None:
    packages = _Packages(watcher, programs)

    def watch_package(package: Any) -> None:
        for name in ("aoti_compile_and_package", "aot_compile"):
            programs.around(package, name, functools.partial(packages.compile, f"{package.__name__}.{name}"))
        for name in ("aoti_load_package", "aot_load", "load_package"):
            programs.around(package, name, packages.load)

    for package in ("torch._inductor", "torch._export", "torch._inductor.package"):
        when_imported(package, watch_package)


class _Loaded:
    """What was loaded, with its calls watched. The twin has loaded nothing."""

    def __init__(self, programs: Programs, program: Program | None, loaded: Any) -> None:
        self._programs, self._program, self._loaded = programs, program, loaded

    def __getattr__(self, name: str) -> Any:
        if self._program and name in ("load_constants", "loader"):
            self._program.unjudged = f"the script reaches into the loaded package ({name})"
        return getattr(self._loaded, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        def eager(call: Call) -> Any:
            assert self._program is not None
            with torch.no_grad():
                return self._program.stand_in.model(*call.args, **call.kwargs)

        return self._programs.call(
            None, self._program, Call(args, kwargs), lambda: self._loaded(*args, **kwargs), eager
        )


class _Packages:
    def __init__(self, watcher: Watcher, programs: Programs) -> None:
        self._watcher, self._programs = watcher, programs

    def compile(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        watcher, given = self._watcher, Call(args, kwargs)
        arguments = arguments_of(function, given)
        example = example_of(arguments["args"], arguments.get("kwargs")) if "args" in arguments else None
        settings = arguments.get("options") or arguments.get("inductor_configs") or {}
        named = arguments.get("package_path") or settings.get("aot_inductor.output_path")

        @functools.wraps(function)
        def compile_or_pretend(*args: Any, **kwargs: Any) -> Any:
            needs.inductor(watcher.run.request.device)
            without_precompiled_headers()
            if not watcher.is_twin:
                return function(*args, **kwargs)
            token, file = os.urandom(16), named or tempfile.mkstemp(suffix=".pt2")[1]
            if hasattr(file, "write"):
                file.write(token)
            else:
                Path(file).parent.mkdir(parents=True, exist_ok=True)
                Path(file).write_bytes(token)
            return file

        def keep(file: Any, program: Program) -> None:
            self._programs.files[digest_of(file)] = program
            if isinstance(file, (str, os.PathLike)):
                # The script may remove its own.
                kept = shutil.copy(file, tempfile.mkdtemp(dir=watcher.run.folder))
                self._programs.offer_example(program, lambda call: _load(name, kept, call)(*call.args, **call.kwargs))

        traits: dict[str, Any] = {"redraws": frozenset({NUMPY, TORCH}), "own_tensors": True}
        return self._programs.capture(name, compile_or_pretend, given, first_of(arguments), example, keep, **traits)

    def load(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        saved = self._programs.files.get(digest_of(first_of(arguments_of(function, Call(args, kwargs)))))
        if saved is None:
            return _Loaded(self._programs, None, function(*args, **kwargs))

        def load() -> _Loaded:
            loaded = None if self._watcher.is_twin else function(*args, **kwargs)
            return _Loaded(self._programs, saved.another(own_tensors=True), loaded)

        return self._programs.step(saved, function.__name__, load, lambda _: None)


def _load(compiled_by: str, file: str, example: Call) -> Any:
    if compiled_by.endswith("package"):
        return torch._inductor.aoti_load_package(file)
    on_gpu = any(isinstance(item, torch.Tensor) and item.is_cuda for item in example.args)
    return torch._export.aot_load(file, "cuda" if on_gpu else "cpu")
