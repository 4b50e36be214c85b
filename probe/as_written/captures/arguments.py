"""Reads what the script gives to a capture function: the model, the example, the options and the files."""

from __future__ import annotations

import hashlib
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from ...contents import contents_of
from ...models.subject import Call

_LONGEST_OPTION = 60


def arguments_of(function: Callable[..., Any], given: Call) -> dict[str, Any]:
    """By name. Empty if they do not fit, as the function itself is about to say."""
    try:
        bound = inspect.signature(function).bind(*given.args, **given.kwargs)
    except (TypeError, ValueError):
        return {}
    found: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        is_rest = bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        found.update(value if is_rest else {name: value})
    return found


def first_of(arguments: Mapping[str, Any]) -> Any:
    return next(iter(arguments.values()), None)


def example_of(args: Any, kwargs: Any = None) -> Call:
    return Call(tuple(args) if isinstance(args, (tuple, list)) else () if args is None else (args,), kwargs or {})


def options_of(function: Callable[..., Any], given: Call) -> str:
    arguments = list(arguments_of(function, given).items())[1:]
    shown = [
        (name, value)
        for name, value in arguments
        if not re.match(r"_|(example_)?(kw)?(arg|input)s?(_inputs)?$|f$|root$", name)
    ]
    return ", ".join(f"{name}={_shown(value)}" for name, value in shown)


def _shown(value: Any) -> str:
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    try:
        text = " ".join(re.sub(r" at 0x\w+", "", repr(value)).split())
    except Exception:
        text = type(value).__name__
    return text if len(text) <= _LONGEST_OPTION else text[: _LONGEST_OPTION - 3] + "..."


def digest_of(file: Any) -> str:
    return hashlib.sha256(contents_of(file)).hexdigest()
