"""What the families share: which object or file is whose program, and how one is captured and called."""

from __future__ import annotations

import contextlib
import functools
import re
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ...devices import autocast_now
from ...models.subject import Call
from ...models.tensors import Converter, call_tensors
from ..events import Capture, Journal
from ..recording import unnoticed
from ..stand_ins import StandIn, without_leaks
from ..variables import marks
from ..watcher import Use, Watcher
from .arguments import options_of
from .callers import is_called_by_torch

EDITED = "the script edits this program's graph, so eager is no reference for it"
UNKNOWN = (
    "it calls a program that is not as a capture here left it (edited, quantised or from a file), "
    "so eager is no reference for it"
)
_LARGEST_EXAMPLE = 1 << 24


@dataclass
class Program:
    capture: Capture
    stand_in: StandIn
    example: Call | None = None
    grad_enabled: bool = True
    unjudged: str = ""
    # What its graph was when the capture left it.
    fingerprint: object = None
    # A buffer that `forward` rebinds is written to instead.
    in_place: bool = False
    # Turns a call of the program into one of the original.
    translate: Callable[[Call], Call] = lambda call: call
    recipe: dict[str, Any] = field(default_factory=dict)

    def another(self, *, own_tensors: bool = False, **changes: Any) -> Program:
        return replace(self, stand_in=self.stand_in.another(own_tensors=own_tensors), **changes)


class Programs:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._objects: dict[int, tuple[weakref.ref[Any], Program]] = {}
        # By a digest of their contents, as a file may be moved, or held in memory.
        self.files: dict[object, Program] = {}
        # Each gives an object's fingerprint, or None if it is not of its family.
        self.fingerprints: list[Callable[[Any], object]] = []
        self._stand_ins: weakref.WeakSet[StandIn] = weakref.WeakSet()
        self._called_with: weakref.WeakKeyDictionary[Any, Call] = weakref.WeakKeyDictionary()
        self._depth = 0
        watcher.state_of = self._state_of
        if watcher.is_twin:
            watcher.patches.put(torch.nn.Module, "__call__", self._noting_eager_calls)

    def of(self, thing: Any) -> Program | None:
        reference, program = self._objects.get(id(thing), (lambda: None, None))
        return program if reference() is thing else None

    def current(self, thing: Any) -> Program | None:
        """It is marked if the script has changed its graph."""
        program = self.of(thing)
        if program and program.fingerprint != self._fingerprint(thing):
            program.unjudged = EDITED
        return program

    def _fingerprint(self, thing: Any) -> object:
        return next(filter(None, (fingerprint(thing) for fingerprint in self.fingerprints)), None)

    def add(self, thing: Any, program: Program, *, restore: bool = False) -> None:
        key = id(thing)
        self._objects[key] = (weakref.ref(thing, lambda _: self._objects.pop(key, None)), program)
        program.fingerprint = self._fingerprint(thing)
        self._stand_ins.add(program.stand_in)
        if isinstance(thing, torch.nn.Module):
            with unnoticed():
                program.stand_in.bind(thing, restore=restore)

    def _state_of(self, module: Any) -> dict[str, Any] | None:
        program = self.of(module)
        return program.stand_in.state(module) if program else None

    def around(self, owner: Any, name: str, handle: Callable[..., Any]) -> None:
        """`handle` gets the function and its arguments, when the script or a library calls it and torch does not."""

        def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(function)
            def watched(*args: Any, **kwargs: Any) -> Any:
                if self._watcher.event or is_called_by_torch() or self._watcher.is_elsewhere():
                    return function(*args, **kwargs)
                return handle(function, *args, **kwargs)

            return watched

        self._watcher.patches.put(owner, name, wrap)

    def capture(
        self,
        name: str,
        function: Callable[..., Any],
        given: Call,
        target: Any,
        example: Call | None,
        keep: Callable[[Any, Program], object],
        *,
        own_tensors: bool = False,
        **traits: Any,
    ) -> Any:
        """Makes the script's call. `keep` is given what that returns, to note it as the program."""
        watcher = self._watcher
        capture = watcher.new_capture(name, options_of(function, given), **traits)
        made: list[Program] = []

        def prepare() -> Program:
            if not made:
                with unnoticed():
                    made.append(self._program_for(capture, target, example, own_tensors))
                made[0].grad_enabled = torch.is_grad_enabled()
                made[0].stand_in.autocast = {**made[0].stand_in.autocast, **autocast_now()}
            return made[0]

        def work() -> Any:
            program = prepare()
            with without_leaks(target) if watcher.is_twin else contextlib.nullcontext():
                result = function(*given.args, **given.kwargs)
            keep(result, program)
            return result

        def rehearse() -> None:
            if call := prepare().example:
                made[0].stand_in.model(*call.args, **call.kwargs)

        return watcher.step(capture, "", work, rehearse)

    def _program_for(self, capture: Capture, target: Any, example: Call | None, own_tensors: bool) -> Program:
        if source := self.current(target):
            source.capture.passed_on = True
            source.stand_in.follow_original()
            source.stand_in.follow(target)
            program = source.another(own_tensors=own_tensors, capture=capture, recipe=dict(source.recipe))
            program.example = _copied(example) or source.example
        else:
            # A graph that the script built or transformed is an ordinary model to the next capture.
            stand_in = StandIn(target, runs=self._watcher.is_twin, own_tensors=own_tensors)
            program = Program(capture, stand_in, _copied(example), recipe={"capture": capture.number})
            if isinstance(target, torch.jit.ScriptModule):
                program.unjudged = UNKNOWN
        if program.example is None and isinstance(target, torch.nn.Module):
            program.example = self._called_with.get(target)
        program.recipe["as_it_was"] = program.recipe.get("as_it_was") or own_tensors
        return program

    def step(self, program: Program, name: str, work: Callable[[], Any], keep: Callable[[Any], object]) -> Any:
        def work_and_keep() -> Any:
            result = work()
            keep(result)
            return result

        return self._watcher.step(program.capture, name, work_and_keep)

    def saved(self, thing: Any, program: Program, digest: object) -> None:
        with unnoticed():
            program.stand_in.follow_original()
            program.stand_in.follow(thing)
            self.files[digest] = program.another(own_tensors=True, recipe={**program.recipe, "as_it_was": True})

    def offer_example(self, program: Program, call_it: Callable[[Call], object]) -> None:
        """For the case that the script never calls it. A later form of the program takes an earlier one's place."""
        watcher, number = self._watcher, program.capture.number

        def on_example() -> None:
            program.stand_in.original, original = None, program.stand_in.original
            example = program.example
            if program.capture.function.endswith(("script", "symbolic_trace", "Tracer.trace", "freeze")):
                example = self._example_from_the_twin(number, example or self._called_with.get(original or self))
            if example:
                with torch.set_grad_enabled(program.grad_enabled):
                    call_it(_copied(example) or example)

        if not program.capture.uses:
            watcher.examples[number] = on_example

    def _example_from_the_twin(self, number: int, example: Call | None) -> Call | None:
        """These captures take no example. The first twin saw how the script called the original."""
        shared = Journal(self._watcher.run.folder.parent)
        if self._watcher.run.uncalled is None and example:
            shared.keep(f"example {number}", example)
        kept: Call | None = shared.kept(f"example {number}")
        return kept

    def call(
        self, thing: Any, program: Program | None, call: Call, real: Callable[[], Any], eager: Callable[[Call], Any]
    ) -> Any:
        """`thing` holds the program's state, if that can be seen."""
        if program is None:
            return self.pass_through(real)
        stand_in = program.stand_in

        def eagerly() -> Any:
            with unnoticed():
                stand_in.follow_original()
                if (newly_set := stand_in.follow(thing)) and self._watcher.event:
                    self._watcher.event.recipe["set"] = newly_set
            with self._noting_what_is_dropped(program, call), stand_in.as_captured():
                result = eager(program.translate(call))
            with unnoticed():
                stand_in.hand_back(thing, in_place=program.in_place)
            return result

        roots: Any = (lambda: {"model": thing}) if isinstance(thing, torch.nn.Module) else dict
        recipe = {**program.recipe, "training": getattr(stand_in.model, "training", None)}
        return self._watcher.use(Use(program.capture, call, real, eagerly, roots, thing, program.unjudged, recipe))

    def pass_through(self, real: Callable[[], Any], program: Program | None = None, why: str = UNKNOWN) -> Any:
        """A call for which eager is no reference."""
        return self._watcher.use(Use(program.capture if program else None, Call((), {}), real, real, unjudged=why))

    @contextlib.contextmanager
    def _noting_what_is_dropped(self, program: Program, call: Call) -> Iterator[None]:
        def plain_values() -> dict[str, Any]:
            with unnoticed():
                found = self._watcher.reach.of({"model": program.stand_in.model})
                state = {f"model.{name}" for name in program.stand_in.names}
                return marks({path: item for path, item in found.items() if _is_loose(path, item, state)})

        event, before = self._watcher.event, plain_values()
        yield
        changed = [path for path, mark in plain_values().items() if before.get(path, ()) != mark]
        if event:
            event.recipe["training"] = getattr(program.stand_in.model, "training", None)
            # TorchScript keeps a module's own attributes.
            kept = r"(\w+\()?model\." if program.capture.function.endswith("script") else "\0"
            event.dropped = event.dropped or next((path for path in changed if not re.match(kept, path)), "")

    def _noting_eager_calls(self, call_module: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(call_module)
        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self._watcher.event or type(module).__eq__ is not torch.nn.Module.__eq__:
                return call_module(module, *args, **kwargs)
            following = [stand_in for stand_in in self._stand_ins if stand_in.original is module]
            for stand_in in following:
                stand_in.follow_original()
            if not self._depth and module not in self._called_with:
                given = Call(args, kwargs)
                with contextlib.suppress(Exception), unnoticed():
                    if sum(item.numel() for item in call_tensors(given).values()) < _LARGEST_EXAMPLE:
                        self._called_with[module] = _copied(given) or given
            self._depth += 1
            try:
                return call_module(module, *args, **kwargs)
            finally:
                self._depth -= 1
                for stand_in in following:
                    stand_in.excuse_original()

        return call


def _is_loose(path: str, item: Any, state: set[str]) -> bool:
    return path.removesuffix(".grad") not in state and not isinstance(item, torch.nn.Parameter)


def _copied(call: Call | None) -> Call | None:
    try:
        return call and Converter(lambda tensor: tensor.detach().clone()).call(call)
    except Exception:
        # The script's own objects then serve.
        return call
