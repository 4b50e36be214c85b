"""Writes the lines that make one of a script's submodules the model, with the inputs that it really gets."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import sys
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import torch

from .. import devices, locations
from ..backends import strategy_of
from ..contract import CellRequest, Extract, Progress, Stage
from ..models.copies import Copies, Copy
from ..models.seeds import seed_all
from ..models.subject import Call
from ..models.tensors import Converter
from ..source import places
from ..source.literals import UnwritableError, bracketed, literal
from . import outputs

_MOST_OTHER_CALLS = 2


def extract(request: CellRequest, path: str, progress: Progress) -> Extract:
    locations.set_folder(request.folder)
    devices.prepare(request.device)
    progress(Stage.LOAD)
    with _noting_constructors() as built_with:
        made = Copies(request, strategy_of(request.backend).adapt).fresh(move=False)
    names = places.script_globals(made.model, made.modules, request.model.entry)
    expression, module = next((place, item) for name, place, item in places.submodules(names) if name == path)
    progress(Stage.EAGER)
    found = Extract(_calls(made, module), f"model = {expression}")
    with contextlib.suppress(UnwritableError, KeyError):
        _Builder(names, found).build(module, built_with[id(module)][1])
    return found


@contextlib.contextmanager
def _noting_constructors() -> Iterator[dict[int, tuple[Any, Call]]]:
    """A module's own `__init__` has its arguments in the frames that call `Module.__init__`."""
    built_with: dict[int, tuple[Any, Call]] = {}
    original = torch.nn.Module.__init__

    def noting(module: Any, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        frame: Any = sys._getframe(1)
        while frame and frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is module:
            given = inspect.getargvalues(frame)
            named = {name: given.locals[name] for name in given.args[1:] if name in given.locals}
            rest = given.locals.get(given.varargs or "", ())
            call = Call((*named.values(), *rest), {}) if rest else Call((), named)
            built_with[id(module)] = (
                module,
                Call(call.args, {**call.kwargs, **given.locals.get(given.keywords or "", {})}),
            )
            frame = frame.f_back

    with mock.patch.object(torch.nn.Module, "__init__", noting):
        yield built_with


def _calls(made: Copy, module: Any) -> str:
    """`inputs` and `other_inputs`: its first call within the example, and within the script's other calls."""
    seen: list[Call] = []
    copier = Converter(lambda tensor: tensor.detach().clone())
    module.register_forward_pre_hook(
        lambda _, *call: seen.append(copier.call(_without_caches(*call))), with_kwargs=True
    )
    own = [call for index, (trial, call) in enumerate(made.plan.calls.items()) if not index or trial.number]
    written = []
    for call in own[: 1 + _MOST_OTHER_CALLS]:
        seen.clear()
        seed_all(0)
        with torch.no_grad(), contextlib.suppress(Exception):
            made.function(*call.args, **call.kwargs)
        written += [f"{literal(tuple(first.args))}, {literal(dict(first.kwargs))}" for first in seen[:1]]
    example, *others = written
    listed = others[0] if len(others) == 1 else bracketed("[", (f"({each})" for each in others), "]")
    bodies = {"inputs": example, "other_inputs": listed}
    return "\n".join(
        f"def {name}():\n{textwrap.indent(f'return {body}', '    ')}" for name, body in bodies.items() if body != "[]"
    )


def _without_caches(args: Any, kwargs: Any) -> Call:
    def kept(value: Any) -> Any:
        return None if outputs.is_cache(value) else value

    return Call(tuple(map(kept, args)), {name: kept(value) for name, value in kwargs.items()})


class _Builder:
    """Writes the constructor's call, and whatever that needs."""

    def __init__(self, names: Mapping[str, Any], found: Extract) -> None:
        self._names = {id(item): name for name, item in names.items() if not isinstance(item, places.PLAIN)}
        self._found = found
        self._lines: list[str] = []

    def build(self, module: Any, call: Call) -> None:
        cls = type(module)
        defaults = {name: each.default for name, each in inspect.signature(cls.__init__).parameters.items()}
        named = {name: value for name, value in call.kwargs.items() if value is not defaults.get(name, NotImplemented)}
        arguments = [*map(self._source, call.args), *(f"{name}={self._source(item)}" for name, item in named.items())]
        construction = bracketed(f"model = {self._source(cls)}(", arguments, ")")
        self._found.built = "\n".join([*self._lines, construction])
        home = sys.modules[cls.__module__]
        if "site-packages" in (home.__file__ or "") and not cls.__module__.startswith("torch."):
            with contextlib.suppress(OSError):
                self._found.library = {cls.__module__: inspect.getsource(home)}

    def _source(self, value: Any) -> str:
        if hasattr(value, "to_dict") and hasattr(value, "model_type"):
            return self._config(value)
        if isinstance(value, type) or inspect.isroutine(value):
            return self._definition(value)
        if id(value) in self._names:
            return self._names[id(value)]
        if dataclasses.is_dataclass(value):
            fields = (f"{each.name}={self._source(getattr(value, each.name))}" for each in dataclasses.fields(value))
            return bracketed(f"{self._definition(type(value))}(", fields, ")")
        return literal(value)

    def _definition(self, item: Any) -> str:
        name, home = item.__name__, sys.modules.get(item.__module__ or "")
        for spelled, owner in (("torch.nn", torch.nn), ("torch.nn.functional", torch.nn.functional), ("torch", torch)):
            if getattr(owner, name, None) is item:
                return f"{spelled}.{name}"
        if id(item) in self._names and "site-packages" not in (getattr(home, "__file__", None) or ""):
            return self._names[id(item)]
        if getattr(home, name, None) is not item:
            raise UnwritableError(name)
        self._lines.append(f"from {item.__module__} import {name}")
        return str(name)

    def _config(self, config: Any) -> str:
        from .repro.architecture import config_lines

        self._definition(type(config))
        self._lines += config_lines(config)
        for name in ("_attn_implementation", "_experts_implementation"):
            if isinstance(chosen := getattr(config, name, None), str):
                self._lines.append(f"config.{name} = {literal(chosen)}")
        for name, value in vars(config).items():
            if type(value) in places.PLAIN:
                self._found.settings[name] = literal(value)
        return "config"
