"""How fast the pages are with 2,000,000 results for 1,000 models, and with a tenth of that history.

The first run makes up the data, which takes some minutes and about 5 GB, and keeps it in the temporary folder
until the schema changes.

Each figure is the median of seven requests. 100,000 of the results are in the matrix.
"""

import argparse
import hashlib
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from benchmarks import pages_data
from canitrace.app.resources import resource_folder
from canitrace.app.settings import Settings
from canitrace.app.store.database import open_database
from tests.support.processes import serving
from tests.support.services import Postgres, family_of

CACHE = Path(tempfile.gettempdir(), "canitrace-benchmarks", "pages")
NIGHTS = (2, 20)
LARGEST_MATRIX_KB = 500
MOST_SLOWDOWN = 1.5
# Each lets most rows through, which is the most work.
EVERY_FILTER = "q=arch&suite=transformers&transformers=4.57.3&verdict=pass&differ=true&regressions=true"


class KeptPostgres(Postgres):
    """With its data in the cache, and Postgres's own defaults for memory and the planner."""

    def __init__(self, data):
        super().__init__()
        self._data = data

    def _prepare(self):
        super()._prepare()
        if not self._data.exists():
            (self.folder / "data").rename(self._data)
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        (self.folder / "data").symlink_to(self._data)

    def _command(self):
        return [*super()._command(), "--shared_buffers=128MB", "--jit=on"]


def pages(client, models, nights):
    """Each page's address and its target in ms, if it has one, by name."""
    before, after = pages_data.graph_results(models, nights)
    cause = client.get("/api/v1/causes?limit=1").json()["causes"][0]
    return {
        "matrix": ("/", 200),
        "matrix, far down": (f"/?offset={models * 9 // 10}", 200),
        "matrix, one backend": ("/?backend=export", 200),
        "matrix, a search": ("/?q=model_00", 200),
        "matrix, one verdict": ("/?verdict=wrong", 200),
        "matrix, rows that differ": ("/?differ=true", 200),
        "matrix, regressions": ("/?regressions=true", 200),
        "matrix, every filter": (f"/?{EVERY_FILTER}", 200),
        "matrix, one backend, differ": ("/?backend=export&differ=true", 200),
        "matrix, one backend, regressions": ("/?backend=export&regressions=true", 200),
        "matrix, one backend, every filter": (f"/?backend=export&{EVERY_FILTER}", 200),
        "result": (f"/results/{cause['example_result_id']}", 100),
        "result with 5,000 nodes": (f"/results/{before}", 100),
        "graph of 5,000 nodes": (f"/graphs/1?result={before}", 1000),
        "diff of 5,000 nodes": (f"/diff?a={before}&b={after}", 1000),
        "model": ("/models/1", None),
        "causes": ("/causes", None),
        "cause": (f"/causes/{cause['key']}", None),
        "jobs": ("/jobs", None),
        "job": (f"/jobs/{(nights - 1) * (pages_data.SMALL_JOBS_A_DAY + 1) + 1}", None),
    }


def cache_folder(models):
    sources = [*sorted(resource_folder("migrations").glob("versions/*.py")), Path(pages_data.__file__)]
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    for other in CACHE.glob("*"):
        if not other.name.startswith(version):
            shutil.rmtree(other)
    folder = CACHE / f"{version}-{models}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def seeded_site(stack, folder, postgres, models, nights):
    name = f"{'postgres' if postgres else 'sqlite'}_{nights}"
    home, whole = folder / name, folder / name / "whole"
    settings = Settings(home=home, database_url=postgres and postgres.url(name))
    if not whole.exists():
        print(f"Making {nights * pages_data.cells_a_night(models):,} results for {name}, once.", flush=True)
        shutil.rmtree(home, ignore_errors=True)
        if postgres:
            postgres.execute(f"DROP DATABASE IF EXISTS {name}")
            postgres.create_database(name, migrated=False)
        with closing(open_database(settings)) as database:
            pages_data.seed(database, models, nights)
        whole.touch()
    # Retention would prune this history, in which nothing ever changes.
    server = stack.enter_context(serving(home, database_url=settings.database_url or "", retention_days=0, slots=1))
    return server, pages(server.client, models, nights)


def processor_seconds(services):
    seconds = 0
    for process in (member for service in services if service for member in family_of(service.process)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def measure(server, path, postgres, repeats):
    """The median wall time and the mean processor time in ms, and the size in KB, after one request to warm up."""
    size = len(server.client.get(path).raise_for_status().content)
    times, started = [], processor_seconds([server, postgres])
    for _ in range(repeats):
        asked = time.perf_counter()
        server.client.get(path)
        times.append(time.perf_counter() - asked)
    used = processor_seconds([server, postgres]) - started
    return statistics.median(times) * 1000, used / repeats * 1000, size / 1000


def report(sites, postgres, options):
    """Returns how many pages miss a target."""
    print(f"{'page':34}{'ms':>6}{'target':>8}{'CPU ms':>8}{'KB':>6}{'ms at 1/10':>12}{'ratio':>7}")
    misses = 0
    for name, (_, target) in sites[0][1].items():
        if options.only not in name:
            continue
        short, long = (measure(server, paths[name][0], postgres, options.repeats) for server, paths in sites)
        (wall, processor, size), ratio = long, long[0] / short[0]
        too_large = name.startswith("matrix") and size >= LARGEST_MATRIX_KB
        missed = too_large or ratio > MOST_SLOWDOWN or (target is not None and wall >= target)
        misses += missed
        figures = f"{wall:6.0f}{target or '':>8}{processor:8.0f}{size:6.0f}{short[0]:12.0f}{ratio:7.2f}"
        print(f"{name:34}{figures}{'  MISSED' * missed}", flush=True)
    return misses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--database", choices=["sqlite", "postgres"], action="append")
    parser.add_argument("--only", default="", help="Only the pages with this in their name.")
    options = parser.parse_args()
    folder, misses = cache_folder(options.models), 0
    for kind in options.database or ["sqlite", "postgres"]:
        with ExitStack() as stack:
            postgres = stack.enter_context(KeptPostgres(folder / "postgres")) if kind == "postgres" else None
            sites = [seeded_site(stack, folder, postgres, options.models, nights) for nights in NIGHTS]
            cells = pages_data.cells_a_night(options.models)
            print(f"\n{kind}: {cells * NIGHTS[1]:,} results, {options.models:,} models, {cells:,} cells in the matrix")
            misses += report(sites, postgres, options)
    print(f"\nAlso: a matrix page under {LARGEST_MATRIX_KB} KB, and no ratio over {MOST_SLOWDOWN}. Missed: {misses}.")


if __name__ == "__main__":
    main()
