"""One running probe: its processes, and bounded readers for its events and its log."""

import contextlib
import dataclasses
import json
import os
import re
import selectors
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

import psutil

from canitrace.app.rules.text import one_line
from canitrace.workers.probing.launching import ProbeSpec, launch
from canitrace.workers.probing.scratch import Scratch

LOG_HEAD_BYTES = 16_000
LOG_TAIL_BYTES = 48_000

Event = dict[str, Any]


class Log:
    """Keeps the start and the end, which is where a cause usually shows."""

    def __init__(self) -> None:
        self._head = b""
        self._tail = b""
        self._total = 0

    def feed(self, chunk: bytes) -> None:
        self._total += len(chunk)
        room = LOG_HEAD_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-LOG_TAIL_BYTES:]

    def text(self) -> str:
        left_out = self._total - len(self._head) - len(self._tail)
        gap = f"\n[... {left_out:,} bytes left out ...]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class EventReader:
    """Splits bytes into JSON objects. A line over the limit is reported as such; one that is no event is dropped."""

    def __init__(self, max_line_bytes: int) -> None:
        self._limit = max_line_bytes
        self._line = bytearray()
        self._size = 0

    def feed(self, chunk: bytes) -> list[Event]:
        events = []
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            self._extend(piece)
            if event := self._finish_line():
                events.append(event)
        self._extend(rest)
        return events

    def _extend(self, piece: bytes) -> None:
        self._size += len(piece)
        if self._size <= self._limit:
            self._line += piece

    def _finish_line(self) -> Event | None:
        line, size = self._line, self._size
        self._line, self._size = bytearray(), 0
        if size > self._limit:
            return {"event": "oversize", "size": size}
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            return None
        return {**event, "size": size} if isinstance(event, dict) and "event" in event else None


_SMALLEST_EVENT_LIMIT = 8_000_000
START_SECONDS = 600.0


class StoppedError(Exception):
    """The work was called off: cancelled, taken over by another worker, or this one is shutting down."""


class ProbeStartError(Exception):
    pass


class Running(Protocol):
    """As much of `Popen` as is needed."""

    pid: int
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None

    def poll(self) -> int | None: ...

    def kill(self) -> None: ...

    def wait(self) -> int: ...


_Started = TypeVar("_Started", bound=Running)


def start(spec: ProbeSpec, launcher: Callable[[Path, int], _Started]) -> tuple[Scratch, int, _Started]:
    """Makes a scratch folder and a pipe for events, and leaves neither if the launch fails."""
    with contextlib.ExitStack() as cleanup:
        scratch = Scratch(spec.scratch_parent)
        cleanup.callback(scratch.remove)
        ours, theirs = os.pipe()
        cleanup.callback(os.close, ours)
        try:
            process = launcher(scratch.path, theirs)
        finally:
            os.close(theirs)
        cleanup.pop_all()
    return scratch, ours, process


class ProbeProcess:
    def __init__(self, spec: ProbeSpec, warm: bool) -> None:
        self._attach(spec, *start(spec, partial(launch, spec, warm=warm)))

    def _attach(self, spec: ProbeSpec, scratch: Scratch, events_fd: int, process: Running) -> None:
        self.spec, self.scratch, self.log = spec, scratch, Log()
        self._events_fd, self._process = events_fd, process
        self._ready = False
        self._events: deque[Event] = deque()
        self._reader = EventReader(max(spec.max_graph_bytes, _SMALLEST_EVENT_LIMIT))
        self._hung_up = False
        assert process.stdin and process.stdout
        self._commands, self._output = process.stdin, process.stdout
        self._selector = selectors.DefaultSelector()
        for descriptor in (events_fd, self._output.fileno()):
            self._selector.register(descriptor, selectors.EVENT_READ)

    @property
    def model_folder(self) -> str:
        """As the probe sees it."""
        return str(self.spec.view_of(self.scratch.path) / "model")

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
                raise ProbeStartError(one_line(f"canitrace could not start in this environment: {last_line}"))
        raise ProbeStartError(f"canitrace did not start in this environment within {seconds:g} s.")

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
        self._close_pipes()
        self.scratch.remove()

    def _close_pipes(self) -> None:
        self._commands.close()
        self._output.close()
        self._selector.close()
        os.close(self._events_fd)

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


def list_architectures(spec: ProbeSpec, should_stop: Callable[[], bool]) -> list[str]:
    probe = ProbeProcess(spec, warm=False)
    try:
        probe.wait_until_ready(should_stop)
        probe.send("list")
        names = probe.expect("architectures", START_SECONDS, should_stop)["names"]
    finally:
        probe.close()
    return [name for name in names if isinstance(name, str) and re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII)]
