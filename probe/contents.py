"""What a file or a buffer holds, to know a saved program again wherever it is opened."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import io
import os
from pathlib import Path
from typing import Any


def contents_of(file: Any) -> bytes:
    """Of a path or a buffer, which stays as it is. Empty if it cannot be read."""
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        if isinstance(file, (bytes, io.BytesIO)):
            return file if isinstance(file, bytes) else file.getvalue()
        if not isinstance(file, (str, os.PathLike)):
            file.flush()
            file = file.name
        return Path(file).read_bytes()
    return b""


def onnx_model_in(file: Any) -> Any:
    """None if it is not ONNX."""
    with contextlib.suppress(Exception):
        onnx = importlib.import_module("onnx")
        is_path = isinstance(file, (str, os.PathLike))
        return onnx.load(os.fspath(file)) if is_path else onnx.load_from_string(contents_of(file))
    return None


def onnx_digest(model: Any) -> str | None:
    """Of what it computes. People add shapes, metadata or another IR version, and save it again."""
    if model is None:
        return None
    digest, graph = hashlib.sha256(), model.graph
    for part in [*graph.node, *model.functions]:
        digest.update(part.SerializeToString())
    for tensor in graph.initializer:
        digest.update(tensor.name.encode() + (tensor.raw_data or tensor.SerializeToString()))
    digest.update(repr([value.name for value in (*graph.input, *graph.output)]).encode())
    return digest.hexdigest()
