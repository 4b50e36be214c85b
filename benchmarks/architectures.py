"""Builds every model type that AutoModel knows, and runs it eagerly.

Run it with the interpreter of the environment to measure:

    ENV/bin/python benchmarks/architectures.py results.jsonl [TYPE[:HEAD]...] [--retry] [--scenario decode]

Each type gets a forked process with one thread. Results are appended to the file, and a later run goes on from there.
"""

import argparse
import importlib
import json
import os
import resource
import signal
import statistics
import sys
import time
import traceback
import warnings
from pathlib import Path

os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", TRANSFORMERS_VERBOSITY="critical")
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch
import transformers

from probe.contract import Backend, CellRequest, Device, ModelKind, ModelSource, Scenario
from probe.models import hf
from probe.models.hf.proving import run, tensors_in

MEMORY_LIMIT = 3 << 30
TIME_LIMIT = 180
# The inputs that must each move the output, for a fault in their handling to be seen.
WATCHED = ("pixel_values", "pixel_values_videos", "input_features", "input_values", "past_values", "attention_mask")
NOTICEABLE = 0.01


def measure(name, scenario):
    architecture, _, head = name.partition(":")
    source = ModelSource(ModelKind.ARCHITECTURE, architecture=architecture, head=head or None)
    request = CellRequest(source, "", Backend.EXPORT, scenario, Device.CPU, MEMORY_LIMIT)
    hf.preload(source, "")
    wall, cpu = time.perf_counter(), time.process_time()
    subject = hf.build(request)
    result = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    result.update(call=subject.recipe.call, steps=subject.recipe.steps, other_inputs=len(subject.other_inputs()))
    result["parameters"] = sum(parameter.numel() for parameter in subject.model.parameters())
    if not subject.weightless:
        inputs = subject.inputs().kwargs
        outputs = list(tensors_in(run(subject.model, inputs)))
        result["unfelt"] = [name for name in WATCHED if name in inputs and not moves(subject, name, outputs)]
    return result


def moves(subject, name, outputs):
    """Whether other values for one input, or a mask of all ones, change some output by 1% of its size."""
    inputs = subject.inputs().kwargs
    inputs[name] = torch.ones_like(inputs[name]) if name == "attention_mask" else torch.randn_like(inputs[name])
    for before, after in zip(outputs, tensors_in(run(subject.model, inputs))):
        if before.shape != after.shape:
            return True
        before, after = (tensor.double().nan_to_num(0, 0, 0) for tensor in (before, after))
        if before.numel() and (before - after).abs().max() > NOTICEABLE * before.square().mean().sqrt():
            return True
    return False


def in_child(name, scenario, path):
    """Appends the result to the file."""
    if (pid := os.fork()) == 0:
        try:
            result = measure(name, scenario)
        except Exception as error:
            frame = traceback.extract_tb((error.__cause__ or error).__traceback__)[-3:]
            where = [f"{Path(one.filename).name}:{one.lineno} {one.line}" for one in frame]
            result = {"error": f"{type(error).__name__}: {error}", "where": where}
        append(path, {"name": name, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, **result})
        os._exit(0)
    if problem := supervise(pid):
        append(path, {"name": name, "error": problem})


def supervise(pid):
    deadline = time.monotonic() + TIME_LIMIT
    while (ended := os.waitpid(pid, os.WNOHANG))[0] == 0:
        resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
        if resident > MEMORY_LIMIT or time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            return "over 3 GB" if resident > MEMORY_LIMIT else f"over {TIME_LIMIT} s"
        time.sleep(0.02)
    return f"the process died (wait status {ended[1]})" if ended[1] else None


def append(path, result):
    with path.open("a") as file:
        print(json.dumps(result), file=file)


def read(path):
    results = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    return {result["name"]: result for result in results}


def report(results):
    built = [result for result in results if "error" not in result]
    for result in results:
        if "error" in result:
            print(f"FAILED {result['name']}: {result['error']}")
        elif result.get("unfelt"):
            print(f"UNFELT {result['name']}: {', '.join(result['unfelt'])}")
    print(f"torch {torch.__version__}, transformers {transformers.__version__}")
    print(f"built and ran: {len(built)} of {len(results)} ({len(built) / len(results):.1%})")
    if built:
        print(f"with a second input that eager accepts: {sum(bool(result['other_inputs']) for result in built)}")
        for key in ("seconds", "cpu_seconds", "peak_mb", "parameters"):
            most = max(built, key=lambda result: result[key])
            median = statistics.median(result[key] for result in built)
            print(f"{key}: median {median:,.2f}, most {most[key]:,.2f} ({most['name']})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("names", nargs="*", help="run these, even if they have a result; default: every type")
    parser.add_argument("--retry", action="store_true", help="also run again the types that failed")
    parser.add_argument("--scenario", type=Scenario, default=Scenario.DEFAULT)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # What every model needs is imported once, before the forks.
    hf.preload(ModelSource(ModelKind.ARCHITECTURE, architecture="llama"), "")
    importlib.import_module("torch._dynamo")
    names = options.names or hf.list_architectures()
    known = read(options.results)
    for name in names:
        if options.names or name not in known or (options.retry and "error" in known[name]):
            in_child(name, options.scenario, options.results)
    known = read(options.results)
    report([known[name] for name in names])


if __name__ == "__main__":
    main()
