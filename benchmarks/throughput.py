"""The models of `popular` through plain scripts that check nothing, and through canitrace.

Both get the same number of slots, and start with nothing stored, kept or warm. A shared machine's speed drifts, so they
take turns. There are two parts: `export`, which has `dynamo` too, and `compile`.
"""

import argparse
import ast
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from canitrace.app.services.suites import popular
from canitrace.probe.contract import Stage
from canitrace.workers.machine import usable_cores
from tests.support.processes import canitrace, serving
from tests.support.releases import ENVIRONMENTS, managed_python

CAPTURES = {
    "dynamo": 'torch.compile(model, backend="eager", fullgraph=True)',
    "export": "torch.export.export(model, args, kwargs, strict=False).module()",
    "compile": "torch.compile(model)",
}
STAGES = {
    Stage.CAPTURE: "the backend captures",
    Stage.RUN: "the program's later calls, with recompiles, saving and loading",
    Stage.EAGER: "the model runs eagerly",
    Stage.LOAD: "the model is shrunk, proved and built",
}
# Asking takes time from the cores that are being measured.
POLL_SECONDS = 2
# The plain scripts have no limit, and one model takes longer to compile than the usual one allows.
TIMEOUT_SECONDS = 3600


@contextmanager
def new_server(options, **settings):
    with tempfile.TemporaryDirectory() as home:
        if options.release:
            # Asking the index for its packages is a home's first step, and no part of a sweep.
            canitrace("env", "add", options.release, home=home, environments_dir=ENVIRONMENTS).check_returncode()
        with serving(home, slots=options.slots, environments_dir=ENVIRONMENTS, **settings) as server:
            yield server


def through_canitrace(server, models, backends, options):
    """Seconds from submission to the last stored result, the results, and a plain script for each."""
    submitted = datetime.now(UTC)
    environments = [options.release or options.python]
    job_id = server.submit(models=models, environments=environments, backends=backends, timeout=TIMEOUT_SECONDS)
    while server.job(job_id)["state"] != "done":
        time.sleep(POLL_SECONDS)
    results = server.finished_results(job_id)
    repros = [server.client.get(f"/api/v1/results/{result['id']}/repro").text for result in results]
    seconds = (max(datetime.fromisoformat(result["created_at"]) for result in results) - submitted).total_seconds()
    return seconds, results, [plain_script(text, each["backend"]) for text, each in zip(repros, results, strict=True)]


def plain_script(repro, backend):
    """Keeps the repro's model and its inputs, and none of its checks. Only `compile` gets a second shape."""
    wanted = ["inputs", "other_input_1"] if backend == "compile" else ["inputs"]
    ends = {node.name: node.end_lineno for node in ast.parse(repro).body if getattr(node, "name", "") in wanted}
    lines = ["torch.set_grad_enabled(False)", "args, kwargs = inputs()", f"program = {CAPTURES[backend]}"]
    for name in ends:
        lines += [f"args, kwargs = {name}()", "program(*args, **kwargs)"]
    return "\n".join([*repro.splitlines()[: max(ends.values())], *lines])


def through_plain_scripts(scripts, cache, options):
    """Seconds, how many ran without an error, and each one's seconds. They share torch's usual cache, in `cache`."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TORCHINDUCTOR_")}
    variables |= {"OMP_NUM_THREADS": "1", "TMPDIR": cache}

    def run(path):
        began = time.monotonic()
        status = subprocess.run([options.python, path], env=variables, capture_output=True).returncode
        return status == 0, time.monotonic() - began

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.slots) as pool:
        paths = [Path(folder, f"cell_{number}.py") for number in range(len(scripts))]
        for path, text in zip(paths, scripts, strict=True):
            path.write_text(text)
        started = time.monotonic()
        passed, each = zip(*pool.map(run, paths), strict=True)
        return time.monotonic() - started, sum(passed), each


def halves(items):
    return items[: len(items) // 2], items[len(items) // 2 :]


def seconds_in(results, *stages):
    return sum(result["timings"].get(stage, 0) for result in results for stage in stages)


def print_profile(results, slot_seconds):
    in_cells = sum(result["seconds"] for result in results)
    shares = {words: seconds_in(results, stage) for stage, words in STAGES.items()}
    shares["judging and reading graphs"] = seconds_in(results, Stage.SETUP, Stage.JUDGE)
    shares["forking and ending a cell's process"] = in_cells - sum(shares.values())
    shares["between cells: warming up, imports, the database, idling at the end"] = slot_seconds - in_cells
    print("Where a slot's time goes:")
    for words, seconds in shares.items():
        print(f"  {seconds / slot_seconds:5.1%}  {words}")


def print_verdicts(results, options):
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(each["verdict"] for each in results).items())
    backends = " and ".join(sorted({result["backend"] for result in results}))
    print(
        f"{backends}: {len(results)} cells on {options.slots} slots, torch {results[0]['torch']}: {counts}", flush=True
    )


def print_ratios(ours, plain, passed, results, runs, target, options):
    """`ours` is the mean of so many runs, which gave these results together."""
    limit = seconds_in(results, *STAGES) / options.slots / runs
    print_profile(results, ours * runs * options.slots)
    print(f"plain scripts  {plain:7.1f} s  ({passed} ran without an error)")
    print(f"canitrace      {ours:7.1f} s  {plain / ours:.2f} times their throughput (target {target})")
    print(f"the limit      {limit:7.1f} s  {plain / limit:.2f} times")
    print(f"{1 - limit / ours:.1%} of a slot's time is outside the model and the backend (target 15%).\n", flush=True)


def export_part(models, options):
    """canitrace runs all the cells three times, and the plain scripts run half of them in either gap."""

    def run():
        with new_server(options) as server:
            return through_canitrace(server, models, ["dynamo", "export"], options)

    first, results, scripts = run()
    print_verdicts(results, options)
    runs, plain, passed = [first], 0, 0
    with tempfile.TemporaryDirectory() as cache:
        for some in halves(scripts):
            seconds, count, _ = through_plain_scripts(some, cache, options)
            plain, passed = plain + seconds, passed + count
            seconds, found, _ = run()
            runs, results = [*runs, seconds], results + found
    print(f"canitrace's runs took {', '.join(f'{each:.1f}' for each in runs)} s.")
    print_ratios(statistics.mean(runs), plain, passed, results, len(runs), "2, on torch 2.16.0", options)


def compile_part(models, options):
    """Each side runs half of the models, and then the rest with the cache that those left."""
    ours, plain, passed, results, two_shapes = 0, 0, 0, [], 0
    with new_server(options) as server, tempfile.TemporaryDirectory() as cache:
        for some in halves(models):
            seconds, found, scripts = through_canitrace(server, some, ["compile"], options)
            theirs, count, each = through_plain_scripts(scripts, cache, options)
            for result, its in zip(found, each, strict=True):
                print(f"    {result['model']:42} {result['seconds']:5.0f} s, plain {its:5.0f} s")
            print(f"  {len(some)} models: canitrace {seconds:.1f} s, plain scripts {theirs:.1f} s", flush=True)
            ours, plain, passed, results = ours + seconds, plain + theirs, passed + count, results + found
            two_shapes += sum("other_input_1()" in script for script in scripts)
    print_verdicts(results, options)
    print(f"{two_shapes} of the plain scripts have a second shape.")
    print_ratios(ours, plain, passed, results, 1, "1.3", options)


PARTS = {"export": export_part, "compile": compile_part}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="2.16.0", help="the torch release to measure, in a managed environment")
    parser.add_argument("--python", help="or the interpreter of an environment of your own")
    parser.add_argument("--slots", type=int, default=usable_cores())
    parser.add_argument("--part", choices=PARTS, help="by default, both")
    parser.add_argument("--sample", type=int, metavar="N", help="take N models of `popular` at random")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    options = parser.parse_args()
    models = [request.model_dump(exclude_defaults=True) for request in popular()]
    if options.sample is not None:
        if not 2 <= options.sample <= len(models):
            parser.error(f"--sample must be from 2 to {len(models)}")
        models = random.Random(options.seed).sample(models, options.sample)
        print("The sample:", ", ".join(model["architecture"] for model in models))
    if options.python:
        options.release = None
    else:
        with tempfile.TemporaryDirectory() as home:
            options.python = managed_python(options.release, Path(home))
    for part in [options.part] if options.part else PARTS:
        PARTS[part](models, options)


if __name__ == "__main__":
    main()
