"""Whether each `wrong` and `fragile` on other people's modules is real. The target is no false alarm.

    .venv/bin/python -m benchmarks.false_alarms FOLDER --python ENV/bin/python [NAME...] [--again fragile]

ENV is the managed environment of torch 2.8.0. FOLDER gets the pinned libraries, the modules that `library_modules`
finds in them, and the results, from which a later run goes on. Every module goes through `dynamo`, `export` and
`onnx_legacy`, and the smallest through `compile`, in `default` and `edge`. The repro of each such finding is run too.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import uv

from benchmarks.architecture_results import append, read, shuffled
from canitrace.probe.contract import Experiment, ModelKind, ModelSource, Scenario, Verdict
from canitrace.workers.probing.batch import Variation
from tests.support.cells import CellBench
from tests.support.repros import disagreement, repro_of, runner_on

# What the environment lacks. It has transformers 4.57.3.
LIBRARIES = ["timm==1.0.32", "torchvision==0.23.0", "diffusers==0.35.2", "importlib-metadata==10.2.0", "zipp==4.1.2"]
BACKENDS = ["onnx_legacy", "compile", "export", "dynamo"]
SCENARIOS = [Scenario.DEFAULT, Scenario.EDGE]
COMPILED_PER_LIBRARY = 15
SCRIPT = """\
import copy

import torch

model, args, kwargs = torch.load("module.pt", weights_only=False)


def inputs():
    return copy.deepcopy((args, kwargs))
"""
# Most of a small cell's time is inductor's first use, and reading its header for each kernel. Here the cells share that
# work. Each still starts with an empty cache.
WARM_INDUCTOR = """\
import os

import torch
from torch._inductor import codecache, config

codecache._HEADER_DIR = os.path.join(os.path.dirname(__file__), "headers")
kernels = codecache.CppPythonBindingsCodeCache
kernels.load_pybinding = config.patch(cpp_cache_precompile_headers=True)(kernels.load_pybinding)
with torch.no_grad():
    torch.compile(lambda x: (x @ x).softmax(-1), dynamic=True)(torch.ones(3, 3))
torch._dynamo.reset()
"""


def prepare(folder, python):
    libraries, modules, root = folder / "libraries", folder / "modules", Path(__file__).parents[1]
    if not libraries.exists():
        install = [uv.find_uv_bin(), "pip", "install", "--no-deps", "--compile-bytecode", "--python", python]
        subprocess.run([*install, "--target", libraries, *LIBRARIES], check=True)
    (libraries / "warm_inductor.py").write_text(WARM_INDUCTOR)
    if not modules.exists():
        variables = {**os.environ, "PYTHONPATH": f"{root / 'src'}:{libraries}", "HF_HUB_OFFLINE": "1"}
        subprocess.run([python, "-B", "-m", "benchmarks.library_modules", modules], cwd=root, env=variables, check=True)
    return {name: found["operators"] for name, found in read(modules / "found.jsonl").items()}


def library_of(name):
    return name.partition(".")[0]


def smallest(operators):
    """Of each library, leaving out those that give inductor next to nothing to do."""
    ranked = sorted((name for name in shuffled(operators) if operators[name] > 2), key=operators.get)
    by_library = [[name for name in ranked if library_of(name) == each] for each in set(map(library_of, ranked))]
    return {name for names in by_library for name in names[:COMPILED_PER_LIBRARY]}


def cells_of(operators, backends):
    compiled = smallest(operators)
    return [
        (module, backend, scenario)
        for backend in backends
        for scenario in SCENARIOS
        for module in shuffled(operators)
        if backend != "compile" or module in compiled
    ]


def measure(bench, runner, folder, module, backend, scenario):
    name = f"{module} {backend} {scenario}"
    files = {"module.pt": (folder / "modules" / f"{module}.pt").read_bytes()}
    run = runner.vary(backend, scenario, Variation(more_files={**files, "script.py": SCRIPT.encode()}))
    outcome = run.outcome
    row = {
        "name": name,
        "verdict": outcome.verdict,
        "summary": outcome.summary,
        "caveats": [[caveat.kind, caveat.text] for caveat in outcome.caveats],
        "checks": [[check.name, check.status, check.detail] for check in outcome.checks],
        "seconds": run.seconds,
    }
    if outcome.verdict in (Verdict.WRONG, Verdict.FRAGILE):
        files["repro.py"] = repro_of(bench, SCRIPT, outcome, files).encode()
        (folder / "repros").mkdir(exist_ok=True)
        (folder / "repros" / f"{name.replace(' ', '-')}.py").write_bytes(files["repro.py"])
        shown = runner.vary(backend, scenario, Variation(Experiment(script="repro.py"), more_files=files))
        row["unproved"] = disagreement(outcome, shown)
    return row


def run_cells(cells, folder, python):
    """All share one batch, whose own script only imports the libraries."""
    imports = "".join(sorted({f"import {module.rpartition('.')[0]}\n" for module, _, _ in cells}))
    source, backends = ModelSource(ModelKind.SCRIPT, entry="script.py"), {backend for _, backend, _ in cells}
    imports += "import warm_inductor\n" * ("compile" in backends)
    # A sandbox would hide the shared header.
    with (
        CellBench(python, overlay=folder / "libraries", sandbox="off") as bench,
        runner_on(bench, source, {"script.py": imports.encode()}, backends) as runner,
    ):
        for cell in cells:
            append(folder / "results.jsonl", measure(bench, runner, folder, *cell))


def counted(items):
    return ", ".join(f"{count} {item}" for item, count in Counter(items).most_common()) or "none"


def report(cells, results):
    rows = {cell: results[name] for cell in cells if (name := " ".join(cell)) in results}
    print(f"{len(rows)} of {len(cells)} cells ran. Modules:", counted(map(library_of, {cell[0] for cell in rows})))
    for column in dict.fromkeys(cell[1:] for cell in rows):
        chosen = [row for cell, row in rows.items() if cell[1:] == column]
        print(f"{' '.join(column)}: {counted(row['verdict'] for row in chosen)}")
        print("  caveats:", counted(kind for row in chosen for kind in {kind for kind, _ in row["caveats"]}))
    findings = [row for row in rows.values() if "unproved" in row]
    for row in findings:
        print(f"{row['name']}: {row['verdict']}{', NOT PROVED' * bool(row['unproved'])}: {row['summary']}")
    unproved = sum(bool(row["unproved"]) for row in findings)
    print(f"{len(findings)} findings, of which {unproved} are not shown by their repros")
    return unproved


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*", help="run only the cells with one of these in their name, even if they ran")
    parser.add_argument("--python", required=True, help="the interpreter of the environment to measure")
    parser.add_argument("--backend", choices=BACKENDS, action="append", help="by default, all")
    parser.add_argument("--again", type=Verdict, action="append", default=[], help="run cells with this verdict again")
    options = parser.parse_intermixed_args()
    cells = cells_of(prepare(options.folder, options.python), options.backend or BACKENDS)
    results = read(options.folder / "results.jsonl")

    def is_due(name):
        if options.names:
            return any(part in name for part in options.names)
        return name not in results or results[name]["verdict"] in options.again

    if due := [cell for cell in cells if is_due(" ".join(cell))]:
        run_cells(due, options.folder, options.python)
    return int(report(cells, read(options.folder / "results.jsonl")) > 0)


if __name__ == "__main__":
    sys.exit(main())
