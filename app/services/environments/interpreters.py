"""Looks at an interpreter that is already on this machine, and changes nothing in it."""

import math
import os
import time
from pathlib import Path

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, ValidationError

from canitrace.app.errors import BadInputError, NotFoundError
from canitrace.app.rules.companions import OLDEST_PYTHON
from canitrace.app.rules.specs import check_supported
from canitrace.app.services.environments.commands import Commands, Finished

_SCRIPT = Path(__file__).with_name("inspection_script.py")
_TIMEOUT_SECONDS = 30
_MOMENT_SECONDS = 2.0


class Inspection(BaseModel):
    python: str
    # By their metadata, as an installer sees them.
    packages: dict[str, str]
    # As torch reports it, which often adds the build: 2.8.0+cu128.
    torch: str | None
    torch_in_user_site: bool
    # What torch and transformers require.
    needs: dict[str, list[str]]
    editable: bool
    fingerprint: str
    paths: list[Path]

    @property
    def identity(self) -> list[object]:
        """What is installed, by version. With any of it changed, this is another environment."""
        return [self.python, self.torch, sorted(self.packages.items())]

    @property
    def read_paths(self) -> tuple[Path, ...]:
        """The outermost of its folders, under both their given and their real names. Never a whole home folder."""
        home = Path(os.environ.get("HOME") or "/")
        paths = {each for path in self.paths for each in (path, path.resolve())} - {Path("/"), home, *home.parents}
        return tuple(sorted(path for path in paths if paths.isdisjoint(path.parents)))


def python_at(path: str) -> Path:
    """The interpreter itself, where the path may be the folder of a venv or a conda environment."""
    # os.path answers False for a path that is too long or may not be read, where pathlib raises.
    if not os.path.isdir(path):  # noqa: PTH112
        return Path(path)
    inside = (Path(path, name) for name in ("bin/python", "bin/python3", "python"))
    return next((each for each in inside if os.path.isfile(each)), Path(path, "bin/python"))  # noqa: PTH113


def is_present(path: str) -> bool:
    return os.path.isfile(python_at(path))  # noqa: PTH113


def run_script(python: Path, script: Path, commands: Commands, timeout: float) -> Finished:
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH") if name in os.environ}
    return commands.run([str(python), "-I", "-B", str(script)], environment=kept, timeout=timeout)


def inspect(python: Path, commands: Commands) -> Inspection:
    if not is_present(str(python)):
        raise NotFoundError(f"There is no Python interpreter at {python}.")
    try:
        finished = run_script(python, _SCRIPT, commands, _TIMEOUT_SECONDS)
    except OSError as error:
        raise BadInputError(f"{python} is not a Python interpreter that can be run: {error.strerror}.") from error
    try:
        return Inspection.model_validate_json(finished.output.strip().rpartition("\n")[2])
    except ValidationError as error:
        last_line = finished.errors.strip().rpartition("\n")[2][:200]
        said = f" It said: {last_line}" if last_line else ""
        raise BadInputError(f"{python} is not a working Python {OLDEST_PYTHON} or later.{said}") from error


_last_looks: dict[Path, tuple[float, Inspection]] = {}


def inspect_for_adoption(python: Path, commands: Commands, unless_seen_since: float = math.inf) -> Inspection:
    """A look that began after that time on the monotonic clock, and only a moment ago, is not repeated."""
    now, last = time.monotonic(), _last_looks.get(python)
    if last is None or last[0] < max(unless_seen_since, now - _MOMENT_SECONDS):
        last = _last_looks[python] = now, inspect(python, commands)
    found = last[1]
    if Version(found.python) < Version(OLDEST_PYTHON):
        raise BadInputError(f"{python} is Python {found.python}; canitrace needs {OLDEST_PYTHON} or later.")
    if found.torch is None and found.torch_in_user_site:
        raise BadInputError(f"{python} has torch only in your home folder (pip --user), which scripts may not see.")
    if found.torch is None:
        raise BadInputError(f"{python} has no torch installed. Install it there, or name a release such as 2.8.")
    try:
        check_supported(Version(found.torch))
    except InvalidVersion as error:
        raise BadInputError(f"The torch of {python} calls itself {found.torch!r}, which is not a version.") from error
    return found
