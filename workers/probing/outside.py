"""Puts a model's large files at their paths in a cell's folder, so that the cell can never write to the real ones.

A file is a link where the probe is kept from writing through it. Any other that is not copied has a stand-in, and a
cell that reads one of those is run again with a copy, or else gives no verdict.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from canitrace.app.rules import outside
from canitrace.app.rules.outside import InPlace
from canitrace.app.store.in_place import is_unchanged
from canitrace.probe.contract import Outcome
from canitrace.workers.probing.launching import ProbeSpec
from canitrace.workers.probing.scratch import Scratch
from canitrace.workers.probing.stand_ins import StandIns

# Small ones are copied, as a script often saves over what an earlier run of it left.
_MOST_COPIED_BYTES = 20_000_000
_REFUSED_WRITE = re.compile(r"Read-only file system|Permission denied|cannot be opened|Failed to open file")


class OutsideFiles:
    """Of one batch, which it follows from cell to cell."""

    def __init__(
        self,
        present: Mapping[str, InPlace] | None = None,
        absent: Mapping[str, str] | None = None,
        folders: Sequence[str] = (),
    ) -> None:
        """`absent` has the reason for each."""
        self._present, self._absent, self._folders = dict(present or {}), dict(absent or {}), folders
        self._copied, room = {name for name in self._present if name.endswith(".py")}, _MOST_COPIED_BYTES
        for name, file in sorted(self._present.items(), key=lambda item: item[1].size):
            if file.size <= min(outside.SMALL_BYTES, room):
                self._copied.add(name)
                room -= file.size
        self._linked = self._present.keys() - self._copied
        self._drop_changed(list(self._present))

    @property
    def to_show(self) -> tuple[InPlace, ...]:
        return tuple(dict.fromkeys(self._present[name] for name in sorted(self._linked)))

    def stop_linking(self) -> None:
        self._linked = set()

    def lay_out(self, scratch: Scratch, spec: ProbeSpec) -> AbstractContextManager[StandIns]:
        for folder in self._folders:
            (scratch.path / "model" / folder).mkdir(parents=True, exist_ok=True)
        for name in self._copied:
            with suppress(FileNotFoundError):
                scratch.copy(f"model/{name}", Path(self._present[name].path))
        for name in self._drop_changed([*self._copied, *self._linked]):
            (scratch.path / "model" / name).unlink(missing_ok=True)
        for name in self._linked:
            scratch.link(f"model/{name}", spec.view_of_file(self._present[name]))
        others = [*self._absent, *(self._present.keys() - self._copied - self._linked)]
        return closing(StandIns(scratch, spec.view_of(scratch.path), others))

    def asks_for_another_run(self, outcome: Outcome, log: str, read: Collection[str]) -> bool:
        """`read` holds the stand-ins that the cell read. Each yes leaves fewer ways to say yes again."""
        if self._drop_changed(list(self._linked)):
            return True
        said = [outcome.summary, log, *([outcome.error.message, outcome.error.traceback] if outcome.error else [])]
        if self._linked and any(map(_REFUSED_WRITE.search, said)):
            self.stop_linking()
            return True
        self._copied.update(read)
        return bool(read)

    def why_lacking(self, read: Collection[str]) -> str | None:
        return next((self._absent[name] for name in sorted(read) if name in self._absent), None)

    def _drop_changed(self, names: Sequence[str]) -> list[str]:
        changed = [name for name in names if not is_unchanged(self._present[name])]
        for name in changed:
            del self._present[name]
            self._absent[name] = outside.has_changed(name)
            self._copied.discard(name)
            self._linked.discard(name)
        return changed
