"""Source lines, named so that they read the same on every worker."""

from __future__ import annotations

import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

import torch

from .contract import Location
from .contract.backends import BACKENDS

Frame = tuple[str, int]

_OURS = str(Path(__file__).parent) + "/"
_TORCH = str(Path(torch.__file__).parent) + "/"
_STANDARD = sysconfig.get_paths()["stdlib"] + "/"
# The last is the folder of a model's extra requirements.
_INSTALLED = r"/(?:site-packages|dist-packages|extras-[0-9a-f]{16})/"
_PACKAGES = re.compile(rf"[^\s\"']*{_INSTALLED}")
_FRAME = re.compile(r'File "([^"]+)", line (\d+)|^\s*(/[^\s()]+\.py)\((\d+)\): ', re.MULTILINE)
# Tracers and wrappers that sit among a model's frames.
_TOOLS = "|".join(sorted({package for row in BACKENDS.values() for package in row.needs.packages}))
_MACHINERY = re.compile(rf"{_INSTALLED}(functorch|onnx\w*|sympy|triton|numpy|{_TOOLS})/|/transformers/utils/fx\.py")
_DECORATORS = re.compile(r"/transformers/utils/")
_CONTEXT_LINES = 4
_folder = ""


def set_folder(folder: str) -> None:
    global _folder
    _folder = str(Path(folder).resolve()) + "/"


def shorten(text: str) -> str:
    """Takes the model's folder and site-packages out of the paths in a text."""
    if _folder:
        text = text.replace(_folder, "")
    return _PACKAGES.sub("", text.replace(_OURS, "canitrace/probe/")) if "/" in text else text


def frames_in(text: str) -> list[Frame]:
    return [(found[1] or found[3], int(found[2] or found[4])) for found in _FRAME.finditer(text)]


def frames_now(below: str = "") -> list[Frame]:
    """From the outermost in. With `below`, only those under the innermost of torch's functions of that name."""
    frames = []
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        if frame.f_code.co_name == below and frame.f_code.co_filename.startswith(_TORCH):
            break
        frames.append((frame.f_code.co_filename, line))
    return frames[::-1]


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def _rank(file: str) -> int:
    """2 for a model's code, 1 for torch's own layers and transformers' decorators, 0 for machinery."""
    if _folder and file.startswith(_folder):
        return 2
    if file.startswith(_TORCH):
        return int(file.startswith(_TORCH + "nn/modules/") and not file.endswith(("module.py", "container.py")))
    if _DECORATORS.search(file):
        return 0 if _MACHINERY.search(file) else 1
    standard = file.startswith(_STANDARD) and "-packages/" not in file
    generated = not file.startswith("/") or "torchinductor" in file
    return 0 if generated or standard or is_ours(file) or _MACHINERY.search(file) else 2


def model_frame(frames: Iterable[Frame]) -> Frame | None:
    """The innermost frame of model code, given frames from the outermost in."""
    best, best_rank = None, 1
    for frame in frames:
        rank = _rank(frame[0])
        # Code that a tracer has patched may have instructions with no line.
        if rank >= best_rank and frame[1]:
            best, best_rank = frame, rank
    return best


def source_of(frames: Iterable[Frame]) -> str:
    frame = model_frame(frames)
    return f"{shorten(frame[0])}:{frame[1]}" if frame else ""


def locate(frames: Iterable[Frame]) -> Location | None:
    frame = model_frame(frames)
    if frame is None:
        return None
    file, line = frame
    try:
        lines = linecache.getlines(file)
    except (SyntaxError, ValueError):  # Its encoding is what is wrong with it.
        lines = []
    start = max(1, line - _CONTEXT_LINES)
    source = lines[line - 1].strip() if 0 < line <= len(lines) else ""
    context = "".join(lines[start - 1 : line + _CONTEXT_LINES])
    return Location(shorten(file), line, source[:500], context[:4000], start)
