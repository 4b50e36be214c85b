"""A user's own project on this disk: its root, and what its pyproject.toml says."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from canitrace.app.errors import BadInputError, unknown
from canitrace.app.rules import invalid_fields
from canitrace.app.rules.projects import layouts, mentions
from canitrace.app.rules.projects.dependencies import Dependencies, dependencies_of, lines_of
from canitrace.app.rules.saved_text import decode, parse_toml
from canitrace.app.services.validation import BackendName, ScenarioName

MARKER = "pyproject.toml"


class Table(BaseModel):
    """`[tool.canitrace]`. Its paths are relative to the root."""

    model_config = ConfigDict(extra="forbid")

    models: list[str] = []
    environments: list[str] = []
    backends: list[BackendName] = []
    scenarios: list[ScenarioName] = []
    baseline: str | None = None
    include: list[str] = []
    exclude: list[str] = []
    dependencies: list[str] | None = None


@dataclass(frozen=True)
class Project:
    root: Path
    document: dict[str, Any]

    @property
    def has_table(self) -> bool:
        return "canitrace" in layouts.at(self.document, "tool", dict)

    @cached_property
    def table(self) -> Table:
        where, given = (
            f"{self.root / MARKER}: [tool.canitrace]",
            self.document["tool"]["canitrace"] if self.has_table else {},
        )
        if not isinstance(given, dict):
            raise BadInputError(f"{where} must be a table.")
        for key in given.keys() - Table.model_fields.keys():
            raise BadInputError(f"{where}: {unknown('key', key, Table.model_fields)}")
        if any(isinstance(each, float) for each in layouts.at(given, "environments", list)):
            raise BadInputError(f'{where}: environments: put versions in quotes, as "2.10" is not the number 2.1.')
        with invalid_fields.refused(invalid_fields.naming(invalid_fields.dotted), where):
            return Table.model_validate(given)

    @cached_property
    def layout(self) -> layouts.Layout:
        declared = layouts.layout_of(self.document)
        paths = [path for path in declared.import_paths if os.path.isdir(self.root / path)]  # noqa: PTH112
        return layouts.Layout(paths, declared.renamed)

    @cached_property
    def dependencies(self) -> Dependencies:
        listed = self.table.dependencies
        files = layouts.texts_at(self.document, "tool.setuptools.dynamic.dependencies.file")
        files += layouts.texts_at(self.document, "tool.hatch.metadata.hooks.requirements_txt.files")
        try:
            if listed is None and files:
                listed = [line for name in files for line in lines_of(decode(read_file(self.root / name), name))]
            return dependencies_of(self.document, listed)
        except BadInputError as error:
            advice = "`dependencies` in [tool.canitrace] takes the place of the project's own."
            raise BadInputError(f"{self.root / MARKER}: dependencies: {error} {advice}") from error

    def is_used_by(self, folder: Path, code: str, imported: Collection[str]) -> bool:
        """A script that takes nothing from the project around it is no part of it."""
        paths = mentions.relative_paths_in(code)
        modules = {*imported, *(path.partition(".")[0] for path in paths if "." in path)}
        places = [self.root / path for path in self.layout.import_paths]
        return (
            self.has_table
            or any(name.partition(".")[0] in modules for name in self.layout.renamed)
            or any(_has_module(place, name) for place in places for name in modules if name.isidentifier())
            or any(self.has_path(start, path) for start in (self.root, folder) for path in paths)
            or self._depends_on_any(imported)
        )

    def _depends_on_any(self, imported: Collection[str]) -> bool:
        # What is wrong with them concerns only the project's own scripts.
        with suppress(BadInputError):
            return mentions.imports_any(imported, [*self.dependencies.requirements, *self.dependencies.from_elsewhere])
        return False

    def has_path(self, start: Path, relative: str) -> bool:
        path = absolute(start / relative)
        return path.is_relative_to(self.root) and os.path.exists(path)  # noqa: PTH110 (Path's raises on a long name)


def around(folder: Path) -> Iterator[Project]:
    """The nearest first, and none beyond the repository. One in a home or temporary folder must have our table."""
    home, folder = Path.home(), absolute(folder)
    shared = {home, *home.parents, Path(tempfile.gettempdir()), Path("/tmp")}
    for each in (folder, *folder.parents):
        if os.path.isfile(each / MARKER):  # noqa: PTH113
            project = Project(each, parse_toml(read_file(each / MARKER), str(each / MARKER)))
            # Anyone may write to a temporary folder, so its table is taken only from within it.
            if each not in shared or (project.has_table and each in (home, folder)):
                yield project
        if os.path.exists(each / ".git"):  # noqa: PTH110
            return


def absolute(path: Path) -> Path:
    """Links are kept, so that a file has the place that its user sees."""
    return Path(os.path.normpath(path.absolute()))


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error


def _has_module(place: Path, name: str) -> bool:
    return os.path.isdir(place / name) or os.path.isfile(place / f"{name}.py")  # noqa: PTH112, PTH113
