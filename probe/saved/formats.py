"""Tells what a file is from its content, and runs none of it."""

from __future__ import annotations

import contextlib
import pickletools
import zipfile
from pathlib import Path
from typing import IO

from ..contract.backends import Format
from ..contract.saved import external_data

_SAVE_A_PROGRAM = "Check a script that builds the model and loads it, and --save gives a program"
_CUT = "is cut short or damaged"
_MOST_OPERATIONS = 2_000_000
# The fields of ONNX's ModelProto.
_IR_VERSION, _GRAPH, _OPSETS, _LAST_FIELD = 1, 7, 8, 40


class NotAProgramError(Exception):
    """Its message says what the file is."""


def format_of(path: Path) -> Format:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(512)
        if not start:
            raise _refusal(path, "is empty")
        if start.startswith(b"version https://git-lfs"):
            raise _refusal(path, "is a Git LFS pointer, and not the file that it stands for. Run `git lfs pull`")
        if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
            raise _refusal(path, "is a web page, which a download may have given in the file's place")
        if start.startswith(b"PK") or b"PK".startswith(start):
            return _of_archive(path, size)
        file.seek(0)
        if start[0] == 0x80 and start[1:2] in (b"\2", b"\3", b"\4", b"\5") and start[8:10] != b'{"':
            # Before 1.6, torch.save wrote three pickles of its own ahead of the object's.
            raise _refusal(path, _pickled(file, 4 if b"l\xfc\x9cF\xf9 j\xa8P\x19" in start[:32] else 1))
        if start[8:10] == b'{"' and int.from_bytes(start[:8], "little") < 1 << 32:
            raise _refusal(path, f"is a safetensors file, which holds only weights. {_SAVE_A_PROGRAM}")
        if start[0] == _IR_VERSION << 3:
            _check_onnx(path, file, size)
            return Format.ONNX
    raise _refusal(path, "is no exported program, TorchScript archive, AOTInductor package or ONNX model")


def _refusal(path: Path, what: str) -> NotAProgramError:
    return NotAProgramError(f"{path.name} {what}.")


def _of_archive(path: Path, size: int) -> Format:
    cut = _refusal(path, f"{_CUT}: it begins as a zip archive, and its {size:,} bytes do not end as one")
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, OSError):
        raise cut from None
    with archive:
        # The end of an archive inside it may be all that is left.
        if min((member.header_offset for member in archive.infolist()), default=0):
            raise cut
        names = [f"/{name}" for name in archive.namelist()]
        if any("/aotinductor/" in name for name in names):
            return Format.AOT_INDUCTOR
        if any("/serialized_exported_program" in name or "/archive_format" in name for name in names):
            return Format.EXPORTED
        if any(name.endswith("/constants.pkl") for name in names):
            return Format.TORCHSCRIPT
        if any(name.endswith("/.data/extern_modules") for name in names):
            raise _refusal(path, f"is a torch.package, which holds a model's code and no graph. {_SAVE_A_PROGRAM}")
        if pickled := next((name for name in names if name.endswith("/data.pkl")), None):
            with archive.open(pickled[1:]) as content:
                raise _refusal(path, _pickled(content, 1))
    raise _refusal(path, "is a zip archive, and no program of torch's. Unpack it, and name the program in it")


def _pickled(file: IO[bytes], count: int) -> str:
    """Every module has its hooks among its attributes, and no state dict does."""
    try:
        for _ in range(count):
            for _, (_, argument, _) in zip(range(_MOST_OPERATIONS), pickletools.genops(file)):
                if argument == "_forward_hooks":
                    return f"is a pickled module, which needs its classes' code and has no graph. {_SAVE_A_PROGRAM}"
    except (ValueError, zipfile.BadZipFile):
        return f"is a pickle that {_CUT}"
    return f"is a checkpoint that holds only weights and data, such as a state dict, and no program. {_SAVE_A_PROGRAM}"


def _check_onnx(path: Path, file: IO[bytes], size: int) -> None:
    """Steps over the outermost fields, which protobuf gives with their lengths."""
    fields = set()
    with contextlib.suppress(EOFError):
        while file.tell() < size:
            field, kind = divmod(_varint(file), 8)
            if not 0 < field <= _LAST_FIELD or kind not in (0, 2):
                raise _refusal(path, "begins as an ONNX model, and is damaged or is something else")
            number = _varint(file)
            if kind and file.tell() + number > size:
                raise _refusal(
                    path, f"{_CUT}: it has {size:,} bytes of an ONNX model of {file.tell() + number:,} or more"
                )
            file.seek(number if kind else 0, 1)
            fields.add(field)
    if not {_GRAPH, _OPSETS} <= fields:
        raise _refusal(path, f"{_CUT}: it begins as an ONNX model, and ends before its graph and opsets")
    for name, least in external_data(path).items():
        data = path.parent / name
        if not data.is_file():
            raise _refusal(path, f"has its weights in {name[:200]}, which is not beside it")
        if data.stat().st_size < least:
            raise _refusal(data, f"{_CUT}: it has {data.stat().st_size:,} bytes, and {path.name} reads {least:,}")


def _varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            raise EOFError
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            break
    return number
