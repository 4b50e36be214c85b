"""Bounded readers for the two things that a probe writes: events and a log."""

import json
from typing import Any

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
