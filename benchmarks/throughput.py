"""The same cells through a plain script, through canitrace with a new process for each, and through canitrace as it is.

The three run one after another on the same number of slots. The cold run takes its cells in the opposite order, and
must come to the same verdicts.
"""

import argparse
import ast
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from app.services.suites import popular
from probe.contract import Stage
from tests.support.processes import serving
from workers.machine import usable_cores

CAPTURES = {
    "dynamo": 'torch.compile(model, backend="eager", fullgraph=True)',
    "export": "torch.export.export(model, args, kwargs, strict=False).module()",
}
THEIRS = (Stage.LOAD, Stage.EAGER, Stage.CAPTURE, Stage.RUN)


def through_canitrace(models, backends, options, **settings):
    """Seconds from submission to the last stored result, the results, and a plain script for each."""
    with tempfile.TemporaryDirectory() as home, serving(home, slots=options.slots, **settings) as server:
        started = time.monotonic()
        job_id = server.submit(models=models, environments=[options.python], backends=backends)
        results = server.finished_results(job_id, seconds=86_400)
        seconds = time.monotonic() - started
        repros = [server.client.get(f"/api/v1/results/{result['id']}/repro").text for result in results]
    return seconds, results, [plain_script(text, each["backend"]) for text, each in zip(repros, results, strict=True)]


def plain_script(repro, backend):
    """Keeps the repro's model and its inputs, and none of its checks."""
    end = next(node.end_lineno for node in ast.parse(repro).body if getattr(node, "name", "") == "inputs")
    capture = ["args, kwargs = inputs()", "with torch.no_grad():", f"    {CAPTURES[backend]}(*args, **kwargs)"]
    return "\n".join([*repro.splitlines()[:end], *capture])


def through_plain_scripts(scripts, options):
    def passes(path):
        variables = {**os.environ, "OMP_NUM_THREADS": "1"}
        return subprocess.run([options.python, path], env=variables, capture_output=True).returncode == 0

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.slots) as pool:
        paths = [Path(folder, f"cell_{number}.py") for number in range(len(scripts))]
        for path, text in zip(paths, scripts, strict=True):
            path.write_text(text)
        started = time.monotonic()
        passed = sum(pool.map(passes, paths))
        return time.monotonic() - started, passed


def verdicts(results):
    return {(result["model"], result["backend"]): result["verdict"] for result in results}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter of the environment to measure")
    parser.add_argument("--slots", type=int, default=usable_cores())
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth model of `popular`")
    options = parser.parse_args()
    models = [request.model_dump(exclude_defaults=True) for request in popular()][:: options.every]

    warm, results, scripts = through_canitrace(models, list(CAPTURES), options)
    cold, cold_results, _ = through_canitrace(models[::-1], list(CAPTURES)[::-1], options, cold=1)
    plain, passed = through_plain_scripts(scripts, options)
    stages = Counter()
    for result in results:
        stages.update(result["timings"])
    limit = sum(stages[stage] for stage in THEIRS) / options.slots

    print(f"{len(results)} cells on {options.slots} slots, torch {results[0]['torch']}:")
    print("  " + ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts(results).values()).items()))
    print(f"plain scripts  {plain:7.1f} s  ({passed} ran without an error)")
    print(f"cold           {cold:7.1f} s")
    print(f"canitrace      {warm:7.1f} s  {cold / warm:.2f}x cold (target 3.5), {plain / warm:.2f}x plain (target 2)")
    print(f"the limit      {limit:7.1f} s  {1 - limit / warm:.0%} is outside the model and the backend (target 15%)")
    print("  " + ", ".join(f"{stage} {seconds / options.slots:.1f} s" for stage, seconds in stages.most_common()))
    differing = verdicts(results).items() ^ verdicts(cold_results).items()
    print(f"Warm and cold differ: {sorted(differing)}" if differing else "Warm and cold gave the same verdicts.")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
