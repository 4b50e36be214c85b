"""Runs the `generate` scenario on the models of `popular` that can generate, and the repro of each silent finding.

    .venv/bin/python -m benchmarks.generation [TYPE:HEAD...] [--python ENV/bin/python] [--results FILE]

The cells go through the real supervisor, sandbox and judge. A repro runs under plain Python, with no canitrace.

Those are the 18 that have a head to generate with, and five of speech, or of images and text, which are given one.
"""

import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.architecture_results import append, parser_for_cells, popular, read, source_of
from canitrace.app.rules.diagnosis.sameness import is_silent
from canitrace.probe.contract import Scenario
from tests.support.cells import CellBench
from tests.support.repros import repro_of

# `popular` has these without a head, and so unable to generate.
WITH_A_HEAD = [
    "whisper:speech-seq2seq",
    "llava:image-text-to-text",
    "qwen2_5_vl:image-text-to-text",
    "gemma3:image-text-to-text",
    "qwen2_audio:Qwen2AudioForConditionalGeneration",
]


def run_cell(bench, name, backend):
    outcome = bench.run(source_of(name), backend, Scenario.GENERATE, timeout=600)
    place = outcome.error and outcome.error.location
    return {
        "name": f"{name} {backend}",
        "verdict": outcome.verdict,
        "summary": outcome.summary,
        "place": f"{place.file}:{place.line}" if place else "",
        "adaptations": outcome.adaptations,
        "seconds": sum(outcome.timings.values()),
        "confirmed": repro_differs(bench, name, outcome) if is_silent(outcome) else None,
    }


def repro_differs(bench, name, outcome):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "repro.py").write_text(repro_of(bench, source_of(name), outcome))
        ran = subprocess.run([bench.python, "repro.py"], cwd=folder, capture_output=True, text=True)
    return "in assert_same" in ran.stderr


def report(backend, results):
    counts = Counter(result["verdict"] for result in results)
    mean = sum(result["seconds"] for result in results) / len(results)
    print(f"\n{backend}:", *(f"{count} {verdict}," for verdict, count in counts.most_common()), f"{mean:.1f} s a cell")
    for result in results:
        proof = {None: "", True: " (its repro differs too)", False: " (ITS REPRO DOES NOT DIFFER)"}[result["confirmed"]]
        print(f"  {result['name'].split()[0]}: {result['verdict']}{proof}, {result['summary'][:200]} {result['place']}")


def main():
    options = parser_for_cells(__doc__).parse_args()
    backends = options.backend or ["export", "dynamo"]
    names = options.names or [*(name for name in popular() if name.endswith("-lm")), *WITH_A_HEAD]
    with CellBench(options.python) as bench, tempfile.TemporaryDirectory() as folder:
        path = options.results or Path(folder, "results.jsonl")
        done = {} if options.names else read(path)
        for name in names:
            for backend in backends:
                if f"{name} {backend}" not in done:
                    append(path, run_cell(bench, name, backend))
        for backend in backends:
            report(backend, [read(path)[f"{name} {backend}"] for name in names])


if __name__ == "__main__":
    main()
