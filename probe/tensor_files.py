"""Writes and reads safetensors. The environment under test may have neither that package nor numpy."""

from __future__ import annotations

import ctypes
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import torch

from .models.tensors import is_dense

_NAMES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
_CODES = {getattr(torch, name): code for name, code in _NAMES.items() if hasattr(torch, name)}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
_METADATA, _OURS = "__metadata__", "canitrace"
_LONGEST_HEADER = 100_000_000


def can_hold(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and is_dense(tensor) and not tensor.is_meta and tensor.dtype in _CODES


def write_tensors(path: Path, tensors: Mapping[str, Any], about: Any = None) -> None:
    """`about` is any JSON."""
    header: dict[str, Any] = {} if about is None else {_METADATA: {_OURS: json.dumps(about)}}
    for name in (name for name, tensor in tensors.items() if not can_hold(tensor)):
        raise ValueError(f"safetensors cannot hold {name}")
    # The widest first, so that each is aligned.
    order, end = sorted(tensors, key=lambda name: -tensors[name].element_size()), 0
    for name in order:
        tensor = tensors[name]
        start, end = end, end + tensor.numel() * tensor.element_size()
        header[name] = {"dtype": _CODES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in order:
            plain = tensors[name].detach().as_subclass(torch.Tensor).cpu().resolve_conj().resolve_neg().contiguous()
            file.write(_memory_of(plain))


def read_tensors(path: Path) -> tuple[dict[str, Any], Any]:
    """On the CPU, with the `about` that it was written with, if any. Raises ValueError for a damaged file."""
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if not 2 <= length <= _LONGEST_HEADER:
            raise ValueError(f"{path.name} is not a safetensors file")
        try:
            header = json.loads(file.read(length))
            about = json.loads((header.pop(_METADATA, None) or {}).get(_OURS, "null"))
            return {name: _read(file, 8 + length, size, name, **entry) for name, entry in header.items()}, about
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"{path.name} cannot be read as safetensors: {error}") from error


def _read(
    file: BinaryIO, base: int, size: int, name: str, dtype: str, shape: list[int], data_offsets: list[int]
) -> Any:
    if dtype not in _DTYPES:
        raise ValueError(f"torch {torch.__version__} has no dtype {dtype}, which {name} has")
    start, end = data_offsets
    width = torch.empty(0, dtype=_DTYPES[dtype], device="cpu").element_size()
    if min([start, *shape]) < 0 or end - start != math.prod(shape) * width:
        raise ValueError(f"the shape of {name} does not fit its bytes")
    if base + end > size:
        raise ValueError(f"it is cut short, inside {name}")
    tensor = torch.empty(shape, dtype=_DTYPES[dtype], device="cpu")
    file.seek(base + start)
    file.readinto(_memory_of(tensor))  # type: ignore[attr-defined]
    return tensor


def _memory_of(tensor: Any) -> Any:
    """Valid while the tensor lives."""
    count = tensor.numel() * tensor.element_size()
    return (ctypes.c_char * count).from_address(tensor.data_ptr()) if count else bytearray()
