"""Acts on a module once it is imported. Nothing here imports torch."""

from __future__ import annotations

import importlib.abc
import sys
from collections.abc import Callable
from typing import Any


class _ImportHook(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, then: Callable[[Any], object]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name:
            return None
        # Asking whether a module exists does not import it, so the hook stays.
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        self._name = ""
        try:
            spec: Any = next(filter(None, others), None)
        finally:
            self._name = name
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_then(module: Any) -> None:
            execute(module)
            if module.__name__ == name and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._then(module)

        spec.loader.exec_module = execute_then
        return spec


def when_imported(name: str, then: Callable[[Any], object]) -> None:
    """Importing it now would change what the script's own imports do."""
    if name in sys.modules:
        then(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportHook(name, then))
