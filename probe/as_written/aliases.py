"""Outputs that lie in an argument's memory. They harm a script only if it goes on to write there."""

from __future__ import annotations

from typing import Any

from ..judge.memory import Sharing
from ..judge.numbers import identical
from ..models.tensors import tensors_in

# Any beyond this are taken to be written to.
_MOST_BYTES_HELD = 32 << 20


class Aliases:
    def __init__(self) -> None:
        # By event and path: the output, the number of writes that it had seen, and its values.
        self._held: dict[tuple[int, str], tuple[Any, int, Any]] = {}
        self._room = _MOST_BYTES_HELD

    def note(self, index: int, result: Any, shared: Sharing) -> None:
        for path, tensor in tensors_in(result, "output").items():
            if path in shared and all(name.startswith(("args", "kwargs")) for name in shared[path]):
                self._room -= max(tensor.untyped_storage().nbytes(), tensor.numel() * tensor.element_size())
                if self._room >= 0:
                    self._held[index, path] = tensor.detach(), _writes_to(tensor), tensor.detach().clone()

    def never_written(self) -> list[tuple[int, str]]:
        return [
            place
            for place, (tensor, writes, values) in self._held.items()
            if _writes_to(tensor) == writes and identical(tensor, values)
        ]


def _writes_to(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)
