"""Whose code makes a call: the user's, a library's or torch's own."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import torch

from ...locations import is_ours
from ..watcher import Watcher, stack

_TORCH = str(Path(torch.__file__).parent) + "/"


def is_called_by_torch(through: tuple[str, ...] = ()) -> bool:
    """`through` are the files of torch that only pass a call on."""
    files = (frame.f_code.co_filename for frame in stack())
    passing = tuple(_TORCH + name for name in through)
    return next(file for file in [*files, ""] if not is_ours(file) and not file.startswith(passing)).startswith(_TORCH)


def is_library_being_imported(watcher: Watcher) -> bool:
    top = next((frame for frame in stack() if frame.f_code.co_name == "<module>"), None)
    return top is not None and not watcher.reach.is_own(top.f_code.co_filename)


def is_called_by_the_user(watcher: Watcher) -> bool:
    files = (frame.f_code.co_filename for frame in stack())
    return watcher.reach.is_own(next((file for file in files if not is_ours(file) and not file.startswith(_TORCH)), ""))


def users_code(watcher: Watcher, function: Any) -> bool:
    function = getattr(function, "func", function)
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    return callable(function) and watcher.reach.is_own(getattr(module, "__dict__", {}).get("__file__"))
