"""What a check is about, where `[tool.canitrace]` says what its caller does not."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from canitrace.app.errors import BadInputError
from canitrace.app.rules.specs import HERE, is_here, is_path
from canitrace.app.services import projects
from canitrace.app.services.projects import MARKER, Project, absolute, here
from canitrace.probe.contract.backends import canonical
from canitrace.probe.contract.options import BadBackendError

# As `arch:qwen3` and a hub's URL are.
_NO_FILE = re.compile(r"\w+:")


@dataclass(frozen=True)
class Choices:
    models: Sequence[str] = ()
    environments: Sequence[str] = ()
    backends: Sequence[str] = ()
    scenarios: Sequence[str] = ()
    baseline: Path | None = None
    # What a baseline calls the interpreters, whose paths differ between checkouts.
    environment_names: dict[str, str] = field(default_factory=dict)


def settle(given: Choices, folder: Path, server: str | None = None, updates: bool = False) -> Choices:
    """`folder` is the working one. `updates` says that the baseline is to be written."""
    project = next((each for each in projects.around(folder) if each.has_table), None)
    usual = _choices_of(project, with_models=not given.models) if project else Choices()
    models = given.models or usual.models
    if not models:
        where = project.root / MARKER if project else f"the project's {MARKER}"
        raise BadInputError(f"Name a MODEL, or list `models` under [tool.canitrace] in {where}.")
    specs = given.environments or usual.environments
    first = Path(os.path.expanduser(models[0]))  # noqa: PTH111 (Path's raises on ~nobody)
    in_a_project = os.path.isfile(first) and any(projects.around(first.parent))  # noqa: PTH113
    environments = here.resolve(specs, first.parent if in_a_project else folder, server)
    baseline = given.baseline or (
        usual.baseline if project and (updates or _overlaps(given, project, folder)) else None
    )
    names = {path: HERE for spec, path in zip(specs, environments, strict=True) if is_here(spec)}
    if project and baseline and absolute(baseline) == usual.baseline:
        paths = [_from(folder, spec) for spec in specs if is_path(spec)]
        names = {path: path.removeprefix(f"{project.root}{os.sep}") for path in paths} | names
    backends, scenarios = given.backends or usual.backends, given.scenarios or usual.scenarios
    return Choices(models, environments, backends, scenarios, baseline, names)


def _choices_of(project: Project, with_models: bool) -> Choices:
    root, table = project.root, project.table
    models: list[str] = []
    for entry in table.models if with_models else ():
        if not (found := _models_named(root, entry)):
            raise BadInputError(f"{root / MARKER}: [tool.canitrace]: models: no file matches {entry[:200]!r}.")
        models += found
    environments = [_from(root, spec) if is_path(spec) else spec for spec in table.environments]
    baseline = absolute(root / table.baseline) if table.baseline else None
    return Choices(list(dict.fromkeys(models)), environments, table.backends, table.scenarios, baseline)


def _models_named(root: Path, entry: str) -> list[str]:
    if _NO_FILE.match(entry):
        return [entry]
    if os.path.exists(_from(root, entry)):  # noqa: PTH110
        return [_from(root, entry)]
    found = glob.glob(entry, root_dir=root, recursive=True)  # noqa: PTH207 (Path's takes hidden files)
    return sorted(_from(root, each) for each in found if not Path(each).name.startswith("_"))


def _from(folder: Path, path: str) -> str:
    return str(absolute(folder / os.path.expanduser(path.strip())))  # noqa: PTH111


def _overlaps(given: Choices, project: Project, folder: Path) -> bool:
    """Whether the flags leave any cell of the table's. Its baseline knows nothing of a check that is all other."""
    usual = _choices_of(project, with_models=False)
    listed = [model for entry in project.table.models for model in _models_named(project.root, entry)]
    try:
        backends = list(map(canonical, given.backends))
    except BadBackendError:
        return True
    pairs = [
        ([each if _NO_FILE.match(each) else _from(folder, each) for each in given.models], listed),
        ([_from(folder, each) if is_path(each) else each for each in given.environments], usual.environments),
        (backends, usual.backends),
        (given.scenarios, usual.scenarios),
    ]
    return all(not (flags and table) or set(flags) & set(table) for flags, table in pairs)
