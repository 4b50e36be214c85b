"""Whether a cell forked from a warm process ends as it does in a brand-new one, whatever ran before it.

Each cell runs once cold, and then in one warm process in several shuffled orders. The cells are the scripts of
tests/cases and examples/ through the six backends that expected.json has, and `popular` through `dynamo` and `export`.
`kernels` has the same scripts through `compile`, and those of tests/cases/as_written that compile. A cold cell builds
its own kernels. The first warm run fills the cache, two kernels at a time, and the later ones take theirs from it.
"""

import argparse
import dataclasses
import random
import re
import sys
from collections import Counter

from benchmarks.architecture_results import popular, source_of
from canitrace.probe.contract import ModelKind, ModelSource
from canitrace.workers.kernels.turns import Turns
from tests.support.cases import CASES, EXPECTED
from tests.support.cells import CellBench
from tests.support.processes import EXAMPLES

SCRIPT_BACKENDS = ["fx", "jit_trace", "jit_script", "dynamo", "export", "export_strict"]
# For the one case that is known never to end on some releases.
SHORT_SECONDS = 15
# Says that a new process ended just as the warm one had. A cold cell needs no such second run.
HAPPENED_AGAIN = ("new process", "failed")


def chosen_models(only):
    """Each name with its model and its backends."""
    paths = sorted([*CASES.glob("*.py"), *EXAMPLES.glob("*.py")])
    scripts = {path.stem: (path, SCRIPT_BACKENDS) for path in paths if not path.stem.startswith("report_")}
    architectures = {name: (source_of(name), ["dynamo", "export"]) for name in popular()}
    kernels = {f"{name} compiled": (path, ["compile"]) for name, (path, _) in scripts.items()}
    for path in sorted([*CASES.glob("as_written/*.py"), *EXAMPLES.glob("report_*.py")]):
        if "torch.compile" in path.read_text():
            source = ModelSource(ModelKind.SCRIPT, entry=path.name, as_written=True)
            kernels[f"{path.stem} as written"] = ((source, {path.name: path}), ["as_written"])
    parts = {"cases": scripts, "popular": architectures, "kernels": kernels}
    return parts[only] if only else scripts | architectures | kernels


def run_all(bench, models, seed, cold):
    """A model's cells stay together, so that they share a batch process."""
    shuffler, endings = random.Random(seed), {}
    for name in shuffler.sample(sorted(models), len(models)):
        model, backends = models[name]
        model, files = model if isinstance(model, tuple) else (model, None)
        endless = any("timeout" in verdicts.values() for verdicts in EXPECTED.get(name.split()[0], {}).values())
        for backend in shuffler.sample(backends, len(backends)):
            outcome = bench.run(model, backend, files=files, cold=cold, timeout=SHORT_SECONDS if endless else 600)
            checks = [(check.name, str(check.status)) for check in outcome.checks]
            endings[name, backend] = {
                "verdict": str(outcome.verdict),
                "wrong values": [check.mismatch for check in outcome.checks if check.mismatch],
                "checks": [check for check in checks if check != HAPPENED_AGAIN],
                "operators": [node.operator for graph in outcome.graphs for node in graph.nodes],
            }
    return endings


def kept(bench):
    return set(bench.kernels.root.glob("*/*"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default=sys.executable, help="the interpreter of the environment to measure")
    parser.add_argument("--only", choices=["cases", "popular", "kernels"])
    parser.add_argument("--matching", default="", metavar="REGEX", help="only the models whose names match")
    parser.add_argument("--orders", type=int, default=2, help="how many warm runs")
    options = parser.parse_args()
    models = {name: model for name, model in chosen_models(options.only).items() if re.search(options.matching, name)}
    if not models:
        parser.error("--matching leaves no model")
    differences = 0
    with CellBench(options.python) as bench:
        bench.kernels = dataclasses.replace(bench.kernels, turns=Turns(idle_slots=lambda: 1))
        cold = run_all(bench, models, seed=0, cold=True)
        counts = Counter(ending["verdict"] for ending in cold.values())
        print(f"cold: {len(cold)} cells:", ", ".join(f"{n} {verdict}" for verdict, n in counts.most_common()))
        for seed in range(1, options.orders + 1):
            before = kept(bench)
            warm = run_all(bench, models, seed, cold=False)
            unlike = [(cell, part) for cell in cold for part in cold[cell] if cold[cell][part] != warm[cell][part]]
            print(f"warm, order {seed}: {len(unlike)} differences in verdicts, wrong values, checks and operators")
            print(f"  it found {len(before)} compiled files kept, and added {len(kept(bench) - before)}", flush=True)
            for cell, part in unlike:
                print(f"  {' '.join(cell)}, {part}:\n    cold {cold[cell][part]}\n    warm {warm[cell][part]}")
            differences += len(unlike)
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())
