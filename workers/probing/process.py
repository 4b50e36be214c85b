"""One running probe: its command line, its clean environment and its pipes."""

import contextlib
import dataclasses
import json
import os
import selectors
import subprocess
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from app.rules.text import one_line
from workers import machine
from workers.children import spawn
from workers.interpreter import Interpreter
from workers.probing.sandbox import INSIDE, Sandbox
from workers.probing.scratch import Scratch
from workers.probing.streams import Event, EventReader, Log

# Some processors need these for right answers from older OpenBLAS builds. Nothing else of ours is passed on.
_PASSED_ON = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_SMALLEST_EVENT_LIMIT = 8_000_000
START_SECONDS = 600.0


class StoppedError(Exception):
    """The work was called off: cancelled, taken over by another worker, or this one is shutting down."""


class ProbeStartError(Exception):
    pass


@dataclass(frozen=True)
class ProbeSpec:
    """Probes with equal specs can stand in for each other."""

    interpreter: Interpreter
    sandbox: Sandbox | None
    scratch_parent: Path
    # Whose models it may run. Two submitters' scripts never share a probe.
    tenant: str
    hub_cache: Path
    max_graph_bytes: int
    gpu: machine.Gpu | None = None


class ProbeProcess:
    def __init__(self, spec: ProbeSpec, warm: bool) -> None:
        self.spec = spec
        self.log = Log()
        self._ready = False
        self._events: deque[Event] = deque()
        self._reader = EventReader(max(spec.max_graph_bytes, _SMALLEST_EVENT_LIMIT))
        self._hung_up = False
        with contextlib.ExitStack() as cleanup:
            self.scratch = Scratch(spec.scratch_parent)
            cleanup.callback(self.scratch.remove)
            self._root = INSIDE if spec.sandbox else self.scratch.path
            self._selector = cleanup.enter_context(selectors.DefaultSelector())
            self._events_fd, theirs = os.pipe()
            cleanup.callback(os.close, self._events_fd)
            try:
                self._process = self._spawn(theirs, warm)
            finally:
                os.close(theirs)
            self._cleanup = cleanup.pop_all()
        assert self._process.stdin and self._process.stdout
        self._commands, self._output = self._process.stdin, self._process.stdout
        for descriptor in (self._events_fd, self._output.fileno()):
            self._selector.register(descriptor, selectors.EVENT_READ)

    @property
    def model_folder(self) -> str:
        """As the probe sees it."""
        return str(self._root / "model")

    @property
    def alive(self) -> bool:
        return not self._hung_up and self._process.poll() is None

    def send(self, command: str, **fields: Any) -> None:
        try:
            self._commands.write(
                json.dumps({"command": command, **fields}, default=dataclasses.asdict).encode() + b"\n"
            )
        except OSError:
            self._hung_up = True

    def next_event(self, within_seconds: float) -> Event | None:
        """Reads the log meanwhile, so that a probe never blocks on printing. Gives a "gone" event once it has ended."""
        deadline = time.monotonic() + within_seconds
        while not self._events:
            alive = self.alive
            if not self._read(max(deadline - time.monotonic(), 0) if alive else 0) and not alive:
                return {"event": "gone"}
            if time.monotonic() >= deadline:
                break
        return self._events.popleft() if self._events else None

    def expect(self, name: str, seconds: float, should_stop: Callable[[], bool]) -> Event:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if should_stop():
                raise StoppedError
            event = self.next_event(0.05)
            if event and event["event"] == name:
                return event
            if event:
                last_line = self.take_log().strip().rpartition("\n")[2]
                raise ProbeStartError(one_line(f"The probe could not start in this environment: {last_line}"))
        raise ProbeStartError(f"The probe did not start within {seconds:g} s.")

    def wait_until_ready(self, should_stop: Callable[[], bool]) -> None:
        if not self._ready:
            self.expect("ready", START_SECONDS, should_stop)
            self.scratch.keep_present_folders()
            self._ready = True

    def take_log(self) -> str:
        # Bounded, as something may still be printing.
        for _ in range(8):
            if not self._read(0):
                break
        text, self.log = self.log.text(), Log()
        return text

    def descendants(self) -> set[psutil.Process]:
        try:
            return set(psutil.Process(self._process.pid).children(recursive=True))
        except psutil.Error:
            return set()

    def close(self) -> None:
        if self._commands.closed:
            return
        family = self.descendants() if self._process.poll() is None else set()
        self._commands.close()
        self._process.kill()
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        self._process.wait()
        self._output.close()
        self._cleanup.close()

    def _read(self, within_seconds: float) -> bool:
        readable = self._selector.select(within_seconds)
        for key, _ in readable:
            chunk = os.read(key.fd, 1 << 20)
            if not chunk:
                self._selector.unregister(key.fd)
                self._hung_up |= key.fd == self._events_fd
            elif key.fd == self._events_fd:
                self._events.extend(self._reader.feed(chunk))
            else:
                self.log.feed(chunk)
        return bool(readable)

    def _spawn(self, events_fd: int, warm: bool) -> subprocess.Popen[bytes]:
        spec, interpreter = self.spec, self.spec.interpreter
        start = machine.PROBE_FOLDER / "start.py"
        command = [str(interpreter.python), str(start), str(events_fd), "warm" if warm else "cold"]
        spec.hub_cache.mkdir(parents=True, exist_ok=True)
        if spec.sandbox:
            shown = [*interpreter.read_paths, machine.PROBE_FOLDER, spec.hub_cache]
            shown += [interpreter.overlay] if interpreter.overlay else []
            shown += [compiler.path.resolve().parents[1], compiler.path] if (compiler := machine.compiler()) else []
            command = spec.sandbox.wrap(command, self.scratch.path, shown, gpu=spec.gpu is not None)
        # Passed here, because bubblewrap's --clearenv would leave ours readable in /proc/1/environ.
        return spawn(
            command,
            env=self._variables(),
            cwd=self.scratch.path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[events_fd],
            bufsize=0,
        )

    def _variables(self) -> dict[str, str]:
        spec, root, compiler = self.spec, self._root, machine.compiler()
        variables = {
            "PATH": f"{spec.interpreter.python.parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": root / "home",
            "USER": "canitrace",
            "LANG": "C.UTF-8",
            "TMPDIR": root / "tmp",
            "XDG_CACHE_HOME": root / "cache",
            "TORCHINDUCTOR_CACHE_DIR": root / "cache" / "inductor",
            "TRITON_CACHE_DIR": root / "cache" / "triton",
            "TORCHINDUCTOR_COMPILE_THREADS": 1,
            "CXX": compiler and compiler.path,
            "PYTHONPATH": spec.interpreter.overlay,
            "PYTHONHASHSEED": 0,
            "PYTHONUNBUFFERED": 1,
            "PYTHONDONTWRITEBYTECODE": 1,
            # After a parallel operation in the parent, a forked child hangs on its first one.
            "OMP_NUM_THREADS": 1,
            "MKL_NUM_THREADS": 1,
            "OPENBLAS_NUM_THREADS": 1,
            "TOKENIZERS_PARALLELISM": "false",
            "CUDA_VISIBLE_DEVICES": spec.gpu.uuid if spec.gpu else "",
            # Lets torch ask whether there is a GPU without initialising CUDA, which a fork would not survive.
            "PYTORCH_NVML_BASED_CUDA_CHECK": 1,
            "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
            "HF_HUB_CACHE": spec.hub_cache,
            "HF_HUB_OFFLINE": 1,
            "TRANSFORMERS_OFFLINE": 1,
            **{name: os.environ.get(name) for name in _PASSED_ON},
        }
        return {name: str(value) for name, value in variables.items() if value is not None}
