"""The files that go with a saved program. Both the probe and the command that sends them read these."""

from __future__ import annotations

import re
from pathlib import Path

# Follows the program's own name.
MANIFEST = ".manifest.json"
INPUTS = "example_inputs.safetensors"
OUTPUTS = "example_outputs.safetensors"
OTHER_CALLS = "other_calls.safetensors"
EXAMPLES = (INPUTS, OUTPUTS, OTHER_CALLS)
# What a program with no manifest gave in the oldest environment that runs it.
REFERENCE = "reference.safetensors"

# In protobuf, an entry of a tensor's `external_data`: the key, then the value after its length.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x07])")
_NUMBER = re.compile(rb"\x6a.\x0a\x06(?:offset|length)\x12([\x01-\x14])", re.DOTALL)
_AT_ONCE, _LONGEST_ENTRY = 1 << 22, 2000


def external_data(onnx_file: Path) -> dict[str, int]:
    """The files that hold an ONNX model's weights, with the least size of each. It never holds the whole model."""
    found: dict[str, int] = {}
    with onnx_file.open("rb") as file:
        start = 0
        while part := file.read(_AT_ONCE + _LONGEST_ENTRY):
            for entry in _LOCATION.finditer(part):
                # A model's own metadata may have the same key, under another tag.
                is_a_tensors = b"\x6a" in part[max(entry.start() - 3, 0) : entry.start()] or entry.start() < 3
                if entry.start() < _AT_ONCE and is_a_tensors:
                    name, size = _entry_at(part, entry)
                    found[name] = max(found.get(name, 0), size)
            start += _AT_ONCE
            file.seek(start)
    return found


def _entry_at(part: bytes, entry: re.Match[bytes]) -> tuple[str, int]:
    low, *high = entry[1]
    end = entry.end() + (low & 0x7F) + (high[0] << 7 if high else 0)
    name, size = part[entry.end() : end].decode(errors="replace"), 0
    while number := _NUMBER.match(part, end):
        end = number.end() + number[1][0]
        digits = part[number.end() : end]
        size += int(digits) if digits.isdigit() else 0
    return name, size
