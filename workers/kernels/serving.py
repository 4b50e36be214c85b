"""Answers one cell's requests for compiled files, from the cache or by building them. No request is trusted."""

import dataclasses
import io
import logging
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from pydantic import BaseModel

from canitrace.app.rules.compiler_commands import Command, NotCacheableError, Surroundings, read_command
from canitrace.probe.contract import kernels as contract
from canitrace.workers import machine
from canitrace.workers.environments.folders import digest
from canitrace.workers.kernels.building import LARGEST_FILE_BYTES, Builder
from canitrace.workers.kernels.cache import KernelCache
from canitrace.workers.kernels.toolchain import Toolchain
from canitrace.workers.probing.launching import ProbeSpec, variables_of

# With less, a precompiled header would be built and at once evicted.
_LEAST_ROOM_BYTES = 400e6

log = logging.getLogger(__name__)


class _Step(BaseModel):
    arguments: list[str]
    variables: dict[str, str]


class _Request(BaseModel):
    ask: str
    step: _Step | None = None
    # Precompiles the header that `step` includes.
    header: _Step | None = None
    files: dict[str, str] = {}
    # For instruction sets: the folders of torch's headers and of its libraries, and what was found.
    folders: tuple[str, str] | None = None
    answers: str = ""


@contextmanager
def serving(
    cache: KernelCache | None, spec: ProbeSpec, scratch: Path, *, before_any_script: bool = False
) -> Iterator[Callable[[], set[psutil.Process]]]:
    """Listens in the scratch folder, where it can. Gives a way to list the processes that work for the cell."""
    compiler = machine.compiler()
    with ExitStack() as cleanup:
        server = None
        with suppress(OSError):
            if cache and compiler and _can_serve(cache, spec, scratch):
                view = spec.view_of(scratch)
                installed = ["/usr", *map(str, spec.interpreter.read_paths)]
                around = Surroundings(str(compiler.path), str(view), installed, variables_of(spec, view))
                listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
                with contract.address_in(scratch) as address:
                    listener.bind(address)
                cleanup.callback(_remove, scratch / contract.SOCKET)
                listener.listen()
                server = _Server(listener, _Answers(cache, spec, around, before_any_script))
                cleanup.callback(server.stop)
        yield server.answers.builder.processes if server else set


def _can_serve(cache: KernelCache, spec: ProbeSpec, scratch: Path) -> bool:
    has_room = cache.room_bytes() >= _LEAST_ROOM_BYTES and shutil.disk_usage(scratch).free > 3 * LARGEST_FILE_BYTES
    return sys.platform == "linux" and spec.gpu is None and has_room


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


class _Answers:
    def __init__(self, cache: KernelCache, spec: ProbeSpec, around: Surroundings, before_any_script: bool) -> None:
        self.builder = Builder(spec)
        self._cache, self._spec, self._around = cache, spec, around
        self._before_any_script = before_any_script
        self._toolchain = Toolchain(around)
        self._headers: dict[str, Path] = {}
        # A cell's requests come together, and the first does for all what takes long.
        self._looking = threading.Lock()
        self._untrimmed_bytes = 0

    def to(self, request: _Request) -> Path | None:
        if request.ask == contract.BUILD and request.step:
            return self._kernel(request.step, request.header, request.files)
        if not (self._before_any_script and request.folders and all(map(self._around.is_installed, request.folders))):
            raise NotCacheableError("only a batch process is asked about instruction sets")
        key = self._key(contract.RECALL, self._toolchain.stamp(request.folders[:1], request.folders[1:]))
        if request.ask == contract.REMEMBER:
            self._cache.forget(self._spec.tenant, key)
            return self._cache.keep(self._spec.tenant, key, io.BytesIO(request.answers.encode()))
        return self._cache.find(self._spec.tenant, key)

    def trim(self, above_bytes: float = 0) -> None:
        if self._untrimmed_bytes > above_bytes:
            self._untrimmed_bytes = 0
            self._cache.trim()

    def _kernel(self, step: _Step, header_step: _Step | None, files: Mapping[str, str]) -> Path:
        command, key = self._read(step, files)
        header = header_step and self._read(header_step, files)
        key = self._key(key, header and header[1])
        if found := self._cache.find(self._spec.tenant, key):
            return found
        if not (header_step and header and self._is_worth_precompiling(command, header[1])):
            return self._build(command, key, {})
        place = self._around.own(header_step.arguments[header_step.arguments.index("-o") + 1]) or ""
        if place.removesuffix(".gch").removesuffix(".pch") not in dict(header[0].files).keys() - {place}:
            raise NotCacheableError("its precompiled header does not go beside the source")
        return self._build(command, key, {place: self._header(*header)})

    def _is_worth_precompiling(self, command: Command, key: str) -> bool:
        """AOTInductor's objects use each header once in a cell, so theirs wait until they are wanted again."""
        wanted = self._key("wanted", key)
        if "-c" not in command.arguments or self._cache.find(self._spec.tenant, wanted):
            return True
        self._cache.keep(self._spec.tenant, wanted, io.BytesIO())
        return False

    def _header(self, command: Command, key: str) -> Path:
        """Checked once for each cell, as it is large."""
        with self._looking:
            if not (key in self._headers and self._headers[key].exists()):
                self._headers[key] = self._build(command, key, {})
            return self._headers[key]

    def _read(self, step: _Step, files: Mapping[str, str]) -> tuple[Command, str]:
        command = read_command(step.arguments, step.variables, files, self._around)
        with self._looking:
            stamp = self._toolchain.stamp(command.header_folders, command.library_folders)
        return command, self._key(dataclasses.astuple(command), stamp)

    def _key(self, *parts: object) -> str:
        return digest(self._spec.interpreter.identity, self._spec.sandbox is not None, *parts)

    def _build(self, command: Command, key: str, beside: Mapping[str, Path]) -> Path:
        tenant = self._spec.tenant
        with self._cache.turns.taken(tenant, key, self.builder.stopped):
            # Another cell may have built it meanwhile.
            if found := self._cache.find(tenant, key):
                return found
            self.trim(above_bytes=_LEAST_ROOM_BYTES / 2)
            with self.builder.built(command, beside) as file:
                kept = self._cache.keep(tenant, key, file)
        if kept is None:
            raise NotCacheableError("it could not be kept")
        self._untrimmed_bytes += kept.stat().st_size
        return kept


class _Server:
    def __init__(self, listener: socket.socket, answers: _Answers) -> None:
        self.answers = answers
        self._listener = listener
        self._lines: set[socket.socket] = set()
        self._room = threading.Semaphore(contract.AT_ONCE)
        self._stopped = False
        self._thread = threading.Thread(target=self._serve, name="kernels", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        for each in (self._listener, *self._lines.copy()):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.answers.builder.stop()
        self._thread.join()
        self.answers.trim()

    def _serve(self) -> None:
        # The listener is closed on any way out, so that no cell waits for an answer that will not come.
        with ThreadPoolExecutor(contract.AT_ONCE, "kernels") as pool, suppress(OSError), self._listener:
            while self._room.acquire() and not self._stopped:
                line, _ = self._listener.accept()
                self._lines.add(line)
                pool.submit(self._answer_and_close, line)

    def _answer_and_close(self, line: socket.socket) -> None:
        try:
            if not self._stopped:
                self._answer(line)
        finally:
            self._lines.remove(line)
            line.close()
            self._room.release()

    def _answer(self, line: socket.socket) -> None:
        try:
            with line.makefile("rb") as incoming:
                request = _Request.model_validate_json(incoming.read(contract.MAX_REQUEST_BYTES))
            if path := self.answers.to(request):
                with path.open("rb") as file:
                    line.sendall(b"%d\n" % path.stat().st_size)
                    line.sendfile(file)
        except (ValueError, OSError, RecursionError, subprocess.SubprocessError) as error:
            log.debug("A cell is left to run its compiler itself: %s", error)
