"""What a cell's process is asked to do: the cell itself, with its repro, or one step of a diagnosis."""

from __future__ import annotations

import contextlib
import dataclasses
import runpy
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import devices, drift, locations, speed
from ..backends import lines_for, strategy_of
from ..backends.base import Task
from ..cell import Cell
from ..contract import CellRequest, Device, Outcome, Progress, Repro, Stage, Verdict
from ..failures import describe_error, headline
from ..models.copies import RunOnceInstead
from ..models.subject import Call, NotAvailableError
from . import looking, repro, reruns
from .changing import ChangedCell
from .extracting import extract
from .isolating import SubmoduleCopies
from .repro.checks import COMPARER
from .survey import survey


def run(request: CellRequest, progress: Progress, send: Callable[..., None]) -> Outcome:
    """Call once in a process of its own: it runs the user's code, and leaves torch's state as that leaves it."""
    try:
        return _run(request, progress, send)
    except RunOnceInstead:
        send("run_once")
        return Outcome(Verdict.ERROR, "The script cannot be run twice in a process.")


def _run(request: CellRequest, progress: Progress, send: Callable[..., None]) -> Outcome:
    experiment = request.experiment
    if request.device is Device.CUDA:
        send("cublas", version=devices.cublas_version())
    if experiment.script is not None:
        if request.device is Device.CUDA:
            # The script counts on a machine that is set up for the backend, with CUDA's toolkit for one.
            with contextlib.suppress(NotAvailableError):
                strategy_of(request.backend).require(request.device)
        return replay(request.folder, experiment.script, progress)
    if experiment.drift:
        return drift.run(request, progress)
    if experiment.measure:
        return speed.measure(request, progress)
    if experiment.survey:
        send("survey", survey=survey(request, progress))
        return Outcome(Verdict.PASS, "surveyed")
    if experiment.look:
        return looking.run(request, experiment.look, progress, send)
    if experiment.extract is not None:
        send("extract", extract=extract(request, experiment.extract, progress))
        return Outcome(Verdict.PASS, "extracted")
    return reruns.settled(_cell, request, progress, send)


def _cell(request: CellRequest, progress: Progress, send: Callable[..., None]) -> Outcome:
    if request.experiment.workarounds:
        return ChangedCell(request, request.experiment.workarounds).run(progress)
    return _CellWithRepro(request, progress, send).run()


class _CellWithRepro:
    def __init__(self, request: CellRequest, progress: Progress, send: Callable[..., None]) -> None:
        self._request = request
        self._progress = progress
        self._send = send
        self._copies: repro.NotingCopies | None = None
        self._eager_has_begun = False
        self._cell = Cell(request, strategy_of(request.backend), self._announce, self._make_copies)
        self._cell.before_capture = self._before_capture

    def run(self) -> Outcome:
        self._send("repro", repro=self._repro(None))
        outcome = self._cell.run()
        outcome.repro = self._repro(outcome)
        return outcome

    def _make_copies(self, request: CellRequest, adapt: Callable[[Any, Call], list[str]]) -> repro.NotingCopies:
        path = request.experiment.submodule
        self._copies = repro.NotingCopies(request, adapt) if path is None else SubmoduleCopies(request, adapt, path)
        return self._copies

    def _before_capture(self, task: Task) -> None:
        """The repro's lines are written for the very task that the cell's are."""
        if self._copies and (code := self._copies.code):
            with repro.harmless():
                unshared = dataclasses.replace(task, adaptations=[])
                code.capture = lines_for(self._request.backend, unshared, code.target)
        self._send("repro", repro=self._repro(None))

    def _announce(self, stage: Stage, if_killed: Outcome | None = None) -> None:
        if stage is Stage.EAGER and not self._eager_has_begun:
            self._eager_has_begun = True
            self._send("repro", repro=self._repro(Outcome(Verdict.BROKEN, "")))
        if if_killed is not None:
            if_killed.repro = self._repro(if_killed)
        self._progress(stage, if_killed)

    def _repro(self, outcome: Outcome | None) -> Repro | None:
        eager, evidence = self._cell.eager, self._cell.evidence
        gradients = bool(eager and eager.input_gradients)
        return repro.write(self._request, self._copies, evidence, outcome, input_gradients=gradients)


def replay(folder: str, name: str, progress: Progress) -> Outcome:
    """Runs a repro script as Python would, and says how it ended in a cell's own terms."""
    path = str(Path(folder, name))
    # Whatever ends the process from here on is what the script set out to show.
    progress(Stage.RUN)
    try:
        runpy.run_path(path, run_name="__main__")
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return Outcome(Verdict.PASS, "It exits with 0.")
        own = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
        # Where it wrote the model's files, so that a message names them as the cell's did.
        locations.set_folder(str(own[0].f_globals.get("folder", folder)) if own else folder)
        failure = describe_error(error, Stage.RUN)
        differs = any(frame.f_code.co_name == COMPARER for frame in own)
        return Outcome(Verdict.WRONG if differs else Verdict.FAIL, headline(failure), failure)
    return Outcome(Verdict.PASS, "It exits with 0.")
