"""The compiled files on disk. An entry is a folder named by its key, with one file named by its own SHA-256."""

import hashlib
import io
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from canitrace.app.settings import Settings
from canitrace.workers.kernels.turns import Turns

_SHARE_OF_THE_BUDGET = 0.05


@dataclass(frozen=True)
class KernelCache:
    """Each tenant has a folder of its own. They share the room."""

    root: Path
    budget_bytes: float
    # Holds the size of the environments, as counting afresh takes seconds.
    note: Path
    turns: Turns = field(default_factory=Turns)

    @classmethod
    def of(cls, settings: Settings, turns: Turns | None = None) -> "KernelCache":
        note = settings.environments_folder / "canitrace-bytes"
        return cls(settings.home / "kernels", settings.disk_budget_gb * 1e9, note, turns or Turns())

    def room_bytes(self) -> float:
        """Environments go first, as they take far longer to build."""
        taken = 0
        with suppress(OSError, ValueError):
            taken = int(self.note.read_text())
        return min(self.budget_bytes * _SHARE_OF_THE_BUDGET, self.budget_bytes - taken)

    def make_way_for(self, environments_bytes: int) -> None:
        with suppress(OSError):
            self.note.write_text(str(environments_bytes))
        self.trim()

    def find(self, tenant: str, key: str) -> Path | None:
        """An entry that is not as it was written is deleted."""
        entry = self.root / tenant / key
        with suppress(OSError):
            for path in entry.iterdir():
                with path.open("rb") as file:
                    if _digest(file) == path.name:
                        os.utime(entry)
                        return path
                self.forget(tenant, key)
        return None

    def forget(self, tenant: str, key: str) -> None:
        shutil.rmtree(self.root / tenant / key, ignore_errors=True)

    def keep(self, tenant: str, key: str, content: io.BufferedIOBase) -> Path | None:
        """It appears whole or not at all. The draft of a worker that was killed is evicted as any entry is."""
        folder = self.root / tenant
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(prefix="draft-", dir=folder, ignore_cleanup_errors=True) as draft:
            name = _digest(content)
            content.seek(0)
            with Path(draft, name).open("wb") as file:
                shutil.copyfileobj(content, file)
            try:
                Path(draft).rename(folder / key)
            except OSError:
                # Another slot was sooner.
                return self.find(tenant, key)
        return folder / key / name

    def trim(self, room_bytes: float | None = None) -> None:
        """Deletes the entries that were used longest ago."""
        entries = []
        for entry in self.root.glob("*/*"):
            with suppress(OSError):
                size = sum(path.stat().st_blocks * 512 for path in (entry, *entry.iterdir()))
                entries.append((entry.stat().st_mtime_ns, size, entry))
        excess = sum(size for _, size, _ in entries) - (self.room_bytes() if room_bytes is None else room_bytes)
        for _, size, entry in sorted(entries):
            if excess > 0:
                shutil.rmtree(entry, ignore_errors=True)
                excess -= size


def _digest(file: io.BufferedIOBase) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()
