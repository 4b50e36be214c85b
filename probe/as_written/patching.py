"""Replaces functions however they were imported, and puts them back while torch itself must see them."""

from __future__ import annotations

import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

_ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self.are_on = True
        # By owner, which may be a class that lives only as long as one program.
        self._places: weakref.WeakKeyDictionary[Any, dict[str, tuple[Any, Any]]] = weakref.WeakKeyDictionary()
        self._renamed: dict[int, tuple[Any, Any]] = {}

    def put(self, owner: Any, name: str, make: Callable[[Any], Any]) -> None:
        """`make` gives the replacement for what is there. A release that lacks the name goes on lacking it."""
        places, own = self._places.setdefault(owner, {}), vars(owner).get(name, _ABSENT)
        if (name in places and any(own is each for each in places[name])) or not hasattr(owner, name):
            return
        original = getattr(owner, name)
        replacement = self._renamed[id(original)][1] if id(original) in self._renamed else make(original)
        places[name] = (own, replacement)
        if not isinstance(owner, type):
            self._renamed[id(original)] = (original, replacement)
        if self.are_on:
            setattr(owner, name, replacement)

    def unpatched(self, function: Any) -> Any:
        """For a method that was looked up while a replacement stood in its class."""
        for kind in type(function.__self__).__mro__ if type(function) is types.MethodType else ():
            if any(new is function.__func__ for _, new in self._places.get(kind, {}).values()):
                return types.MethodType(getattr(function.__func__, "__wrapped__", function.__func__), function.__self__)
        return function

    def reach_earlier_imports(self) -> None:
        """For `from torch.jit import trace`, in libraries that were imported before the script began."""
        for module_name, module in list(sys.modules.items()):
            if module_name.partition(".")[0] != "torch" and type(module) is type(sys):
                for name, item in list(vars(module).items()):
                    if id(item) in self._renamed and module not in self._places:
                        setattr(module, name, self._renamed[id(item)][1])

    def switch(self, on: bool) -> None:
        """What the script has patched in its turn is left alone."""
        if on == self.are_on:
            return
        self.are_on = on
        for owner, places in list(self._places.items()):
            for name, (original, replacement) in places.items():
                old, new = (original, replacement) if on else (replacement, original)
                if vars(owner).get(name, _ABSENT) is not old:
                    continue
                if new is _ABSENT:
                    delattr(owner, name)
                else:
                    setattr(owner, name, new)
