"""Where torch's capture functions and their programs are watched: a file for each family."""

from __future__ import annotations

from ..watcher import Watcher
from . import aot_inductor, compile, export, fx, onnx, torchscript
from .programs import Programs


def watch(watcher: Watcher) -> None:
    programs = Programs(watcher)
    for family in (compile, torchscript, fx, export, aot_inductor, onnx):
        family.watch(watcher, programs)
