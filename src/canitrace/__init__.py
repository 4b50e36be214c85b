"""Can this PyTorch model be captured as a graph, on which torch, and is the result right?

report = canitrace.check(model, (x,), backends=["export", "compile"])
canitrace.assert_captures(model, (x,), backends=["export"])
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from canitrace.api import assert_captures, check
    from canitrace.api.report import Report
    from canitrace.app.errors import CanitraceError

__all__ = ["CanitraceError", "Report", "assert_captures", "check"]

_HOMES = {"CanitraceError": "app.errors", "Report": "api.report", "assert_captures": "api", "check": "api"}


def _imported(name: str) -> object:
    """At first use, so that importing canitrace costs a test suite nothing."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    __getattr__ = _imported
