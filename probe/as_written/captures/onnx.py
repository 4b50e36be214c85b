"""Both ONNX exporters, and the onnxruntime sessions that run their files."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from ...contents import onnx_digest, onnx_model_in
from ...contract.backends import NUMPY, TORCH
from ...graphs.onnx import noting_onnx_sources, read_onnx
from ...importing import when_imported
from ...models.subject import Call
from ..watcher import Watcher
from . import onnx_feeds
from .arguments import arguments_of, example_of, first_of
from .programs import Program, Programs

_UNMATCHED = "the session's inputs cannot be told from the model's arguments: give the exporter `input_names`"
_OTHER_WEIGHTS = "it feeds the session weights, so eager is no reference for it"
_BOUND = "it runs the session on onnxruntime's own buffers, which are not compared"


def watch(watcher: Watcher, programs: Programs) -> None:
    exports = _Exports(watcher, programs)

    def watch_exporters(package: Any) -> None:
        for name in ("export", "dynamo_export"):
            programs.around(package, name, functools.partial(exports.export, f"torch.onnx.{name}"))

    def watch_runtime(runtime: Any) -> None:
        programs.around(runtime.InferenceSession, "__init__", exports.open_session)
        for name in ("run", "run_with_iobinding", "run_with_ort_values"):
            programs.around(runtime.InferenceSession, name, functools.partial(exports.run, name))

    when_imported("torch.onnx", watch_exporters)
    when_imported("onnxruntime", watch_runtime)


class _Exports:
    def __init__(self, watcher: Watcher, programs: Programs) -> None:
        self._watcher, self._programs = watcher, programs
        self._sessions: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()
        # Of the latest export.
        self._sources: dict[str, str] = {}

    def export(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        given = Call(args, kwargs)
        arguments = arguments_of(function, given)
        example = example_of(arguments.get("args", arguments.get("model_args")), arguments.get("kwargs"))
        if isinstance(arguments.get("args"), list) and not arguments.get("dynamo"):
            # The older exporter takes a list for one argument.
            example = Call((arguments["args"],), example.kwargs)
        if example.args and type(example.args[-1]) is dict and not example.kwargs and not arguments.get("dynamo"):
            example = onnx_feeds.with_keywords_apart(first_of(arguments), example)
        has_example = bool(example.args or example.kwargs)

        def keep(result: Any, program: Program) -> None:
            is_legacy = not hasattr(result, "model_proto")
            if program.example:
                program.example = Call(*onnx_feeds.with_tensors_apart((program.example.args, program.example.kwargs)))
            mode = getattr(arguments.get("training"), "name", "EVAL")
            if is_legacy and mode != "PRESERVE" and self._watcher.is_twin and program.stand_in.is_module:
                with contextlib.suppress(NotImplementedError):
                    program.stand_in.model.train(mode == "TRAINING")
            program.recipe.update(legacy=is_legacy, given_names=list(arguments.get("input_names") or ()))
            if not is_legacy:
                self._watch_result(result, program)
            written = arguments.get("f")
            self._note(
                onnx_model_in(written) if written is not None else result.model_proto, program, written, read=True
            )

        traits: dict[str, Any] = {"redraws": frozenset({NUMPY, TORCH}), "own_tensors": True}
        target = first_of(arguments)
        self._sources.clear()
        with noting_onnx_sources(self._sources):
            return self._programs.capture(
                name, function, given, target, example if has_example else None, keep, **traits
            )

    def _note(self, model: Any, program: Program, file: Any = None, *, read: bool = False) -> None:
        if model is None:
            return
        # The script may remove its own file before it ends.
        kept, digest = Path(tempfile.mkdtemp(dir=self._watcher.run.folder), "model.onnx"), onnx_digest(model)
        # Two exports may give one graph, and then only their files tell them apart.
        for key in (digest, (digest, _path_of(file)), (digest, _path_of(kept))):
            self._programs.files[key] = program
        importlib.import_module("onnx").save(model, str(kept), save_as_external_data=model.ByteSize() > 1 << 30)
        if read:
            self._watcher.read_graph(lambda: read_onnx(str(kept), self._sources))
        self._programs.offer_example(program, functools.partial(self._on_example, kept, program))

    def _watch_result(self, result: Any, program: Program) -> None:
        programs = self._programs
        programs.add(result, program)
        # Whether the script has edited it shows in what it serialises to.
        programs.files[onnx_digest(result.model_proto)] = program

        def optimise(function: Callable[..., Any], thing: Any, /, *args: Any, **kwargs: Any) -> Any:
            known = programs.files.get(onnx_digest(thing.model_proto))
            if known is None:
                return function(thing, *args, **kwargs)
            work = functools.partial(function, thing, *args, **kwargs)
            return programs.step(known, function.__name__, work, lambda _: self._note(thing.model_proto, known))

        def save(function: Callable[..., Any], thing: Any, file: Any, /, *args: Any, **kwargs: Any) -> Any:
            known = programs.files.get(onnx_digest(thing.model_proto))
            if known is None:
                return function(thing, file, *args, **kwargs)
            work = functools.partial(function, thing, file, *args, **kwargs)
            return programs.step(known, "save", work, lambda _: self._note(onnx_model_in(file), known, file))

        def call(function: Callable[..., Any], thing: Any, /, *args: Any, **kwargs: Any) -> Any:
            known = programs.files.get(onnx_digest(thing.model_proto))

            def eager(given: Call) -> tuple[Any, ...]:
                assert known is not None
                return tuple(map(torch.as_tensor, _flat_outputs(known, given)))

            return programs.call(None, known, Call(args, kwargs), lambda: function(thing, *args, **kwargs), eager)

        for name, handle in {"optimize": optimise, "save": save, "__call__": call}.items():
            programs.around(type(result), name, handle)

    def _on_example(self, file: Path, program: Program, example: Call) -> None:
        try:
            runtime = importlib.import_module("onnxruntime")
        except ImportError:
            return
        session = runtime.InferenceSession(str(file), providers=["CPUExecutionProvider"])
        places = onnx_feeds.places_of(session.get_inputs(), program)
        if places is not None:
            session.run(None, onnx_feeds.feed_of(session.get_inputs(), places, program))

    def open_session(self, function: Callable[..., Any], session: Any, /, *args: Any, **kwargs: Any) -> None:
        model = args[0] if args else kwargs.get("path_or_bytes")
        files, digest = self._programs.files, onnx_digest(onnx_model_in(model))
        saved = files.get((digest, _path_of(model))) or files.get(digest)
        if saved is None:
            function(session, *args, **kwargs)
            return

        def keep(_: object) -> None:
            self._sessions[session] = saved

        self._programs.step(saved, "onnxruntime.InferenceSession", lambda: function(session, *args, **kwargs), keep)

    def run(self, method: str, function: Callable[..., Any], session: Any, /, *args: Any, **kwargs: Any) -> Any:
        program, real = self._sessions.get(session), functools.partial(function, session, *args, **kwargs)
        arguments = arguments_of(function, Call((session, *args), kwargs))
        feed = onnx_feeds.arrays_of(arguments.get("input_feed") or {}, session.get_inputs())
        if program is None:
            return self._programs.pass_through(real)
        places = onnx_feeds.places_of(session.get_inputs(), program)
        if method != "run" or places is None or not all(hasattr(value, "__array__") for value in feed.values()):
            unjudged = _UNMATCHED if places is None else _BOUND
            return self._programs.pass_through(real, program, unjudged)
        if any(weight.name in feed for weight in session.get_overridable_initializers()):
            return self._programs.pass_through(real, program, _OTHER_WEIGHTS)
        outputs, wanted = session.get_outputs(), arguments.get("output_names")
        fed = onnx_feeds.places_fed(feed, places, program)
        has_names = set(wanted or ()) <= {output.name for output in outputs}

        def eager(_: Call) -> list[Any]:
            if fed is None or not has_names or not onnx_feeds.has_declared_types(session.get_inputs(), feed):
                # The mistake is the script's, and the session says so best.
                return list(real())
            found = _flat_outputs(program, onnx_feeds.call_of(feed, fed, program), [it.type for it in outputs])
            arrays = [onnx_feeds.as_array(item, output.type) for item, output in zip(found, outputs)]
            by_name = dict(zip((output.name for output in outputs), arrays))
            if len(found) != len(outputs):
                return [onnx_feeds.as_array(item, "") for item in found]
            return [by_name[name] for name in wanted] if wanted else arrays

        program.recipe["positions"] = onnx_feeds.positions_of(fed or places, program)
        return self._programs.call(None, program, Call((), dict(feed)), real, eager)


def _flat_outputs(program: Program, call: Call, declared: Sequence[str] = ()) -> list[Any]:
    with torch.no_grad():
        return onnx_feeds.outputs_of(program.stand_in.model(*call.args, **call.kwargs), declared)


def _path_of(file: Any) -> str:
    return os.path.realpath(file) if isinstance(file, (str, os.PathLike)) else ""
