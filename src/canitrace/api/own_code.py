"""Tells the caller's own modules from installed ones, and which of them a function imports. It imports none."""

import dis
import importlib.machinery
import importlib.util
import re
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

# A checkout of one of these is the environment, and not the caller's code.
_NEVER_OWN = ("torch", "transformers", "canitrace", "cloudpickle")
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")


def is_own(module: Any) -> bool:
    """Whether it is the caller's, which no other process can be trusted to import as it now is."""
    attributes = vars(module) if isinstance(module, types.ModuleType) else {}
    name, file = str(attributes.get("__name__")), attributes.get("__file__")
    if name == "__main__":
        return True
    if is_namespace(module):
        # Its path is worked out from its parent's, which may be gone.
        with suppress(KeyError, AttributeError):
            return _lies_with_the_caller(name, attributes["__path__"])
    return isinstance(file, str) and file.endswith(".py") and _lies_with_the_caller(name, [file])


def is_namespace(module: Any) -> bool:
    """A package with no `__init__.py`."""
    loader = vars(module).get("__loader__") if isinstance(module, types.ModuleType) else None
    return isinstance(loader, importlib.machinery.NamespaceLoader)


def is_left_behind(name: str) -> bool:
    """Whether an import would find a module of the caller's that has not been imported yet."""
    parent = name.rpartition(".")[0]
    if name in sys.modules or (parent and not is_own(sys.modules.get(parent))):
        return False
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name):
            places = [spec.origin] if spec.has_location and spec.origin else spec.submodule_search_locations
            return _lies_with_the_caller(name, places or ())
    return False


def imports_in(code: types.CodeType, package: str) -> Iterator[str]:
    """Full names, each after those of its packages. What follows `from ... import` may be no module."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, taken = steps[index - 2].argval, steps[index - 1].argval
            with suppress(ImportError):
                name = importlib.util.resolve_name("." * level + step.argval, package)
                yield from accumulate(name.split("."), "{}.{}".format)
                yield from (f"{name}.{each}" for each in taken or ())
        elif isinstance(step.argval, types.CodeType):
            yield from imports_in(step.argval, package)


def _lies_with_the_caller(name: str, places: Iterable[str]) -> bool:
    if name.partition(".")[0] in (*_NEVER_OWN, *sys.stdlib_module_names):
        return False
    installed = [bool(_INSTALLED.search(each)) or each.startswith(sysconfig.get_paths()["stdlib"]) for each in places]
    return bool(installed) and not any(installed)
