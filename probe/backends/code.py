"""A backend's lines as they are written, with what watches them, and how a cell runs them."""

from __future__ import annotations

import contextlib
import linecache
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ..contract.backends import Backend
from ..models.subject import Call
from ..source.literals import quoted
from .base import Capture, Program, SavedAs, Task

Around = Callable[[], contextlib.AbstractContextManager[Any]]
# The home of the classes that the lines define. Stored graphs spell it out.
_MODULE = f"{__package__}.wrappers"


@dataclass
class _Step:
    lines: list[str]
    around: Around = contextlib.nullcontext
    watchers: list[Callable[[Any], object]] = field(default_factory=list)


class Code:
    """The lines are shown and run alike. All else here only observes or refuses, and a repro goes without it.

    An observer's argument has the lines' variables as its attributes.
    """

    def __init__(self, task: Task, model: str, row: Backend) -> None:
        # With the traits that its options give it.
        self.row, self.options = row, row.given
        # The expression for what is captured, and what it stands for in a cell.
        self.model, self.model_value = model, task.model
        # Define `program`, unless the capture has left one that takes the model's own arguments.
        self.to_run: list[str] = []
        # Save what was captured as `file`, and load that under the same name.
        self.to_save: list[str] = []
        self.to_load: list[str] = []
        # With `to_save`, or else through `has_written`.
        self.saved_as: SavedAs | None = None
        self.around_reloading: Around = contextlib.nullcontext
        # Gives the program's parameters and buffers by name.
        self.state: Callable[[Any], dict[str, Any]] | None = None
        # Each raises RefusedCallError for a call that the lines have no way to pass on.
        self.guards: list[Callable[[Call], None]] = []
        # Each is told of a call that the program, or a guard, has raised on.
        self.on_refusal: list[Callable[[Call, Exception], None]] = []
        self.program = Program()
        self._task = task
        self._steps = [_Step([])]

    def add(self, *lines: str, around: Around = contextlib.nullcontext) -> None:
        self._steps.append(_Step(list(lines), around))

    def keywords(self, function: str, **ours: Any) -> list[str]:
        """For a call of this function: our own, and the user's in their place or after them."""
        theirs = {
            key: value for key, value, option in self.row.chosen() if option.of == function and not option.is_step
        }
        return [
            f"{key}={quoted(value) if isinstance(value, str) else repr(value)}"
            for key, value in {**ours, **theirs}.items()
        ]

    def then(self, watcher: Callable[[Any], object]) -> None:
        """It is called once the lines so far have run, so it sees a graph that later ones change or fail on."""
        self._steps[-1].watchers.append(watcher)

    def has_written(self, saved_as: SavedAs) -> None:
        """The lines so far have written `file`, and the next ones load it."""
        if on_saved := self._task.on_saved:
            self.then(lambda it: on_saved(saved_as, it))

    def text(self) -> Capture:
        return Capture([line for step in self._steps for line in step.lines], self.to_run, self.to_save + self.to_load)

    def compiled(self, name: str) -> Callable[[], Program]:
        """Gives the function that runs the lines."""
        # In our folder, so that these frames count as ours and never as the model's.
        file = str(Path(__file__).with_name(f"<{name}>"))
        parts = [*(step.lines for step in self._steps), self.to_save, self.to_load, self.to_run]
        source, codes = "", []
        for part in ("".join(f"{line}\n" for line in lines) for lines in parts):
            codes.append(compile("\n" * source.count("\n") + part, file, "exec", dont_inherit=True))
            source += part
        # Tracebacks and tracers read the source of the functions that they meet.
        linecache.cache[file] = (len(source), None, [f"{line}\n" for line in source.split("\n")[:-1]], file)
        return lambda: self._run(file, codes)

    def _run(self, file: str, codes: list[types.CodeType]) -> Program:
        *capturing, to_save, to_load, to_run = codes
        task, program, state = self._task, self.program, self.state
        given = {"torch": torch, self.model: self.model_value, "args": task.example.args, "kwargs": task.example.kwargs}
        with _module(**given, dynamic_shapes=task.symbolic and task.symbolic.declared, __file__=file) as names:
            for step, code in zip(self._steps, capturing):
                with step.around():
                    exec(code, vars(names))
                for watcher in step.watchers:
                    watcher(names)
            if task.on_saved and self.saved_as:
                with self.around_reloading():
                    exec(to_save, vars(names))
                    task.on_saved(self.saved_as, names)
                    exec(to_load, vars(names))
            exec(to_run, vars(names))

        def reload() -> Callable[..., Any]:
            # Under names of its own, as the first program is still called afterwards.
            with _module(**vars(names)) as again, self.around_reloading():
                exec(to_save, vars(again))
                exec(to_load, vars(again))
                exec(to_run, vars(again))
            return self._guarded(again.program)

        program.run, program.bare = self._guarded(names.program), names.program
        if task.on_saved:
            program.before_call = task.on_call
        program.state = (lambda: state(names)) if state else None
        program.reload = reload if self.to_load and not task.on_saved else None
        # Tracers keep the classes that they have met, and with them these names.
        program.release = vars(names).clear
        return program

    def _guarded(self, program: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            try:
                for guard in self.guards:
                    guard(Call(args, kwargs))
                return program(*args, **kwargs)
            except Exception as error:
                for watcher in self.on_refusal:
                    watcher(Call(args, kwargs), error)
                raise

        return run if self.guards or self.on_refusal else program


@contextlib.contextmanager
def _module(**names: Any) -> Iterator[Any]:
    """A real one, as dynamo and TorchScript look a function's globals up by its module's name."""
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
    vars(module).update(names)
    try:
        yield module
    finally:
        del sys.modules[_MODULE]


def defining(signature: str, *body: str) -> list[str]:
    """A function or a class, set off by empty lines."""
    return ["", f"{signature}:", *(f"    {line}".rstrip() for text in body for line in text.split("\n")), ""]


def program_that(*body: str) -> list[str]:
    return defining("def program(*args, **kwargs)", *body)


def new_file(name: str) -> list[str]:
    """Sets `file`. The current folder is the model's, and may hold one of that name."""
    return ["import tempfile", f'file = tempfile.mkdtemp() + "/{name}"']
