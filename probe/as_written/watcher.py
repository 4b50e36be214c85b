"""Lives in the script's process, and notes each capture, each use of a program and each backward pass.

The twin makes the script's captures too, so that it holds real graphs, programs and files. Only a program's calls go
to the eager original.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch

from .. import devices, locations, shortages
from ..contract import Graph, Location, Stage, Verdict
from ..failures import clean, describe_error, headline
from ..judge.compare import in_brief
from ..judge.memory import EARLIER, plain_tensors
from ..models.subject import Call
from ..models.tensors import tensors_in
from . import excuses
from .aliases import Aliases
from .events import Capture, Ending, Event, Journal, Kind
from .looking import Looking
from .patching import Patches
from .recording import Recording, Variables, unnoticed
from .runs import Role, Run
from .variables import Reach
from .variations import Variation

# After each use that may have gradients. Later ones belong to some other part of the script.
_MOST_BACKWARD_PASSES = 3
_MOST_WARNINGS = 50
_exit = os._exit


@dataclass
class Use:
    capture: Capture | None
    call: Call
    real: Callable[[], Any]
    eager: Callable[[], Any]
    # What it may read or change beside its arguments, by name.
    roots: Callable[[], dict[str, Any]] = dict
    # For the names of its arguments.
    model: Any = None
    # Why eager is no reference for it. The twin then runs the program too.
    unjudged: str = ""
    recipe: dict[str, Any] = field(default_factory=dict)


class Watcher:
    def __init__(self, run: Run, main: types.ModuleType, announce: Callable[[Stage], object]) -> None:
        self.run = run
        self.is_twin = run.role is not Role.REAL
        self.patches = Patches()
        self.journal = Journal(run.folder)
        self.ending = Ending()
        # What is under way. Nothing inside it is an event of its own.
        self.event: Event | None = None
        # Inside the twin's use or backward pass, where every program runs eagerly.
        self.eagerly = False
        # For each capture that has not been called: how to call it on its example.
        self.examples: dict[int, Callable[[], object]] = {}
        self.state_of: Callable[[Any], Any] = lambda module: None
        self.reach = Reach(f"{os.path.realpath(run.request.folder)}/", lambda module: self.state_of(module))
        self._main = main
        self._announce = announce
        self._guide = Journal(run.guide) if run.guide else None
        self._variation = Variation(run)
        self._pid, self._thread = os.getpid(), threading.get_ident()
        self._index = self._uses = self._backward_passes_left = 0
        self._trained: list[Use] = []
        self._aliases = Aliases()
        self._outputs: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._outermost: types.FrameType | None = None
        self._last_error: tuple[int, int, str] | None = None
        self._on_examples = False
        # First, so that what is watched here lies outside what it patches.
        self._looking = Looking(run, self.journal) if run.look else None

    def begin(self) -> None:
        locations.set_folder(self.run.request.folder)
        shortages.set_memory_limit(self.run.request.memory_limit_bytes)
        try:
            devices.prepare(self.run.request.device)
        except Exception as error:
            self.finish(error)
        torch.manual_seed(0)
        self.patches.put(torch.autograd.Variable, "_execution_engine", lambda engine: _Engine(engine, self))
        self.patches.reach_earlier_imports()
        os._exit = lambda status: self.finish(SystemExit(status) if status else None)
        self._stage(None)

    def _stage(self, stage: Stage | None) -> None:
        """With None, the script's own code runs. The real run only begins once that has been seen to end."""
        self._announce(stage or (Stage.EAGER if self.is_twin else Stage.RUN))

    def is_elsewhere(self) -> bool:
        """In a child process, or in another thread while this one is busy."""
        in_backward = self.event is not None and self.event.kind is Kind.BACKWARD
        if os.getpid() != self._pid:
            self.journal.note_unwatched("in a process that the script started")
        elif self.event and not in_backward and threading.get_ident() != self._thread:
            self.journal.note_unwatched("by two threads at once")
        return os.getpid() != self._pid

    def new_capture(self, function: str, options: str = "", **traits: Any) -> Capture:
        capture = Capture(len(self.ending.captures), function, self._place(), options, **traits)
        self.ending.captures.append(capture)
        return capture

    def _place(self) -> Location | None:
        """The innermost line of the user's own files, as a library may make the call."""
        frames = self._own_frames()
        functions = [frame for frame in frames if frame.f_code.co_name != "<module>" and frame.f_back]
        self._outermost = functions[-1] if functions else self._outermost
        return locations.locate((frame.f_code.co_filename, frame.f_lineno) for frame in frames[:1])

    def _own_frames(self) -> list[types.FrameType]:
        return [frame for frame in stack() if self.reach.is_own(frame.f_code.co_filename)]

    @contextlib.contextmanager
    def _recorded(self, event: Event) -> Iterator[Event | None]:
        """Yields the real run's own event, in a guided twin that is still in step with it."""
        guide = self._guide.read(self._index) if self._guide else None
        guide = guide if event.is_like(guide) else None
        self.event, self._thread = event, threading.get_ident()
        try:
            yield guide
            if guide and guide.failure and not event.failure:
                # So that it takes the script's own way on from there, as the real run did.
                error = _RealRunRaisedError.like(guide.failure.type, guide.failure.message)
                self._last_error = (self._index, id(error), type(error).__name__)
                raise error
        except _RealRunRaisedError:
            raise
        except Exception as error:
            self._stage(Stage.JUDGE)
            self._note_failure(event, error)
            raise
        finally:
            self.journal.write(self._index, event)
            self.journal.ending = self.ending
            self.event, self.eagerly = None, False
            self.patches.switch(True)
            self._index += 1
            if self.run.last_event is not None and self._index > self.run.last_event:
                _exit(0)
            self._stage(None)

    def _note_failure(self, event: Event, error: BaseException) -> None:
        compiles = event.kind is Kind.CAPTURE or (event.count == 1 and "compile" in event.name)
        stage = Stage.EAGER if self.eagerly else Stage.CAPTURE if compiles else Stage.RUN
        event.failure = describe_error(error, stage)
        event.failure.location = event.failure.location or event.location
        event.excuse = excuses.of_event(error, event)
        self._last_error = (self._index, id(error), type(error).__name__)

    def step(
        self, capture: Capture, name: str, work: Callable[[], Any], rehearse: Callable[[], Any] | None = None
    ) -> Any:
        """A capture, or something done to its program. Both runs really do it."""
        event = Event(Kind.STEP if name else Kind.CAPTURE, capture.number, self._place(), name)
        with self._recorded(event), self._keeping_warnings():
            if self.run.role is Role.REHEARSAL and rehearse:
                self.eagerly = True
                try:
                    rehearse()
                except Exception as error:
                    event.example_raises = describe_error(error, Stage.EAGER)
                self.eagerly = False
                if self._index == self.run.last_event:
                    return None
            self.patches.switch(False)
            self._stage(Stage.CAPTURE)
            return work()

    def read_graph(self, read: Callable[[], Graph]) -> None:
        """Of the event that is under way."""
        if self.is_twin or self.event is None:
            return
        try:
            self.event.graphs.append(read())
        except Exception as error:
            self.ending.warnings.append(f"the graph could not be read: {headline(describe_error(error, Stage.JUDGE))}")

    def use(self, use: Use) -> Any:
        if self.event or os.getpid() != self._pid:
            is_eager = (self.is_twin if self.is_elsewhere() else self.eagerly) and not use.unjudged
            if use.capture and self.eagerly:
                use.capture.passed_on = True
            return use.eager() if is_eager else use.real()
        if self._uses >= self.run.request.model.max_calls and not self._on_examples:
            self.ending.cut_short = True
            self.finish(None)
        self._uses += 1
        event = Event(Kind.USE, location=self._place(), unjudged=use.unjudged, recipe=use.recipe)
        event.on_example = self._on_examples
        if capture := use.capture:
            capture.uses += 1
            event.capture, event.name, event.count = capture.number, capture.function, capture.uses
            event.location = event.location or capture.location
            self.examples.pop(capture.number, None)
        if capture and not use.unjudged and torch.is_grad_enabled():
            # Without the arguments, which are the script's to free.
            kept = Use(capture, Call((), {}), dict, dict, use.roots)
            self._trained = [*(other for other in self._trained if other.capture is not capture), kept][-8:]
            self._backward_passes_left = _MOST_BACKWARD_PASSES

        def variables() -> dict[str, Any]:
            return self.reach.of({"args": use.call.args, "kwargs": use.call.kwargs, **use.roots()})

        index, result = self._index, self._observed(event, use, variables)
        if event.seen.shared and not self.is_twin:
            with unnoticed():
                self._aliases.note(index, result, event.seen.shared)
        return result

    def backward(self, work: Callable[[], Any]) -> Any:
        if self.event or not self._backward_passes_left or os.getpid() != self._pid:
            return work()
        self._backward_passes_left -= 1
        capture = self._trained[-1].capture
        assert capture is not None
        event = Event(Kind.BACKWARD, capture.number, self._place(), capture.function, capture.uses)
        roots = self._script_variables(self._own_frames())

        def variables() -> dict[str, Any]:
            found = self.reach.of(roots, into_code=False)
            named = {id(item) for item in found.values() if isinstance(item, torch.Tensor)}
            for use in self._trained:
                found = {**{p: it for p, it in self.reach.of(use.roots()).items() if id(it) not in named}, **found}
            return found

        return self._observed(event, Use(capture, Call((), {}), work, work), variables)

    def _observed(self, event: Event, use: Use, variables: Variables) -> Any:
        with self._recorded(event) as guide:
            self._stage(Stage.JUDGE)
            redraws = frozenset().union(*(capture.redraws for capture in self.ending.captures))
            self._variation.prepare(use.capture.redraws if use.capture and event.kind is Kind.USE else redraws)
            recording = None
            with self._our_own_work(event):
                event.inputs = in_brief(use.model, use.call) if not self.is_twin else []
                recording = Recording(event, variables, guide)
            self.eagerly = self.is_twin and not use.unjudged
            self.patches.switch(self.eagerly)
            self._stage(Stage.EAGER if self.eagerly else Stage.RUN)
            with self._variation.around(), self._keeping_warnings():
                work = use.eager if self.eagerly else use.real
                result = self._looking.call(self._index, event, work, use.call) if self._looking else work()
                devices.synchronize()
            self._stage(Stage.JUDGE)
            with self._our_own_work(event):
                if recording:
                    earlier = {path: item for path, item in self._outputs.items() if event.kind is Kind.USE}
                    result = recording.close(result, earlier)
                if event.kind is Kind.USE:
                    self._outputs = weakref.WeakValueDictionary(plain_tensors(tensors_in(result, EARLIER)))
            return result

    @contextlib.contextmanager
    def _our_own_work(self, event: Event) -> Iterator[None]:
        """The script must never see an error of ours."""
        try:
            with unnoticed():
                yield
        except Exception as error:
            shortages.raise_if_shortage(error)
            event.unjudged = f"its values could not be read ({headline(describe_error(error, Stage.JUDGE))})"

    @contextlib.contextmanager
    def _keeping_warnings(self) -> Iterator[None]:
        show, kept = warnings.showwarning, self.ending.warnings

        def keep(message: Any, category: type[Warning], filename: str, lineno: int, *rest: Any, **more: Any) -> None:
            text = clean(f"{filename}:{lineno}: {category.__name__}: {message}")[:1000]
            kept.extend([text] * (text not in kept and len(kept) < _MOST_WARNINGS))
            show(message, category, filename, lineno, *rest, **more)

        warnings.showwarning = keep
        try:
            yield
        finally:
            warnings.showwarning = show

    def _script_variables(self, frames: list[types.FrameType]) -> dict[str, Any]:
        found = dict(vars(self._main))
        for frame in reversed(frames):
            found.update(frame.f_locals)
        return {name: item for name, item in found.items() if name.isidentifier() and not name.startswith("__")}

    def finish(self, error: BaseException | None) -> NoReturn:
        if os.getpid() != self._pid:
            _exit(int(error.code) if isinstance(error, SystemExit) and isinstance(error.code, int) else bool(error))
        ending, self.event, self.eagerly = self.ending, None, False
        self._stage(Stage.JUDGE)
        if error:
            self._note_ending(error)
        else:
            self._note_what_is_left()
            with unnoticed():
                ending.never_written = [] if ending.cut_short else self._aliases.never_written()
        self._call_examples()
        if self._looking:
            self._looking.lens.tell()
        ending.reached = True
        self.journal.ending = ending
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        _exit(0)

    def _note_ending(self, error: BaseException) -> None:
        ending = self.ending
        with contextlib.suppress(Exception):
            sys.excepthook(type(error), error, error.__traceback__)
        ending.failure = describe_error(error, Stage.LOAD)
        ending.excuse = excuses.of_script(error, self.run.request.device)
        ending.in_machinery = excuses.is_from_machinery(error, self.reach.is_own)
        if self._last_error and self._last_error[1:] in excuses.identities(error):
            ending.raised_by = self._last_error[0]
        if ending.excuse and ending.excuse.verdict is not Verdict.UNVERIFIED:
            ending.excuse.error = ending.failure

    def _note_what_is_left(self) -> None:
        if not self._uses:
            return
        frames = self._own_frames() or [frame for frame in [self._outermost] if frame]
        event = Event(Kind.END)
        with self._our_own_work(event):
            found = self.reach.of(self._script_variables(frames), into_code=False)
            Recording(event, functools.partial(next, iter([{}, found])), None).close(None, {})
        self.journal.keep("left", event)

    def _call_examples(self) -> None:
        never = (it.number for it in self.ending.captures if not it.uses and not it.passed_on)
        self.ending.uncalled = self.run.uncalled if self.run.uncalled is not None else tuple(never)
        self._on_examples = True
        for number in self.ending.uncalled:
            # Its error is on its event.
            with contextlib.suppress(Exception):
                self.examples.get(number, dict)()


class _Engine:
    """Every way to run a backward pass ends here, whatever it was imported as."""

    def __init__(self, engine: Any, watcher: Watcher) -> None:
        self._engine, self._watcher = engine, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        return self._watcher.backward(lambda: self._engine.run_backward(*args, **kwargs))


class _RealRunRaisedError(RuntimeError):
    @classmethod
    def like(cls, name: str, message: str) -> Exception:
        builtin = getattr(sys.modules["builtins"], name, RuntimeError)
        try:
            error: Exception = type(name, (cls, builtin), {})(message)
        except TypeError:
            error = type(name, (cls,), {})(message)
        return error


def stack() -> Iterator[types.FrameType]:
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back
