"""torch.export and its forerunners, with decompositions, saving and loading."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...backends.needs import export_takes_functions
from ...contract.backends import NUMPY
from ...graphs.fx import read_fx
from ...importing import when_imported
from ...models.subject import Call
from ..watcher import Watcher
from .arguments import arguments_of, digest_of, example_of, first_of
from .callers import users_code
from .fx import add_module, text_of
from .programs import EDITED, Program, Programs

_EXPORTERS = ("export", "export_for_training", "export_for_inference", "draft_export", "capture_pre_autograd_graph")


def watch(watcher: Watcher, programs: Programs) -> None:
    exports = _Exports(watcher, programs)
    programs.fingerprints.append(lambda thing: text_of(thing.graph) if _is_exported(thing) else None)

    def watch_package(package: Any) -> None:
        for name in _EXPORTERS:
            programs.around(package, name, functools.partial(exports.export, f"{package.__name__}.{name}"))
        programs.around(package, "save", exports.save)
        programs.around(package, "load", exports.load)
        programs.around(package, "unflatten", functools.partial(exports.derive, "torch.export.unflatten"))
        if kind := getattr(package, "ExportedProgram", None):
            for name in ("module", "run_decompositions", "to_core_aten"):
                programs.around(kind, name, functools.partial(exports.derive, name))
            if export_takes_functions():
                watcher.patches.put(kind, "__call__", exports.calling)

    when_imported("torch.export", watch_package)
    when_imported("torch._export", watch_package)


def _is_exported(thing: Any) -> bool:
    return type(thing).__name__ == "ExportedProgram"


class _Exports:
    def __init__(self, watcher: Watcher, programs: Programs) -> None:
        self._watcher, self._programs = watcher, programs

    def export(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        given = Call(args, kwargs)
        arguments = arguments_of(function, given)
        example = example_of(arguments.get("args"), arguments.get("kwargs"))

        def keep(result: Any, program: Program) -> None:
            program.in_place = True
            self._add(result, program)
            is_exported = _is_exported(result)
            self._watcher.read_graph(lambda: read_fx(result.graph_module, result) if is_exported else read_fx(result))

        redraws = frozenset({NUMPY} if arguments.get("strict", True) else ())
        return self._programs.capture(name, function, given, first_of(arguments), example, keep, redraws=redraws)

    def _add(self, thing: Any, program: Program) -> None:
        if not _is_exported(thing):
            add_module(self._watcher, self._programs, thing, program, restore=bool(program.recipe.get("loaded")))
            return
        self._programs.add(thing, program)

        def on_example(call: Call) -> None:
            (thing if export_takes_functions() else thing.module())(*call.args, **call.kwargs)

        self._programs.offer_example(program, on_example)

    def derive(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        arguments = list(arguments_of(function, Call(args, kwargs)).values())
        source = self._programs.current(arguments[0] if arguments else None)
        if source is None:
            return function(*args, **kwargs)
        rules = [rule for table in arguments[1:] if isinstance(table, dict) for rule in table.values()]
        rules += [rule for table in arguments[1:] for rule in getattr(table, "decomp_table", {}).values()]
        unjudged = EDITED if any(users_code(self._watcher, rule) for rule in rules) else source.unjudged

        def keep(result: Any) -> None:
            source.stand_in.follow_original()
            self._add(result, source.another(unjudged=unjudged, recipe=dict(source.recipe)))
            if name != "run_decompositions":
                # Its tensors are the file's from here on.
                source.recipe.pop("loaded", None)

        return self._programs.step(source, name, lambda: function(*args, **kwargs), keep)

    def save(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        thing, file, *_ = [*arguments_of(function, Call(args, kwargs)).values(), None, None]
        program = self._programs.current(thing)
        if program is None:
            return function(*args, **kwargs)

        def keep(_: object) -> None:
            self._programs.saved(None, program, digest_of(file))

        return self._programs.step(program, "torch.export.save", lambda: function(*args, **kwargs), keep)

    def load(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        saved = self._programs.files.get(digest_of(first_of(arguments_of(function, Call(args, kwargs)))))
        if saved is None:
            return function(*args, **kwargs)

        def keep(loaded: Any) -> None:
            self._add(loaded, saved.another(own_tensors=True, recipe={**saved.recipe, "loaded": True}))

        return self._programs.step(saved, "torch.export.load", lambda: function(*args, **kwargs), keep)

    def calling(self, call_program: Callable[..., Any]) -> Callable[..., Any]:
        """Up to torch 2.2, an exported program is called itself."""

        def call(thing: Any, /, *args: Any, **kwargs: Any) -> Any:
            program = self._programs.current(thing)
            real = functools.partial(call_program, thing, *args, **kwargs)
            original = program.stand_in.model if program else real
            return self._programs.call(
                None, program, Call(args, kwargs), real, lambda it: original(*it.args, **it.kwargs)
            )

        return call
