"""Finds the programs that the tests need, and fetches those that this machine lacks.

Root on Debian or Ubuntu gets the system's own builds. Whatever is still missing comes from conda-forge, through
micromamba, into a cache folder.
"""

import os
import shutil
import subprocess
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
    # Debian 12's is version 1, which reads today's compose files differently.
    Need("Docker Compose 2 or later", "docker-compose", None, "docker-compose"),
    Need("Chromium", "chromium", "chromium", None),
]
_OTHER_NAMES = {"chromium": ["chromium-browser", "google-chrome"], "redis-server": ["valkey-server"]}
_DOCKER_PLUGINS = ["~/.docker", "/usr/local/lib/docker", "/usr/libexec/docker", "/usr/lib/docker"]


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "canitrace-dev"


def find(program: str) -> str | None:
    """Looks on PATH, then where packages keep Postgres and Docker's plugins, then among what was fetched."""
    folders = [*map(Path, os.get_exec_path())]
    folders += sorted(Path("/usr/lib/postgresql").glob("[0-9]*/bin"), key=lambda path: -float(path.parent.name))
    folders += [Path(each, "cli-plugins").expanduser() for each in _DOCKER_PLUGINS]
    folders += sorted(cache_folder().glob("*/bin"))
    names = [program, *_OTHER_NAMES.get(program, [])]
    found = filter(None, (shutil.which(name, path=folder) for name in names for folder in folders))
    return next((path for path in found if program != "docker-compose" or _is_modern_compose(path)), None)


def require(program: str) -> str:
    if found := find(program):
        return found
    raise RuntimeError(f"The tests need {program}. Run tools/fetch_test_programs.py, as `make test` does.")


def put_on_path() -> None:
    """The product looks for bubblewrap on PATH only."""
    if not shutil.which("bwrap") and (found := find("bwrap")):
        os.environ["PATH"] += os.pathsep + str(Path(found).parent)


def missing() -> list[Need]:
    return [need for need in NEEDS if not find(need.program)]


def fetch_with_apt(needs: list[Need]) -> None:
    packages = [need.debian for need in needs if need.debian]
    if packages and os.geteuid() == 0 and shutil.which("apt-get"):
        print(f"Installing with apt: {', '.join(packages)}", flush=True)
        apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
        _run([*apt, "update"])
        _run([*apt, "install", "--yes", "--no-install-recommends", *packages])


def fetch_with_micromamba(needs: list[Need]) -> None:
    packages = [need.conda for need in needs if need.conda] if shutil.which("micromamba") else []
    for package in packages:
        # A folder each, so that one failure spoils no other.
        prefix = cache_folder() / package
        print(f"Installing {package} from conda-forge into {prefix}", flush=True)
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix", str(prefix)]
        shutil.rmtree(prefix, ignore_errors=True)
        if not _run(["micromamba", "create", *options, package]):
            shutil.rmtree(prefix, ignore_errors=True)


def main() -> int:
    fetch_with_apt(missing())
    fetch_with_micromamba(missing())
    lacking = missing()
    for need in lacking:
        ways = [f"install it with your package manager{f' (Debian: {need.debian})' if need.debian else ''}"]
        ways += ["install micromamba and try again"] if need.conda and not shutil.which("micromamba") else []
        print(f"The tests need {need.title}, which could not be fetched: {', or '.join(ways)}.", file=sys.stderr)
    if lacking:
        print("Meanwhile `.venv/bin/pytest` runs the other tests.", file=sys.stderr)
    return int(bool(lacking))


def _is_modern_compose(path: str) -> bool:
    """conda-forge's build gives its version as "dev"."""
    asked = subprocess.run([path, "version", "--short"], capture_output=True, text=True)
    return asked.returncode == 0 and not asked.stdout.startswith("1.")


def _run(command: list[str]) -> bool:
    """Shows the output only on failure."""
    variables = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout[-2000:], done.stderr[-2000:], file=sys.stderr)
    return done.returncode == 0


if __name__ == "__main__":
    sys.exit(main())
