"""`--env here`: the project's environment, or else the active one."""

import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from canitrace.app.errors import BadInputError
from canitrace.app.rules.specs import is_here
from canitrace.app.services import projects
from canitrace.app.services.environments.interpreters import is_present, python_at


def resolve(specs: Sequence[str], folder: Path, server: str | None = None) -> list[str]:
    """With the path of an interpreter in the place of `here`."""
    if not any(map(is_here, specs)):
        return list(specs)
    if server is not None:
        raise BadInputError(
            "`here` is an environment on this machine, which --server cannot use. Name one, such as 2.8."
        )
    found = next((each for each in _candidates(folder) if is_present(each)), None)
    if found is None:
        raise BadInputError(
            "There is no environment here: no project has a .venv, none is active, and canitrace's own has no torch. "
            "Activate one, give its path, or name a release such as 2.8."
        )
    return [str(projects.absolute(python_at(found))) if is_here(spec) else spec for spec in specs]


def _candidates(folder: Path) -> Iterator[str]:
    names = [*filter(None, [os.environ.get("UV_PROJECT_ENVIRONMENT")]), ".venv", "venv"]
    # A member of a workspace has the environment of the project around it.
    yield from (str(project.root / name) for project in projects.around(folder) for name in names)
    yield from filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    if importlib.util.find_spec("torch"):
        yield sys.executable
