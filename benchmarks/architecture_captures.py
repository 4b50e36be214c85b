"""Runs every model type that AutoModel knows through `dynamo` and `export`, and groups the findings by cause.

    .venv/bin/python -m benchmarks.architecture_captures [TYPE[:HEAD]...] [--python ENV/bin/python] [--results FILE]

The cells go through the real supervisor, sandbox and judge. The whole list takes over a core-hour, so with --results a
later run goes on from where the last one stopped. Types come in a fixed shuffled order: any prefix is a fair sample.
"""

import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.architecture_results import append, parser_for_cells, read, shuffled, source_of
from canitrace.app.rules.causes import cause_of
from canitrace.probe.contract import CheckStatus, Verdict
from canitrace.workers.probing.process import list_architectures
from tests.support.cells import CellBench

CAUSES_SHOWN = 12


def run_cell(bench, name, backend, scenario):
    outcome = bench.run(source_of(name), backend, scenario, timeout=600)
    place = outcome.error and outcome.error.location
    return {
        "name": f"{name} {backend}",
        "verdict": outcome.verdict,
        "summary": outcome.summary,
        "cause": outcome.symptom and cause_of(outcome.verdict, backend, outcome.symptom).title,
        "place": f"{place.file}:{place.line} {place.source}" if place else "",
        "failed_checks": [f"{one.name}: {one.detail}" for one in outcome.checks if one.status is CheckStatus.FAILED],
        "timings": outcome.timings,
    }


def report(backend, names, known):
    results = {name: known[key] for name in names if (key := f"{name} {backend}") in known}
    counts = Counter(result["verdict"] for result in results.values())
    print(f"\n{backend}: {len(results)} of {len(names)} types ran:", *(f"{n} {v}," for v, n in counts.most_common()))
    causes = defaultdict(list)
    for name, result in results.items():
        verdict = Verdict(result["verdict"])
        if verdict is Verdict.FAIL:
            causes[result["cause"]].append(name)
        elif verdict not in (Verdict.PASS, Verdict.BROKEN, Verdict.UNAVAILABLE):
            print(f"  {verdict} {name}: {result['summary']}")
    for title, blocked in sorted(causes.items(), key=lambda item: -len(item[1]))[:CAUSES_SHOWN]:
        print(f"  {len(blocked)} fail, such as {', '.join(blocked[:3])}: {title[:200]}")


def main():
    parser = parser_for_cells(__doc__)
    parser.add_argument("--first", type=int, metavar="N", help="stop after the first N types")
    parser.add_argument("--shard", type=int, nargs=2, default=(0, 1), metavar=("I", "N"), help="share I (from 0) of N")
    parser.add_argument("--again", type=Verdict, action="append", default=[], help="run again cells with this verdict")
    options = parser.parse_args()
    backends = options.backend or ["export", "dynamo"]
    with CellBench(options.python) as bench, tempfile.TemporaryDirectory() as folder:
        path = options.results or Path(folder, "results.jsonl")
        names = shuffled(options.names or list_architectures(bench.spec, lambda: False))
        known = {} if options.names else read(path)
        done = {key for key, result in known.items() if result["verdict"] not in options.again}
        for name in names[options.shard[0] : options.first : options.shard[1]]:
            for backend in backends:
                if f"{name} {backend}" not in done:
                    append(path, run_cell(bench, name, backend, options.scenario))
        for backend in backends:
            report(backend, names, read(path))


if __name__ == "__main__":
    main()
