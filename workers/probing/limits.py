"""Holds a running cell to its time, memory and disk, from outside its sandbox."""

import contextlib
import math
import shutil
import signal
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import psutil

from canitrace.app.rules import endings
from canitrace.app.rules.endings import Ending, Party
from canitrace.probe.contract import Scenario, Stage, Verdict
from canitrace.workers import machine
from canitrace.workers.children import memory_of
from canitrace.workers.probing.process import ProbeProcess

POLL_SECONDS = 0.05
# Listing processes costs far more than reading the memory of known ones.
_RELIST_SECONDS = 1.0
# Our own work, which includes a cold import of torch, is not held to a short limit meant for the backend.
_LEAST_PROBE_SECONDS = 300.0
# A cell may fill half of the disk's free space, and more for as long as this much is left.
_DISK_RESERVE = 1 << 30
# With less than this free, a write may have failed however little the cell has written.
_FULL_DISK = 256 << 10
# Generating compiles seven times or more, where other scenarios do so once or twice.
_GENERATING = 4
OUT_OF_TIME = Ending(Verdict.ERROR, "Deadline", "was still at work when the time ran out")


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory_bytes: int
    # On the monotonic clock: when the cell is stopped whoever is at work.
    deadline: float = math.inf
    # How many times `seconds` each party gets.
    stretch: int = 1

    def for_scenario(self, scenario: Scenario) -> "Limits":
        return replace(self, stretch=_GENERATING if scenario is Scenario.GENERATE else 1)


class Watch:
    """Make it just before the cell starts: whatever runs under the probe after that belongs to the cell."""

    def __init__(self, probe: ProbeProcess, limits: Limits, compilers: Callable[[], set[psutil.Process]]) -> None:
        # The worker runs these for the cell, and they count as its own.
        self._compilers = compilers
        self.filled_by_a_compiler = False
        self._probe = probe
        self._limits = limits
        self._before = probe.descendants()
        self._members: set[psutil.Process] = set()
        self._listed_at = self._measured_at = self._clock = time.monotonic()
        # The model and the backend each get the whole limit, so a slow model never makes a backend time out.
        self._spent: defaultdict[Party, float] = defaultdict(float)
        self._least_free = shutil.disk_usage(probe.scratch.path).free
        self._reserve = min(self._least_free // 2, _DISK_RESERVE)
        self._oom_kills = machine.oom_kills()

    @property
    def poll_seconds(self) -> float:
        """A small reserve is gone in less than the usual time."""
        return POLL_SECONDS * max(self._reserve / _DISK_RESERVE, 0.1)

    def disk_ran_short(self) -> bool:
        self._look_at_disk()
        return self._least_free < max(self._reserve // 8, _FULL_DISK)

    def death(self, status: int | None) -> Ending:
        by_the_kernel = status in (None, -signal.SIGKILL) and machine.oom_kills() > self._oom_kills
        return endings.KILLED_FOR_MEMORY if by_the_kernel else endings.died(status)

    def limit_passed(self, stage: Stage) -> Ending | None:
        """Charges the time since the last call to this stage."""
        party, now = endings.PARTY_OF[stage], time.monotonic()
        # A long gap means that we were frozen or the machine slept, which is nobody's time.
        self._spent[party] += min(now - self._clock, 1.0)
        self._clock = now
        allowed = max(self._limits.seconds, _LEAST_PROBE_SECONDS if party is Party.PROBE else 0)
        if self._spent[party] > allowed * self._limits.stretch:
            # The job's own figure is what tells a tight limit from the server's.
            return replace(endings.timed_out(allowed * self._limits.stretch), time_limit=allowed)
        if now > self._limits.deadline:
            return OUT_OF_TIME
        # Another cell may be what fills the disk, and is then the one to stop.
        if self._look_at_disk() < self._reserve and self._probe.scratch.written_bytes() > self._reserve // 8:
            return endings.out_of_disk(self._reserve)
        if now - self._measured_at < POLL_SECONDS:
            return None
        self._measured_at = now
        if not self._members or now - self._listed_at > _RELIST_SECONDS:
            self._list_members()
        if not self._over_memory():
            return None
        self.filled_by_a_compiler = bool(self._compilers())
        return endings.out_of_memory(self._limits.memory_bytes)

    def stop_cell(self, at_once: bool) -> None:
        self._list_members()
        if not at_once:
            # On this signal the cell writes its stack to the log.
            self._signal(signal.SIGUSR1)
            time.sleep(0.05)
        self._signal(signal.SIGKILL)

    def anything_running(self) -> bool:
        self._list_members()
        return bool(self._members)

    def _look_at_disk(self) -> int:
        free = shutil.disk_usage(self._probe.scratch.path).free
        self._least_free = min(self._least_free, free)
        return free

    def _list_members(self) -> None:
        self._members = (self._probe.descendants() - self._before) | self._compilers()
        self._listed_at = time.monotonic()

    def _over_memory(self) -> bool:
        if memory_of(self._members) <= self._limits.memory_bytes:
            return False
        return len(self._members) == 1 or memory_of(self._members, shared_once=True) > self._limits.memory_bytes

    def _signal(self, number: signal.Signals) -> None:
        for member in self._members:
            with contextlib.suppress(psutil.Error):
                member.send_signal(number)
