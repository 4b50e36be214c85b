"""Holds a running cell to its time and memory, from outside its sandbox."""

import contextlib
import math
import signal
import time
from collections import defaultdict
from dataclasses import dataclass

import psutil

from app.rules import endings
from app.rules.endings import Ending, Party
from probe.contract import Stage, Verdict
from workers.probing.process import ProbeProcess

POLL_SECONDS = 0.05
# Listing processes costs far more than reading the memory of known ones.
_RELIST_SECONDS = 1.0
# Our own work, which includes a cold import of torch, is not held to a short limit meant for the backend.
_LEAST_PROBE_SECONDS = 300.0
OUT_OF_TIME = Ending(Verdict.ERROR, "Deadline", "was still at work when the time ran out")


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory_bytes: int
    # On the monotonic clock: when the cell is stopped whoever is at work.
    deadline: float = math.inf


class Watch:
    """Make it just before the cell starts: whatever runs under the probe after that belongs to the cell."""

    def __init__(self, probe: ProbeProcess, limits: Limits) -> None:
        self._probe = probe
        self._limits = limits
        self._before = probe.descendants()
        self._members: set[psutil.Process] = set()
        self._listed_at = self._measured_at = self._clock = time.monotonic()
        # The model and the backend each get the whole limit, so a slow model never makes a backend time out.
        self._spent: defaultdict[Party, float] = defaultdict(float)

    def limit_passed(self, stage: Stage) -> Ending | None:
        """Charges the time since the last call to this stage."""
        party, now = endings.PARTY_OF[stage], time.monotonic()
        # A long gap means that we were frozen or the machine slept, which is nobody's time.
        self._spent[party] += min(now - self._clock, 1.0)
        self._clock = now
        allowed = max(self._limits.seconds, _LEAST_PROBE_SECONDS if party is Party.PROBE else 0)
        if self._spent[party] > allowed:
            return endings.timed_out(allowed)
        if now > self._limits.deadline:
            return OUT_OF_TIME
        if now - self._measured_at < POLL_SECONDS:
            return None
        self._measured_at = now
        if not self._members or now - self._listed_at > _RELIST_SECONDS:
            self._list_members()
        return endings.out_of_memory(self._limits.memory_bytes) if self._over_memory() else None

    def stop_cell(self) -> None:
        self._list_members()
        # On this signal the cell writes its stack to the log.
        self._signal(signal.SIGUSR1)
        time.sleep(0.05)
        self._signal(signal.SIGKILL)

    def anything_running(self) -> bool:
        self._list_members()
        return bool(self._members)

    def _list_members(self) -> None:
        self._members = self._probe.descendants() - self._before
        self._listed_at = time.monotonic()

    def _over_memory(self) -> bool:
        if self._memory(shared_once=False) <= self._limits.memory_bytes:
            return False
        return len(self._members) == 1 or self._memory(shared_once=True) > self._limits.memory_bytes

    def _memory(self, shared_once: bool) -> int:
        """Resident sizes count the pages that forks share once for each, but are much quicker to read."""
        total = 0
        for member in self._members:
            with contextlib.suppress(psutil.Error):
                size = member.memory_info().rss
                with contextlib.suppress(psutil.AccessDenied):
                    size = getattr(member.memory_full_info(), "pss", size) if shared_once else size
                total += size
        return total

    def _signal(self, number: signal.Signals) -> None:
        for member in self._members:
            with contextlib.suppress(psutil.Error):
                member.send_signal(number)
