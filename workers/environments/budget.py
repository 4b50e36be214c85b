"""Keeps the environments within the disk budget. Everything here runs under the lock that builds take."""

import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from canitrace.app.errors import UnavailableError
from canitrace.app.rules.text import readable_size
from canitrace.workers.environments.folders import Folders, Plan, disk_usage, files_under
from canitrace.workers.kernels.cache import KernelCache

# Bytes on disk per byte of wheel: torch's CUDA wheels roughly double when they are unpacked.
_UNPACKING = 2.0
# Left free for the database and for the compilers' files.
_RESERVE_BYTES = 256 * 2**20
_ABANDONED_SECONDS = 3600


class Budget:
    def __init__(self, folders: Folders, limit_bytes: float, own_cache: Path | None, kernels: KernelCache) -> None:
        self._kernels = kernels
        self._folders = folders
        self._limit_bytes = limit_bytes
        self._own_cache = own_cache

    def missing_wheels(self, plan: Plan) -> dict[str, int]:
        """The sizes of the plan's wheels that no folder has already, and that so cannot be hard-linked."""
        built = [marker.plan for marker in self._folders.markers().values() if marker.plan.python == plan.python]
        present = {package for other in built for package in other.packages.items()}
        return {name: plan.sizes.get(name, 0) for name in plan.packages if (name, plan.packages[name]) not in present}

    def would_evict_for(self, plan: Plan, keep: Collection[str]) -> bool:
        return bool(self._least_recently_used(keep)) and not self._has_room_for(plan)

    def make_room_for(self, plan: Plan, keep: Collection[str]) -> None:
        """The budget gives way to environments that are in use; the disk cannot."""
        candidates = self._least_recently_used(keep)
        if self._needed(plan) + _RESERVE_BYTES > self._free():
            self._kernels.trim(0)
        shortfall = self._needed(plan) + _RESERVE_BYTES - self._free()
        within_reach = shortfall <= 0 or shortfall <= self._used()
        while within_reach and candidates and not self._has_room_for(plan):
            self.evict(candidates.pop(0))
        if self._needed(plan) + _RESERVE_BYTES > self._free():
            raise UnavailableError(
                f"Cannot install {plan.title}: the disk is too full. It needs about "
                f"{readable_size(self._needed(plan) + _RESERVE_BYTES)}, and {self._folders.root} has "
                f"{readable_size(self._free())} free."
            )

    def trim(self, keep: Collection[str]) -> None:
        """After a build, when the real size is known."""
        candidates = self._least_recently_used(keep)
        if self._used() > self._limit_bytes:
            self.sweep_cache()
        while candidates and self._used() > self._limit_bytes:
            self.evict(candidates.pop(0))

    def leave_the_rest_to_kernels(self) -> None:
        self._kernels.make_way_for(self._used())

    def evict(self, name: str) -> None:
        if self._folders.delete_if_idle(name):
            self.sweep_cache()

    def sweep_cache(self) -> None:
        """Deletes the unpacked wheels that no folder links to, without which an eviction would free next to nothing.

        `uv cache clean torch` would take every version, and later builds could no longer share the others' files.
        """
        if self._own_cache is None:
            return
        for archive in self._own_cache.glob("archive-v*/*"):
            if not any(file.st_nlink > 1 for file in files_under(archive)):
                # Renamed first, because uv would trust a folder that was only half deleted.
                with suppress(OSError):
                    shutil.rmtree(archive.rename(self._own_cache / f".tmp-{archive.name}"))
        for download in self._own_cache.glob(".tmp*"):
            with suppress(OSError):
                if time.time() - download.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(download)

    def _has_room_for(self, plan: Plan) -> bool:
        needed = self._needed(plan)
        return self._used() + needed <= self._limit_bytes and needed + _RESERVE_BYTES <= self._free()

    def _least_recently_used(self, keep: Collection[str]) -> list[str]:
        return sorted((name for name in self._folders.names() if name not in keep), key=self._folders.last_used)

    def _needed(self, plan: Plan) -> int:
        return int(sum(self.missing_wheels(plan).values()) * _UNPACKING)

    def _used(self) -> int:
        folders = [self._folders.root / name for name in self._folders.names()]
        return disk_usage(*folders, *([self._own_cache] if self._own_cache else []))

    def _free(self) -> int:
        return shutil.disk_usage(self._folders.root).free
