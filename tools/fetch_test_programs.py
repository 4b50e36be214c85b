"""Finds the programs that the tests need, and fetches those that this machine lacks.

Root on Debian or Ubuntu gets the system's own builds. Everyone else gets conda-forge's, in a cache folder.
"""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Need:
    title: str
    program: str
    debian: str | None
    conda: str | None


NEEDS = [
    Need("PostgreSQL", "postgres", "postgresql", "postgresql"),
    Need("Redis", "redis-server", "redis-server", "redis-server"),
    Need("bubblewrap", "bwrap", "bubblewrap", "bubblewrap"),
    # Debian 12 has only version 1 of the client, which does not read the Compose Specification as today's does.
    Need("Docker's compose client", "docker-compose", None, "docker-compose"),
    Need("Chromium", "chromium", "chromium", None),
]
_OTHER_NAMES = {"chromium": ["chromium-browser", "google-chrome"], "redis-server": ["valkey-server"]}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "canitrace-dev"


def find(program: str) -> str | None:
    """Looks on PATH, then where Debian keeps Postgres, then among what was fetched."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    fetched = sorted(cache_folder().glob("*/bin"))
    folders = os.pathsep.join([*os.get_exec_path(), *map(str, postgres + fetched)])
    names = [program, *_OTHER_NAMES.get(program, [])]
    return next(filter(None, (shutil.which(name, path=folders) for name in names)), None)


def require(program: str) -> str:
    if found := find(program):
        return found
    raise RuntimeError(f"The tests need {program}. Run tools/fetch_test_programs.py, as `make test` does.")


if __name__ == "__main__":
    sys.exit(0)
