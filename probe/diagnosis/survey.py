"""What a diagnosis can try on a model: the workarounds that apply, and the submodules that its example calls."""

from __future__ import annotations

import contextlib
import dis
import hashlib
import inspect
from typing import Any

import torch

from .. import devices, locations
from ..backends import strategy_of
from ..contract import CellRequest, Part, Progress, Scenario, Stage, Survey
from ..models.copies import Copies, Copy
from ..models.seeds import seed_all
from ..models.signatures import outline
from ..models.subject import Call
from ..source import places
from . import changing


def survey(request: CellRequest, progress: Progress) -> Survey:
    locations.set_folder(request.folder)
    devices.prepare(request.device)
    progress(Stage.LOAD)
    made = Copies(request, strategy_of(request.backend).adapt).fresh()
    situation = changing.situation_of(request, made)
    changes = changing.changes(situation)
    progress(Stage.EAGER)
    parts = (
        []
        if made.weightless or situation.clues
        else _called_parts(made, situation.names, request.scenario is Scenario.TRAIN)
    )
    return Survey(changes, parts)


def _called_parts(made: Copy, names: Any, train: bool) -> list[Part]:
    """In the order of their first calls. A part's parent is the module that called it."""
    parts: dict[str, Part] = {}
    running = [""]

    def watch(path: str, module: Any) -> None:
        def enter(_: Any, args: Any, kwargs: Any) -> None:
            if path not in parts:
                likeness = _likeness(module, Call(args, kwargs))
                parts[path] = Part(path, running[-1], type(module).__name__, likeness, *_source(type(module)))
            running.append(path)

        def leave(*_: Any) -> None:
            running.pop()

        module.register_forward_pre_hook(enter, with_kwargs=True)
        module.register_forward_hook(leave)

    for path, _, module in places.submodules(names):
        if path and not isinstance(module, torch.jit.ScriptModule):
            watch(path, module)
    seed_all(0)
    with torch.set_grad_enabled(train):
        made.function(*made.plan.example.args, **made.plan.example.kwargs)
    return list(parts.values())


def _likeness(module: Any, call: Call) -> str:
    """Equal for two modules of one build that are called alike, such as the layers of a stack."""
    build = [
        (
            name,
            type(inner).__qualname__,
            sorted(item for item in vars(inner).items() if isinstance(item[1], (bool, str))),
        )
        for name, inner in module.named_modules()
    ]
    arguments = [
        part for part in outline(call, sizes=False) if isinstance(part[1], tuple) and "past_key" not in part[0]
    ]
    return hashlib.sha256(repr((build, arguments)).encode(errors="replace")).hexdigest()[:16]


def _source(cls: type) -> tuple[str, int, int]:
    """The file of the class, and the lines that its methods span."""
    codes = []
    for item in vars(cls).values():
        with contextlib.suppress(Exception):
            codes.append(inspect.unwrap(item).__code__)
    with contextlib.suppress(TypeError, OSError):
        file = inspect.getfile(cls)
        lines = [line for code in codes if code.co_filename == file for line in _lines_of(code)]
        return locations.shorten(file), min(lines, default=0), max(lines, default=0)
    return "", 0, 0


def _lines_of(code: Any) -> list[int]:
    return [line for _, line in dis.findlinestarts(code) if line]
