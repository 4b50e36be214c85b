"""The modules of a project that a script can be seen to reach. It reads no more than their import lines and strings."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence

_IMPORTING = re.compile(
    rb"^[ \t]*(?:from|import)[ \t](?:\([^()]{0,20000}\)|\\\r?\n|[^\n#])*|\bimport [\w., ]+|[\"'][\w.:]{1,200}[\"']",
    re.MULTILINE,
)
_WORD = re.compile(r"\w+")


def reached(
    entry: str, names: Iterable[str], import_paths: Sequence[str], read: Callable[[str], bytes]
) -> dict[str, bytes]:
    """By path, the script first. It may take in a module that is only called like one which is imported."""
    found: dict[str, bytes] = {}
    words: set[str] = set()
    folders = {"" if path == "." else path for path in import_paths}
    waiting, new = {name for name in names if name.endswith(".py")} - {entry}, [entry]
    while new:
        for name in new:
            found[name] = read(name)
            folders.add(posixpath.dirname(name))
            words.update(_WORD.findall(b" ".join(_IMPORTING.findall(found[name])).decode(errors="replace")))
        new = sorted(name for name in waiting if _is_named(name, words, folders))
        waiting.difference_update(new)
    return found


def _is_named(name: str, words: set[str], folders: set[str]) -> bool:
    folder, module = posixpath.split(name[: -len(".py")])
    if module == "__init__":
        # Importing anything within a package runs this.
        if folder in folders:
            return True
        folder, module = posixpath.split(folder)
    return module in words and (folder in folders or posixpath.basename(folder) in words)
