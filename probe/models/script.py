"""Runs a user's script as a real module. Running it again gives an independent copy, globals included."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
import re
import sys
import types
import unittest
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..contract import Fault, ModelSource
from .subject import Call, NotAvailableError, Subject


class ScriptError(Exception):
    """The script ran, but does not offer what a script must. `culprit` is the function to point at."""

    def __init__(self, message: str, culprit: object = None) -> None:
        super().__init__(message)
        self.culprit = culprit


@functools.cache
def module_name(folder: str, entry: str) -> str:
    """A script called random.py or onnx.py must not hide the module that torch is about to import.

    The first answer stands, as the script itself is a module from then on.
    """
    path = Path(folder).resolve() / entry
    name = re.sub(r"\W", "_", path.stem)
    elsewhere = [place for place in sys.path if Path(place).resolve() != path.parent]
    is_taken = name in sys.modules or name in sys.builtin_module_names
    is_free = name.isidentifier() and not is_taken and not importlib.machinery.PathFinder.find_spec(name, elsewhere)
    return name if is_free else f"script_{name}"


def imported_first(folder: str, entry: str) -> list[str]:
    """Such as `profile`, which torch imports, where the script has a profile.py beside it."""
    root = Path(folder).resolve()
    places = {root, (root / entry).parent, *(Path(place) for place in sys.path if place.startswith(f"{root}/"))}
    beside = {path.stem for place in places for path in place.glob("*") if path != root / entry}
    files = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in beside}
    return sorted(name for name, file in files.items() if file and not str(file).startswith(f"{root}/"))


class Script:
    def __init__(self, folder: str, source: ModelSource) -> None:
        entry = source.entry or ""
        self._folder = Path(folder).resolve()
        self._working_folder = self._folder / source.working_folder
        self._path = self._folder / entry
        self._name = module_name(folder, entry)
        hides_another = self._path.stem.isidentifier() and self._name != self._path.stem
        # A project's folders are on the path already.
        for place in () if source.import_paths else dict.fromkeys([str(self._folder), str(self._path.parent)]):
            sys.path[:] = [entry for entry in sys.path if entry != place]
            sys.path.insert(len(sys.path) if hides_another else 0, place)
        sys.argv = [str(self._path)]
        importlib.invalidate_caches()
        self._installed = set(sys.modules)

    def modules(self) -> list[types.ModuleType]:
        """The script and whichever of its sibling modules it has imported."""
        return [sys.modules[name] for name in self._module_names()]

    def _module_names(self) -> list[str]:
        names = []
        # `__main__` is the user's once a script has lent its model.
        for name in sys.modules.keys() - (self._installed - {"__main__"}):
            attributes = getattr(sys.modules[name], "__dict__", {})
            file = attributes.get("__file__")
            # A namespace package has no file, and would keep the old copies of its modules as attributes.
            places = (
                [file] if file else list(getattr(attributes.get("__spec__"), "submodule_search_locations", ()) or ())
            )
            compiled = str(file).endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))
            if not compiled and any(str(place).startswith(f"{self._folder}/") for place in places):
                names.append(name)
        return sorted(names)

    def forget(self) -> None:
        """Lets go of the last run's model. dynamo keeps the module that it came from."""
        getattr(sys.modules.get(self._name), "__dict__", {}).pop("model", None)
        for name in self._module_names():
            del sys.modules[name]

    def run(self) -> Subject:
        self.forget()
        os.chdir(self._working_folder)
        loader = importlib.machinery.SourceFileLoader(self._name, str(self._path))
        spec = importlib.util.spec_from_file_location(self._name, self._path, loader=loader)
        assert spec is not None
        module = sys.modules[self._name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
        except unittest.SkipTest as skip:
            raise NotAvailableError(str(skip) or "the script skips this environment", Fault.MACHINE) from skip
        return _subject(vars(module))


def _subject(names: dict[str, Any]) -> Subject:
    if "model" not in names:
        raise ScriptError("the script defines no `model` (a module or a function)")
    model, inputs, others = names["model"], names.get("inputs"), names.get("other_inputs")
    if isinstance(model, type):
        raise ScriptError(f"`model` is the class {model.__name__}; it must be an instance or a function")
    if not callable(model):
        raise ScriptError(f"`model` must be a module or a function, not {type(model).__name__}")
    if inputs is None:
        raise ScriptError("the script defines no `inputs()` (a function that returns `(args, kwargs)`)")
    for name, value in (("inputs", inputs), ("other_inputs", others)):
        if value is not None and not callable(value):
            raise ScriptError(f"`{name}` must be a function that returns `(args, kwargs)`, not {type(value).__name__}")

    def other_calls() -> list[Call]:
        found = others() if others else None
        if found is None:
            return []
        several = isinstance(found, (list, tuple, types.GeneratorType)) and not _is_pair(found)
        pairs = list(found) if several else [found]
        if not all(map(_is_pair, pairs)):
            raise ScriptError(
                f"other_inputs() must return `(args, kwargs)` or a list of such pairs, not {_outline(found)}", others
            )
        return [Call(tuple(args), kwargs) for args, kwargs in pairs]

    def example() -> Call:
        found = inputs()
        if not _is_pair(found):
            raise ScriptError(
                f"inputs() must return `(args, kwargs)`, such as `(x,), {{}}`, not {_outline(found)}", inputs
            )
        return Call(tuple(found[0]), found[1])

    return Subject(model, example, other_calls, names.get("dynamic_shapes"))


def _is_pair(value: Any) -> bool:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        return False
    return isinstance(value[0], (tuple, list)) and isinstance(value[1], Mapping)


def _outline(value: Any) -> str:
    if isinstance(value, (tuple, list)):
        return "(" + ", ".join(type(item).__name__ for item in value[:4]) + ")"
    return type(value).__name__
