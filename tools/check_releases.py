"""Runs the tests that need real torch releases, a release at a time on each core, and says which it left out."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from canitrace.workers.machine import usable_cores
from tests.support.releases import ENVIRONMENTS, chosen_releases, is_built, managed_python, ready_python

# A CUDA build, with room for the tests' own files.
_DISK_FOR_A_RELEASE = 10e9
# Kept for the tests that span releases, which run last.
_ACROSS_SECONDS = 540
_NO_TESTS = 5


class Run:
    def __init__(self, minutes: float | None) -> None:
        self.limited = minutes is not None
        self.deadline = time.monotonic() + (minutes or math.inf) * 60
        self.checked: list[str] = []
        self.left_out: dict[str, str] = {}
        self.failed: list[str] = []
        self._durations: list[float] = []
        self._building = threading.Lock()

    def check(self, release: str) -> None:
        started = time.monotonic()
        if started + min(self._durations, default=0) + _ACROSS_SECONDS > self.deadline and self.checked:
            self.left_out[release] = "too little time was left"
        elif self._provide(release):
            self.pytest(f"torch {release}", "one_release", [release])
            self.checked.append(release)
            self._durations.append(time.monotonic() - started)

    def pytest(self, title: str, marker: str, releases: list[str]) -> None:
        print(f"Testing {title}", flush=True)
        finished = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", f"releases and {marker}"],
            env={**os.environ, "RELEASES": " ".join(releases)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(f"\n--- {title} ---\n{finished.stdout}", flush=True)
        if finished.returncode:
            self.failed.append(title + (" (no test ran)" if finished.returncode == _NO_TESTS else ""))

    def _provide(self, release: str) -> bool:
        if ready_python(release):
            return True
        with self._building, tempfile.TemporaryDirectory() as home:
            ENVIRONMENTS.mkdir(parents=True, exist_ok=True)
            free = shutil.disk_usage(ENVIRONMENTS).free
            if not is_built(release, Path(home)):
                if free < _DISK_FOR_A_RELEASE:
                    self.left_out[release] = f"only {free / 1e9:.1f} GB of disk is free"
                    return False
                print(f"Building torch {release} in {ENVIRONMENTS}", flush=True)
                managed_python(release, Path(home))
        return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, help="start no release that is unlikely to end within this time")
    # Like the tests, call no index but the one that pip is set up with, unless told to.
    os.environ.setdefault("CANITRACE_TORCH_INDEX", "off")
    run = Run(parser.parse_args().minutes)
    with ThreadPoolExecutor(min(usable_cores(), 3)) as pool:
        list(pool.map(run.check, chosen_releases()))
    if run.checked:
        run.pytest("across releases", "not one_release", [each for each in chosen_releases() if each in run.checked])
    print(f"Checked: {', '.join(run.checked) or 'no release'}")
    for release, reason in run.left_out.items():
        print(f"LEFT OUT: {release}, because {reason}")
    for title in run.failed:
        print(f"FAILED: {title}")
    return int(bool(run.failed or (run.left_out and not run.limited)))


if __name__ == "__main__":
    sys.exit(main())
