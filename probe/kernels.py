"""Hands inductor's compiler commands to the worker, which keeps what they build. Nothing here imports torch.

A cell never sees that cache. Whatever the worker does not answer, torch runs as it always would, so every error of a
compiler is the cell's own.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import json
import os
import re
import socket
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .contract import kernels as contract
from .importing import when_imported

# A script that replaces one of these may change what is built.
_STOCK = {name: getattr(subprocess, name) for name in ("run", "check_output", "Popen")}
_scratch: Path | None = None
_AHEAD = "kernels-ahead"


def use_workers_cache(scratch: Path) -> None:
    """For this process and its forks, if the worker listens in that folder."""
    global _scratch
    _scratch = scratch
    if is_served():
        stand_in = _Subprocess()
        for name in ("torch._inductor.codecache", "torch._inductor.cpp_builder"):
            when_imported(name, lambda module: setattr(module, "subprocess", stand_in))
        when_imported("torch._inductor.codecache", _ask_ahead)


def is_served() -> bool:
    return _scratch is not None and (_scratch / contract.SOCKET).is_socket()


def ask(**request: Any) -> bytes | None:
    if _scratch is None:
        return None
    with (
        contextlib.suppress(Exception),
        contract.address_in(_scratch) as address,
        socket.socket(socket.AF_UNIX) as line,
    ):
        line.settimeout(None)
        line.connect(address)
        line.sendall(json.dumps(request).encode())
        line.shutdown(socket.SHUT_WR)
        with line.makefile("rb") as reply:
            size, content = int(reply.readline()), reply.read()
        return content if len(content) == size else None
    return None


def _ask_ahead(codecache: Any) -> None:
    """For all of a graph's kernels at once, before its code asks for them one by one and finds them built."""
    begin = getattr(getattr(codecache, "CppPythonBindingsCodeCache", None), "load_pybinding_async", None)
    if begin is None or hasattr(codecache.PyCodeCache.load_by_key_path, "asks_ahead"):
        return
    load = codecache.PyCodeCache.load_by_key_path.__func__

    @functools.wraps(load)
    def load_by_key_path(cls: Any, key: str, path: str, *args: Any, **kwargs: Any) -> Any:
        # Whatever fails here fails again in torch's own turn.
        with contextlib.suppress(Exception), ThreadPoolExecutor(contract.AT_ONCE, _AHEAD) as pool:

            def submit(build: Callable[[], None]) -> None:
                pool.submit(build)

            for types, source in _kernels_in(Path(path)) if is_served() else ():
                begin(types, source, submit_fn=submit)
        return load(cls, key, path, *args, **kwargs)

    vars(load_by_key_path)["asks_ahead"] = True
    codecache.PyCodeCache.load_by_key_path = classmethod(load_by_key_path)


def _kernels_in(generated: Path) -> list[list[Any]]:
    calls = [getattr(line, "value", None) for line in ast.parse(generated.read_bytes()).body]
    return [
        [ast.literal_eval(argument) for argument in call.args]
        for call in calls
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "cpp_pybinding"
    ]


class _Subprocess:
    """The module `subprocess`, as inductor sees it."""

    def __init__(self) -> None:
        # The commands that would precompile them, by header. The worker has its own copies, which are large.
        self._headers: dict[str, dict[str, Any]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    def run(self, args: Any, *rest: Any, **options: Any) -> Any:
        if not rest and self._is_done(subprocess.run, args, options):
            return subprocess.CompletedProcess(args, 0, b"", b"")
        return subprocess.run(args, *rest, **options)

    def check_output(self, args: Any, *rest: Any, **options: Any) -> Any:
        if not rest and self._is_done(subprocess.check_output, args, options):
            return b""
        return subprocess.check_output(args, *rest, **options)

    def _is_done(self, run: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> bool:
        if not isinstance(arguments, list) or not (output := _after("-o", arguments)):
            return False
        step = {"arguments": arguments, "variables": dict(options.get("env") or os.environ)}
        header = self._headers.get(_after("-include", arguments))
        if is_served() and all(getattr(subprocess, name) is stock for name, stock in _STOCK.items()):
            if source := _after("c++-header", arguments):
                self._headers[source] = step
                return True
            try:
                if built := ask(ask=contract.BUILD, step=step, header=header, files=_sources(arguments)):
                    # As a linker does: a library of that name may be loaded.
                    Path(output).unlink(missing_ok=True)
                    Path(output).write_bytes(built)
                    Path(output).chmod(0o755)
                    return True
            except (OSError, ValueError):
                Path(output).unlink(missing_ok=True)
        if threading.current_thread().name.startswith(_AHEAD):
            raise RuntimeError("The cell runs its own compiler for one kernel at a time.")
        if header and not Path(_after("-o", header["arguments"])).exists():
            run(header["arguments"], **{**options, "env": header["variables"]})
        return False


def _after(flag: str, arguments: list[Any]) -> str:
    return str(arguments[arguments.index(flag) + 1]) if flag in arguments[:-1] else ""


def _sources(arguments: list[Any]) -> dict[str, str]:
    """Those that the command names, and those that they include by their whole paths."""

    def read(paths: list[str]) -> dict[str, str]:
        named = [Path(path) for path in paths if re.fullmatch(contract.SOURCE, path)]
        small = [path for path in named if path.is_file() and path.stat().st_size < contract.MAX_REQUEST_BYTES // 2]
        return {str(path): path.read_bytes().decode() for path in small}

    files = read([str(each) for each in arguments])
    return {**read(re.findall(contract.OWN_INCLUDE, "\n".join(files.values()))), **files}
