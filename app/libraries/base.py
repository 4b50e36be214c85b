"""What a library must say of itself, and what it is told of a hub repository."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

# What the library's own metadata says of one model. `suite` puts it in the suite, and `tags` may follow a dot.
Facts = dict[str, Any]


@dataclass(frozen=True)
class Repository:
    """Anyone may have written its settings. They go into a script as literals, or not at all."""

    id: str
    commit: str
    files: Collection[str]
    # What one of its JSON files holds. None if there is no such file, or it is damaged.
    read: Callable[[str], Any]
    # Another repository that this one names, as `id` or `id@revision`.
    other: Callable[[str], "Repository"]
    real_weights: bool = False
    head: str | None = None

    def settings(self, name: str) -> dict[str, Any]:
        fields = self.read(name)
        return fields if isinstance(fields, dict) else {}


@dataclass(frozen=True)
class Library:
    # With `script`, it is also its prefix and its suite.
    name: str
    # Writes the script for a name, given its facts.
    script: Callable[[str, Facts], str] | None = None
    # Runs beside the library, for tools/list_libraries.py.
    list_models: Callable[[], dict[str, Facts]] | None = None
    # Whether `script` does without facts, and so can take a name that is newer than the shipped ones.
    takes_any_name: bool = False
    # Writes the script for a hub repository, or gives None if that is not this library's.
    hub_script: Callable[[Repository], str | None] | None = None
    # On the index, if that is not its name.
    package: str | None = None
    # Whether its scripts make a model small when they give it random weights.
    shrinks: bool = True
