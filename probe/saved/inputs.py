"""Makes a saved program's call from a file of named tensors."""

from __future__ import annotations

import importlib
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from ..backends import needs
from ..tensor_files import read_tensors
from .examples import Example, example_in
from .loaders import Loaded


class UnfitError(Exception):
    """The tensors cannot be read, or are not those that the program takes."""


def from_file(path: Path, program: Loaded) -> Example:
    tensors, about = _read(path)
    if isinstance(about, dict) and "call" in about:
        own = example_in(tensors, about)
        # One of ours, and perhaps that of another format's file.
        if _is_laid_out_for(own, program):
            return own
    call = program.call_with([tensors[name] for name in _in_order(list(tensors), program, path.name)])
    return Example("example", call, names={id(tensor): name for name, tensor in tensors.items()})


def _is_laid_out_for(example: Example, program: Loaded) -> bool:
    """Only a call that holds more than tensors has anything to add to their names."""
    values = [*example.call.args, *example.call.kwargs.values()]
    return set(example.names.values()) != set(program.names) and not all(map(torch.is_tensor, values))


def _read(path: Path) -> tuple[dict[str, Any], Any]:
    with path.open("rb") as file:
        start = file.read(10)
    try:
        if not start.startswith(b"PK") or start[8:] == b'{"':
            return read_tensors(path)
        needs.packages("numpy")
        with importlib.import_module("numpy").load(path, allow_pickle=False) as arrays:
            found = {name: arrays[name] for name in arrays.files}
        if any(isinstance(array, bytes) for array in found.values()):
            raise ValueError("it is a zip archive of something other than arrays, as torch.save writes")
        native = {name: array.astype(array.dtype.newbyteorder("="), order="C") for name, array in found.items()}
        return {name: torch.from_numpy(array) for name, array in native.items()}, None
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        why = str(error) if path.name in str(error) else f"{path.name} cannot be read: {error}"
        raise UnfitError(f"{why}. Inputs are safetensors or npz") from error


def _in_order(given: list[str], program: Loaded, file: str) -> list[str]:
    """By name. Names that are only numbered, as numpy's arr_0 is, go by position."""
    least, wanted = len(program.names) - program.optional, program.names[: len(given)]
    if least <= len(given) <= len(program.names):
        if set(given) == set(wanted):
            return wanted
        if len(given) == 1 and given[0] not in program.names:
            return given
        numbered = [re.fullmatch(r"(\D*)(\d+)", name) for name in given]
        if all(numbered) and len({found[1] for found in numbered if found}) == 1:
            return [found[0] for found in sorted(filter(None, numbered), key=lambda found: int(found[2]))]
    raise UnfitError(
        f"{file} holds {_listed(given)}, and the program takes {_listed(program.names)}. "
        "Name them so, or number them 0, 1 and on"
    )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:12] + ["..."] * (len(names) > 12)) or "no tensor"
