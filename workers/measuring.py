"""Times a cell that agrees with eager, while no other cell of this machine runs."""

import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from canitrace.app.libraries import is_shrunk
from canitrace.app.rules.changes import WORKING
from canitrace.app.rules.speed import NOT_MEASURED, speed_of, why_never_timed
from canitrace.app.services.results.recording import Finished
from canitrace.app.store.tables.jobs import Cell
from canitrace.probe.contract import Check, CheckStatus, Experiment, ModelSource
from canitrace.workers.probing.batch import Variation
from canitrace.workers.probing.process import StoppedError
from canitrace.workers.probing.runner import CellRunner

_RETRY_SECONDS = 0.05


class Cores:
    """Cells share them, and a measurement has them alone. The lock is a file, so it holds between workers too."""

    def __init__(self, home: Path, should_stop: Callable[[], bool]) -> None:
        self._home = home
        self._should_stop = should_stop

    @contextmanager
    def taken(self, alone: bool = False) -> Iterator[None]:
        with ExitStack() as held:
            # Whoever waits for the cores keeps the door shut, or a stream of cells would starve a measurement.
            with self._locked("cores-door.lock", fcntl.LOCK_EX):
                held.enter_context(self._locked("cores.lock", fcntl.LOCK_EX if alone else fcntl.LOCK_SH))
            yield

    @contextmanager
    def _locked(self, name: str, how: int) -> Iterator[None]:
        descriptor = os.open(self._home / name, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            while True:
                try:
                    fcntl.flock(descriptor, how | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if self._should_stop():
                        raise StoppedError from None
                    time.sleep(_RETRY_SECONDS)
            yield
        finally:
            # A fork of this process may still hold the descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def with_speed(finished: Finished, runner: CellRunner, cores: Cores, source: ModelSource, cell: Cell) -> Finished:
    """In a process of its own, so nothing that happens there touches the verdict. A failure becomes a check."""
    judged = finished.outcome
    if judged.verdict not in WORKING:
        return finished
    why_not = why_never_timed(cell.backend)
    if why_not is None:
        with cores.taken(alone=True):
            outcome = runner.vary(cell.backend, cell.scenario, Variation(Experiment(measure=True))).outcome
        if speed := outcome.timed and speed_of(outcome.timed, is_shrunk(source), socket.gethostname()):
            return replace(finished, speed=speed)
        why_not = f"It could not be timed. {'Its clock is not sound.' if outcome.timed else outcome.summary}"
    checks = [*judged.checks, Check(NOT_MEASURED, CheckStatus.SKIPPED, why_not)]
    return replace(finished, outcome=replace(judged, checks=checks))
