"""Runs a cell's compiler command where no cell can reach: in a sandbox like the cell's, with a folder of its own."""

import io
import os
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from canitrace.app.rules.compiler_commands import Command, NotCacheableError
from canitrace.workers.children import spawn
from canitrace.workers.probing.launching import ProbeSpec, shown_to, variables_of
from canitrace.workers.probing.scratch import Scratch

LARGEST_FILE_BYTES = 1 << 30
_WITHIN_THAT_SIZE = ["/bin/sh", "-c", f'ulimit -f {LARGEST_FILE_BYTES // 512} && exec "$@"', "sh"]


class Builder:
    """Builds one file at a time. Any thread may stop it, for good."""

    def __init__(self, spec: ProbeSpec) -> None:
        self._spec = spec
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False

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
        process = self._process
        with suppress(psutil.Error):
            if process and process.returncode is None:
                first = psutil.Process(process.pid)
                return {first, *first.children(recursive=True)}
        return set()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()

    def _run(self, arguments: list[str], variables: dict[str, str], folder: Path) -> int:
        with self._lock:
            if self._stopped:
                raise NotCacheableError("its cell has ended")
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            self._process = spawn(arguments, env=variables, cwd=folder, **quiet)
        return self._process.wait()
