"""Runs a cell's compiler command where no cell can reach: in a sandbox like the cell's, with a folder of its own."""

import io
import itertools
import os
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from canitrace.app.rules.compiler_commands import Command, NotCacheableError
from canitrace.workers.children import memory_of, spawn
from canitrace.workers.probing.launching import ProbeSpec, shown_to, variables_of
from canitrace.workers.probing.scratch import Scratch

LARGEST_FILE_BYTES = 1 << 30
_WITHIN_THAT_SIZE = ["/bin/sh", "-c", f'ulimit -f {LARGEST_FILE_BYTES // 512} && exec "$@"', "sh"]


class Builder:
    """Builds for one cell, from any number of threads. Any thread may stop it, for good."""

    def __init__(self, spec: ProbeSpec) -> None:
        self._spec = spec
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self.stopped = threading.Event()

    @contextmanager
    def built(self, command: Command, beside: Mapping[str, Path]) -> Iterator[io.BufferedIOBase]:
        """`beside` has precompiled headers, by their paths within the scratch folder."""
        spec = self._spec
        with ExitStack() as cleanup:
            scratch = Scratch(spec.scratch_parent)
            cleanup.callback(scratch.remove)
            view = spec.view_of(scratch.path)
            scratch.reset(files := command.files_in(str(view)))
            for name in files:
                # clang refuses a precompiled header whose source has another date.
                os.utime(scratch.path / name, (1, 1))
            arguments = [*_WITHIN_THAT_SIZE, *command.arguments_in(str(view), str(view / "built"))]
            if spec.sandbox:
                shown = {view / name: str(path) for name, path in beside.items()}
                arguments = spec.sandbox.wrap(arguments, scratch.path, shown_to(spec), files=shown)
            else:
                for name, path in beside.items():
                    scratch.link(name, path)
            if self._run(arguments, variables_of(spec, view), scratch.path) != 0:
                raise NotCacheableError("the compiler failed")
            built = os.open(scratch.path / "built", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with os.fdopen(built, "rb") as file:
                yield file

    def processes(self) -> set[psutil.Process]:
        """Those of the build that takes most memory. The others are within what their idle slots may take."""
        return max(self._families(), key=memory_of, default=set())

    def stop(self) -> None:
        with self._lock:
            self.stopped.set()
        for process in itertools.chain(*self._families()):
            with suppress(psutil.Error):
                process.kill()

    def _families(self) -> Iterator[set[psutil.Process]]:
        with self._lock:
            running = [process.pid for process in self._running if process.returncode is None]
        for pid in running:
            with suppress(psutil.Error):
                first = psutil.Process(pid)
                yield {first, *first.children(recursive=True)}

    def _run(self, arguments: list[str], variables: dict[str, str], folder: Path) -> int:
        with self._lock:
            if self.stopped.is_set():
                raise NotCacheableError("its cell has ended")
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            process = spawn(arguments, env=variables, cwd=folder, **quiet)
            self._running.add(process)
        status = process.wait()
        with self._lock:
            self._running.remove(process)
        return status
