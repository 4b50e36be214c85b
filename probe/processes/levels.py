"""A warm process per environment forks one per batch, which forks one per cell. Only the last runs a user's code.

Batches that need inductor come from a fork of the warm process that has imported it.

A cold probe has the same three levels, but imports nothing before the last fork, so its cell starts from scratch, in an
interpreter that is tuned in no way. CUDA does not survive a fork, so imports that start it are left to the cell.
"""

from __future__ import annotations

import contextlib
import dataclasses
import faulthandler
import json
import os
import random
import resource
import select
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..contract import (
    CellRequest,
    Device,
    Experiment,
    Failure,
    Fault,
    ModelKind,
    ModelSource,
    Outcome,
    Scenario,
    Stage,
    Verdict,
)
from ..contract.backends import AS_WRITTEN, LOAD, runnable
from ..forking import adopt_orphans, end_descendants, fork
from ..models.project import enter_project
from ..shortages import shortage_behind
from ..tracebacks import text_of, trace_of
from .frames import with_room
from .loaded_code import LoadedCode

# A script may replace these for its own ends.
_dumps, _write = json.dumps, os.write


class Channel:
    """Lines of JSON to and from the worker, which sends a command only once the last one is answered."""

    def __init__(self, events_fd: int) -> None:
        self._events = events_fd
        os.set_inheritable(events_fd, False)
        # Scripts get an empty standard input, not our commands.
        self._commands = os.dup(0)
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)

    def receive(self) -> dict[str, Any] | None:
        """The next command, or None once the worker has gone."""
        line = b""
        while not line.endswith(b"\n"):
            chunk = os.read(self._commands, 65536)
            if not chunk:
                return None
            line += chunk
        command: dict[str, Any] = json.loads(line)
        return command

    def worker_left(self, within_seconds: float) -> bool:
        """No command comes while a cell runs, so anything readable then is the end of the pipe."""
        return bool(select.select([self._commands], [], [], within_seconds)[0])

    def leave_to_next_program(self) -> None:
        """Before an exec: puts both pipes back as they were when this program began."""
        os.dup2(self._commands, 0)
        os.set_inheritable(self._events, True)

    def stop_receiving(self) -> None:
        os.close(self._commands)

    def send(self, event: str, **fields: Any) -> None:
        # The first newline ends whatever a killed process left half written.
        text = "\n" + _dumps({"event": event, **fields}, default=_plain) + "\n"
        remaining = memoryview(text.encode())
        while remaining:
            remaining = remaining[_write(self._events, remaining) :]


def _plain(value: Any) -> Any:
    return vars(value) if dataclasses.is_dataclass(value) else str(value)


_BEGAN_CUDA = 75


def serve(events_fd: int, warm: bool) -> None:
    channel = Channel(events_fd)
    adopt_orphans()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if warm:
        with_room(partial(_warm_up_and_serve, channel, events_fd))
    else:
        _serve_batches(channel, loaded=None)


def _warm_up_and_serve(channel: Channel, events_fd: int) -> None:
    from ..warmup import warm_environment

    began_ns = time.time_ns()
    warm_environment()
    if _cuda_has_begun():
        channel.leave_to_next_program()
        os.execv(sys.executable, [sys.executable, str(Path(__file__).parents[1] / "start.py"), str(events_fd), "cold"])
    _serve_batches(channel, LoadedCode(began_ns))


def _serve_batches(channel: Channel, loaded: LoadedCode | None) -> None:
    """A cold probe has loaded nothing."""
    channel.send("ready")
    command = channel.receive()
    while command is not None:
        if loaded and _opens_for_inductor(command):
            command = _serve_with_inductor(channel, command, loaded)
        else:
            _answer(channel, command, [loaded] if loaded else [])
            command = channel.receive()


def _answer(channel: Channel, command: dict[str, Any], loaded: list[LoadedCode]) -> None:
    if command["command"] == "look":
        is_current = bool(loaded) and all(each.is_current() for each in loaded)
        channel.send("looked", word=command["word"], is_current=is_current)
        return
    if command["command"] == "list":
        _run_batch(partial(_list_architectures, channel))
    elif not (loaded and _serve_warm_batch(channel, command)):
        _run_batch(partial(_serve_batch, channel, warm=False))
    channel.send("closed")


def _opens_for_inductor(command: dict[str, Any]) -> bool:
    from ..warmup import gains_from_warm_inductor

    return command["command"] == "open" and gains_from_warm_inductor(
        _model_source(command["model"]), command["folder"], command["backends"]
    )


def _serve_with_inductor(channel: Channel, opening: dict[str, Any], loaded: LoadedCode) -> dict[str, Any] | None:
    """A fork imports inductor, and stands in for us while batches need that. Returns the first command that does not.

    Were it imported here, what a later cell finds would depend on which cells came before it.
    """
    from ..warmup import warm_inductor

    reading, writing = os.pipe()

    def work() -> None:
        os.close(reading)
        adopt_orphans()
        began_ns = time.time_ns()
        warm_inductor()
        both = [loaded, LoadedCode(began_ns)]
        with os.fdopen(writing, "w") as back:
            os.register_at_fork(after_in_child=back.close)
            command: dict[str, Any] | None = opening
            while command is not None and (command["command"] == "look" or _opens_for_inductor(command)):
                _answer(channel, command, both)
                command = channel.receive()
            json.dump(command, back)

    child = fork(work)
    os.close(writing)
    with os.fdopen(reading) as back:
        handed_back = back.read()
    os.waitpid(child, 0)
    end_descendants(child)
    if handed_back:
        command: dict[str, Any] | None = json.loads(handed_back)
        return command
    channel.send("closed")
    return channel.receive()


def _run_batch(work: Callable[[], None]) -> int:
    batch = fork(work)
    status = os.waitstatus_to_exitcode(os.waitpid(batch, 0)[1])
    end_descendants(batch)
    return status


def _serve_warm_batch(channel: Channel, opening: dict[str, Any]) -> bool:
    """False, with nothing sent, if the batch's imports start CUDA, as inductor's do up to torch 2.3."""

    def work() -> None:
        adopt_orphans()
        _import_ahead(_model_source(opening["model"]), opening["folder"], opening["backends"])
        if _cuda_has_begun():
            os._exit(_BEGAN_CUDA)
        _serve_batch(channel, warm=True)

    return _run_batch(work) != _BEGAN_CUDA


def _cuda_has_begun() -> bool:
    from ..devices import cuda_has_begun

    return cuda_has_begun()


def _list_architectures(channel: Channel) -> None:
    from ..models.hf import list_architectures

    channel.send("architectures", names=list_architectures())


def _serve_batch(channel: Channel, warm: bool) -> None:
    adopt_orphans()
    channel.send("opened")
    while (command := channel.receive()) is not None and command["command"] == "run":
        cell = fork(partial(_serve_cell, channel, _cell_request(command["request"]), warm))
        status = _wait_for(cell, channel)
        end_descendants(cell)
        channel.send("exited", status=status)


def _wait_for(cell: int, channel: Channel) -> int:
    began = time.monotonic()
    while True:
        ended, status = os.waitpid(cell, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        # Looking costs a hundredth of a core, so a long cell is looked at less often.
        if channel.worker_left(within_seconds=0.01 if time.monotonic() - began < 5 else 0.05):
            os.kill(cell, signal.SIGKILL)
            end_descendants(cell)
            os._exit(0)


def _serve_cell(channel: Channel, request: CellRequest, warm: bool) -> None:
    channel.stop_receiving()
    # The log then shows where a cell was when it crashed, or when the worker stopped it at a limit.
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:  # noqa: PTH123
        score.write("1000")
    os.chdir(request.folder)
    random.seed(0)
    pid = os.getpid()

    def send(event: str, **fields: Any) -> None:
        # A script that forks comes back here twice.
        if os.getpid() != pid:
            os._exit(0)
        channel.send(event, **fields)

    def send_with_graphs(event: str, outcome: Outcome, **fields: Any) -> None:
        # Apart, so that a graph over the size limit does not take the verdict with it.
        send(event, outcome={**vars(outcome), "graphs": []}, **fields)
        for graph in outcome.graphs:
            send("graph", graph=graph)

    def progress(stage: Stage, if_killed: Outcome | None = None) -> None:
        if if_killed is None:
            send("stage", stage=stage)
        else:
            send_with_graphs("stage", if_killed, stage=stage)

    if not runnable(request.backend):
        # A newer canitrace may have queued it. With an unknown option, it must never be run as the bare backend.
        summary = f"This worker's canitrace has no backend {request.backend}: upgrade it, and run the cell again."
        send_with_graphs("outcome", Outcome(Verdict.ERROR, summary, fault=Fault.CANITRACE))
        return
    try:
        from ..diagnosis import experiments
        from ..warmup import renew_thread_pool

        if warm:
            renew_thread_pool()
        else:
            # Importing libraries is no more the model's time here than it is in a warm probe.
            _import_ahead(request.model, request.folder, [request.backend])
        if request.model.import_paths and request.experiment.script is None:
            enter_project(request.folder, request.model)
        if request.model.saved or request.backend == LOAD:
            from ..saved.cell import LoadCell

            outcome = LoadCell(request, progress, send).run()
        elif request.experiment.script is None and request.backend == AS_WRITTEN:
            from ..as_written.cell import ScriptCell

            outcome = ScriptCell(request, progress, send, cold=not warm).run()
        elif request.experiment.script is None and request.model.as_written:
            from ..as_written.lending import Lending

            outcome = Lending(request).run(progress, send)
        else:
            outcome = experiments.run(request, progress, send)
    except BaseException as error:
        outcome = _our_failure(error)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    send_with_graphs("outcome", outcome)


def _our_failure(error: BaseException) -> Outcome:
    failure = Failure(Stage.JUDGE, type(error).__name__, text_of(error), traceback=trace_of(error))
    shortage = shortage_behind(error)
    summary = f"{shortage.what if shortage else 'canitrace failed'}: {failure.type}: {failure.message}"
    return Outcome(Verdict.ERROR, summary, failure, fault=Fault.MACHINE if shortage else Fault.CANITRACE)


def _import_ahead(model: ModelSource, folder: str, backends: list[str]) -> None:
    from ..warmup import warm_batch

    # Whatever fails to import here fails again in the cell, which reports it properly.
    with contextlib.suppress(Exception):
        warm_batch(model, folder, backends)


def _model_source(fields: dict[str, Any]) -> ModelSource:
    typed = {name: _as_tuples(value) for name, value in fields.items()}
    return ModelSource(**{**typed, "kind": ModelKind(fields["kind"])})


def _as_tuples(value: Any) -> Any:
    """JSON has only lists, and a source must be hashable."""
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _cell_request(fields: dict[str, Any]) -> CellRequest:
    typed = {
        "model": _model_source(fields["model"]),
        "scenario": Scenario(fields["scenario"]),
        "device": Device(fields["device"]),
        "experiment": Experiment.from_json(fields["experiment"]),
    }
    return CellRequest(**{**fields, **typed})
