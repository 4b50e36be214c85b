"""The share of failing `popular` cells that get a verified workaround. The target is 70% on `export` and `dynamo`.

    .venv/bin/python -m benchmarks.workarounds [TYPE[:HEAD]...] [--held-out] [--python ENV/bin/python] [--results FILE]

--held-out runs the third of all model types that was set aside by a seed, in place of `popular`. That takes about a
core-hour. Write no workaround for a type that it shows, or the figure is no longer a fair one.

Each cell and each attempt goes through the real supervisor, sandbox and judge, with the product's own search and no
time budget. The suite takes about a quarter of an hour on one core, so with --results a later run goes on from where
the last one stopped.
"""

import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.architecture_results import append, is_held_out, parser_for_cells, popular, read, shuffled, source_of
from canitrace.app.rules.diagnosis.workarounds import WorkaroundSearch, title
from canitrace.probe.contract import FINDINGS, Experiment, Verdict
from canitrace.workers.probing.batch import Variation
from canitrace.workers.probing.process import list_architectures
from tests.support.cells import CellBench
from tests.support.repros import runner_on

TARGET = 0.7
FAILING = FINDINGS - {Verdict.BROKEN}


def measure(runner, name, backend, scenario):
    def step(**experiment):
        return runner.vary(backend, scenario, Variation(Experiment(**experiment)))

    outcome = step().outcome
    row = {"name": f"{name} {backend}", "verdict": outcome.verdict, "summary": outcome.summary}
    if outcome.verdict not in FAILING:
        return row
    started = time.monotonic()
    survey = step(survey=True).survey
    search = WorkaroundSearch(
        outcome,
        survey.changes if survey else [],
        lambda names: step(workarounds=names).outcome,
        lambda tried: tried.verdict is Verdict.PASS,
    )
    search.run()
    return row | {
        "workaround": search.best and title(search.best),
        "attempts": {title(names): f"{tried.verdict}: {tried.summary}" for names, tried in search.tried.items()},
        "seconds": time.monotonic() - started,
    }


def report(backend, names, known):
    rows = {name: known[key] for name in names if (key := f"{name} {backend}") in known}
    failing = {name: row for name, row in rows.items() if "attempts" in row}
    mended = Counter(row["workaround"] for row in failing.values() if row["workaround"])
    print(f"\n{backend}: {len(rows)} of {len(names)} models ran, and {len(failing)} of them fail.")
    if failing:
        share = mended.total() / len(failing)
        print(f"  {mended.total()} get a verified workaround: {share:.0%} (target {TARGET:.0%})")
        most_attempts = max(len(row["attempts"]) for row in failing.values())
        print(
            f"  longest search: {max(row['seconds'] for row in failing.values()):.0f} s; most attempts: {most_attempts}"
        )
    for workaround, count in mended.most_common():
        print(f"  {count} with {workaround}")
    for name, row in failing.items():
        if not row["workaround"]:
            print(f"  none for {name}: {row['summary'][:150]}")


def main():
    parser = parser_for_cells(__doc__)
    parser.add_argument("--held-out", action="store_true", help="the types that were set aside")
    options = parser.parse_args()
    backends, names = options.backend or ["export", "dynamo"], options.names or popular()
    with CellBench(options.python) as bench, tempfile.TemporaryDirectory() as folder:
        if options.held_out:
            names = list(filter(is_held_out, list_architectures(bench.spec, lambda: False)))
        path = options.results or Path(folder, "results.jsonl")
        done = {} if options.names else read(path)
        for name in shuffled(names):
            with runner_on(bench, source_of(name), {}, backends) as runner:
                for backend in backends:
                    if f"{name} {backend}" not in done:
                        append(path, measure(runner, name, backend, options.scenario))
        for backend in backends:
            report(backend, names, read(path))


if __name__ == "__main__":
    main()
