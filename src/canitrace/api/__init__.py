"""The Python API. docs/python.md is its manual, and `canitrace check` is its thinnest user."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from canitrace.api.options import Named, Options

if TYPE_CHECKING:
    from canitrace.api.report import Report

Model = Callable[..., Any] | Named | Sequence[Named] | None


def check(
    model: Model = None,
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> "Report":
    """Captures a model with each backend, and compares each captured program with eager.

    The model is a live module or function, called as `model(*args, **kwargs)`, or whatever the command takes.
    """
    # Imported here, as other commands need only this package's printing.
    from canitrace.api import checking

    return checking.run(model, args, kwargs, options, checking.tell_of_delays(), sys.executable)


def assert_captures(
    model: Model = None,
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> "Report":
    """Like `check`, but raises AssertionError on a finding, and also when that is not known."""
    __tracebackhide__ = True
    report = check(model, args, kwargs, **options)
    if not report.ok:
        raise AssertionError(f"{report.headline}.\n\n{report}")
    return report
