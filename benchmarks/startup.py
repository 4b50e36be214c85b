"""How soon `serve` answers, a repeated `check` ends, and a warm server gives a small script's results.

Each figure is the median of five, with the environment built and one small script.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from canitrace.probe.contract.backends import DEFAULT_BACKENDS
from tests.support.processes import EXAMPLES, Server, canitrace, serving, wait_for

SCRIPT = EXAMPLES / "tensor_hasattr_size.py"
# Its time is the C++ compiler's.
QUICK = [name for name in DEFAULT_BACKENDS if name != "compile"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default=sys.executable, help="as for `canitrace check`")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    def report(what: str, target: float, measure: Callable[[], float]) -> None:
        seconds = [measure() for _ in range(options.repeats)]
        print(f"{what}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s (target {target} s)")

    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        report("serve answers, on a new database", 3, lambda: start_serving(Path(tempfile.mkdtemp(dir=home))))
        check(home, options.env)
        report("a repeated check", 2, lambda: check(home, options.env))
        report("serve answers", 3, lambda: start_serving(home))
        with serving(home) as server:
            run_job(server, options.env, first_only=False)
            report("a warm server's first result", 2, lambda: run_job(server, options.env, first_only=True))
            report("all default backends", 10, lambda: run_job(server, options.env, first_only=False))


def start_serving(home: Path) -> float:
    started = time.monotonic()
    with serving(home) as server:
        server.client.get("/").raise_for_status()
        return time.monotonic() - started


def check(home: Path, environment: str) -> float:
    started = time.monotonic()
    finished = canitrace("check", SCRIPT, "--env", environment, "--backend", ",".join(QUICK), home=home)
    if finished.returncode > 1:
        sys.exit(finished.stderr)
    return time.monotonic() - started


def run_job(server: Server, environment: str, first_only: bool) -> float:
    started = time.monotonic()
    model = {"name": SCRIPT.stem, "script": SCRIPT.read_text()}
    job_id = server.submit(models=[model], environments=[environment], backends=QUICK, fresh=True)
    wait_for(lambda: server.job(job_id)["done"])
    first = time.monotonic() - started
    server.finished_results(job_id)
    return first if first_only else time.monotonic() - started


if __name__ == "__main__":
    main()
