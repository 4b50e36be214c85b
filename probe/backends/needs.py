"""Tests for what a backend needs. Each raises NotAvailableError, saying what is missing."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import pkgutil
import shutil
import sys
from collections.abc import Callable
from typing import Any

import torch

from ..contract import Device, Fault
from ..contract.backends import Backend
from ..failures import key_line
from ..models.subject import NotAvailableError
from ..tracebacks import text_of


def feature(module: str, name: str) -> Any:
    """The attribute of a module, or None."""
    try:
        return getattr(importlib.import_module(module), name, None)
    except ImportError:
        return None


def takes(function: Callable[..., Any] | None, parameter: str) -> bool:
    return function is not None and parameter in inspect.signature(function).parameters


def features(*names: str) -> None:
    for name in names:
        if feature(*name.rsplit(".", 1)) is None:
            raise NotAvailableError(f"torch {torch.__version__} has no {name}", Fault.BACKEND)


def options(row: Backend) -> None:
    """A keyword counts only if the function names it: some take any, and ignore those that they do not know."""
    for key, _, option in row.chosen():
        if not option.of:
            continue
        try:
            function = pkgutil.resolve_name(option.of)
        except (ImportError, AttributeError):
            function = None
        if function is None or not (option.is_step or takes(function, key)):
            lack = option.of if function is None else f"{key} in {option.of}"
            raise NotAvailableError(f"torch {torch.__version__} has no {lack}", Fault.BACKEND)


def packages(*names: str) -> None:
    if missing := [name for name in names if importlib.util.find_spec(name) is None]:
        raise NotAvailableError(
            f"this environment lacks {', '.join(missing)}: pip install {' '.join(missing)}", Fault.MACHINE
        )
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise NotAvailableError(
                f"{name} is installed but does not import: {key_line(text_of(error))}", Fault.MACHINE
            ) from error


def dynamo() -> None:
    try:
        frames = importlib.import_module("torch._dynamo.eval_frame")
        getattr(frames, "check_if_dynamo_supported", lambda: None)()
    except (ImportError, RuntimeError) as error:
        # The check raises on a Python that this release's dynamo does not know.
        fault = Fault.MACHINE if isinstance(error, ImportError) else Fault.BACKEND
        raise NotAvailableError(f"dynamo does not run here: {key_line(text_of(error))}", fault) from error


def inductor(device: Device) -> None:
    dynamo()
    compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")
    if shutil.which(compiler) is None:
        raise NotAvailableError(
            f"inductor needs a C++ compiler, and {compiler} is not on the path: install it, or name another in CXX",
            Fault.MACHINE,
        )
    if device is Device.CUDA:
        packages("triton")
    try:
        importlib.import_module("torch._inductor.compile_fx")
        importlib.import_module("torch.utils.cpp_extension")
    except ImportError as error:
        raise NotAvailableError(
            f"inductor does not import here ({error}): install a setuptools that suits it", Fault.MACHINE
        ) from error


def export_takes_functions() -> bool:
    """While it did, an exported program was callable too."""
    return takes(feature("torch.export", "export"), "f")
