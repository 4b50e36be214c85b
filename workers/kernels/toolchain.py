"""All beside its command that decides what a compiler builds: its programs, the processor, headers and libraries."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from canitrace.app.rules.compiler_commands import NotCacheableError, Surroundings
from canitrace.workers import machine
from canitrace.workers.environments.folders import digest

_MOST_FILES = 200_000


class Toolchain:
    """Looks at each folder once, so make one for each cell."""

    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._listings: dict[tuple[str, bool], str] = {}

    def stamp(self, header_folders: Iterable[str], library_folders: Iterable[str]) -> str:
        headers = [self._listing(folder, deep=True) for folder in header_folders]
        return digest(self._own, headers, [self._listing(folder, deep=False) for folder in library_folders])

    @cached_property
    def _own(self) -> str:
        # Its version, what `native` stands for here, and where it looks for headers.
        told = self._ask("-march=native", "-E", "-v", "-xc++", os.devnull)
        searched = re.search(r"<\.\.\.> search starts here:\n(.*)End of search list", told, re.DOTALL)
        if searched is None:
            raise NotCacheableError("the compiler does not say where its headers are")
        headers = [self._listing(line.strip(), deep=True) for line in searched[1].splitlines()]
        lists = re.findall(r"(?m)^(?:programs|libraries): =(.*)", self._ask("-print-search-dirs"))
        others = [self._listing(os.path.realpath(each), deep=False) for each in ":".join(lists).split(":") if each]
        path = self._around.variables["PATH"]
        programs = filter(None, (shutil.which(name, path=path) for name in (self._around.compiler, "as", "ld")))
        return digest(told, headers, others, [_facts(each) for each in programs], machine.instruction_sets())

    def _ask(self, *arguments: str) -> str:
        command, path = [self._around.compiler, *arguments], self._around.variables["PATH"]
        done = subprocess.run(command, env={"PATH": path}, cwd="/", capture_output=True, timeout=20, check=True)
        return (done.stdout + done.stderr).decode(errors="replace")

    def _listing(self, top: str, deep: bool) -> str:
        """Of every file, not only those that were read: a new one may hide another."""
        if (top, deep) not in self._listings:
            files: list[str] = []
            waiting, seen = [top], set()
            while waiting and len(files) < _MOST_FILES:
                folder = waiting.pop()
                with suppress(OSError):
                    if (real := os.path.realpath(folder)) in seen:
                        continue
                    seen.add(real)
                    for entry in sorted(os.scandir(folder), key=lambda each: each.name):
                        if entry.is_file():
                            files.append(_facts(entry.path))
                        elif deep:
                            waiting.append(entry.path)
            if waiting:
                raise NotCacheableError(f"{top} has too many files")
            self._listings[top, deep] = hashlib.sha256(os.fsencode("\0".join(files))).hexdigest()
        return self._listings[top, deep]


def _facts(path: str) -> str:
    status = os.stat(path)  # noqa: PTH116 (a Path for each of 15,000 files would treble the time)
    return f"{path} {status.st_size} {status.st_mtime_ns}"
