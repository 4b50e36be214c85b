"""Reads the manifest beside a saved program. Only its hashes and options count: the calls are in its files."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

from canitrace.app.errors import BadInputError
from canitrace.app.rules import archives, invalid_fields
from canitrace.app.rules.request_bounds import check_json
from canitrace.app.rules.saved_text import parse_json
from canitrace.probe.contract import LeftFile
from canitrace.probe.contract.backends import OptimizationLevel
from canitrace.probe.contract.saved import EXAMPLES

# Of a saved program. A .pth is as often TorchScript as a .pt is.
SUFFIXES = (".pt2", ".pt", ".pth", ".onnx")
ONLY_WEIGHTS = (".safetensors", ".ckpt", ".bin", ".npz")
LARGEST = 1_000_000
_WITHOUT = "Put the right file there, or move the manifest away to check without it."


class SessionOptions(BaseModel):
    """Those of a backend's options that onnxruntime is told when the file is opened."""

    optimization_level: OptimizationLevel = "all"
    disabled_optimizers: list[str] = []


class Manifest(BaseModel):
    canitrace_manifest: Literal[1]
    options: SessionOptions = SessionOptions()
    files: list[LeftFile] = Field(min_length=1, max_length=1000)

    def needed(self, with_examples: bool) -> dict[str, LeftFile]:
        """Without the program, which may have been renamed."""
        beside = {archives.safe_path(file.name): file for file in self.files[1:]}
        return {name: file for name, file in beside.items() if with_examples or name not in EXAMPLES}


def parse(content: bytes, name: str) -> Manifest:
    if len(content) > LARGEST:
        raise BadInputError(f"{name} is too large to be a manifest.")
    check_json(content, name)
    with invalid_fields.refused(invalid_fields.naming(invalid_fields.dotted), name):
        return Manifest.model_validate(parse_json(content, name))


def check(name: str, listed: Mapping[str, LeftFile], found: Mapping[str, tuple[str, int | None]]) -> None:
    """`found` has the SHA-256 of each listed file that is there, and its size if that is known."""
    for path, file in listed.items():
        if path not in found:
            raise BadInputError(f"{name} lists {path}, which is not beside it. {_WITHOUT}")
        digest, size = found[path]
        if digest != file.sha256:
            how = "its SHA-256 is another"
            if size is not None and size != file.size:
                how = f"it has {size:,} bytes, and not {file.size:,}{', so it may be cut short' * (size < file.size)}"
            raise BadInputError(f"{path} is not the file that {name} describes: {how}. {_WITHOUT}")
