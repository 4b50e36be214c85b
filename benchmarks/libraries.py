"""Runs the script of each of a library's models eagerly, and checks that its output follows its inputs.

Run it with an interpreter that has the library, and `src` on its path:

    PYTHON -m benchmarks.libraries LIBRARY [NAME...] [--all] [--every 10] [--results FILE] [--retry]

With no names it takes the library's suite, or with --all every name that canitrace ships. Each gets a forked process
with one thread. With --results, a later run goes on from where the last one stopped.

A model counts if it runs on both of its calls, its outputs are finite, and the example's are not empty.
"""

import argparse
import copy
import gc
import importlib
import os
import resource
import statistics
import tempfile
import time
import traceback
import warnings
from pathlib import Path

os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", DIFFUSERS_VERBOSITY="error")

import torch

from benchmarks.architecture_results import append, read, report_coverage, shuffled
from canitrace.app.libraries import NAMED, catalogue
from canitrace.probe.contract import ModelKind, ModelSource
from canitrace.probe.models.script import Script
from canitrace.probe.models.seeds import seed_all

CPU_SECONDS_LIMIT = 300
NOTICEABLE = 0.01
TARGETS = {"timm": "98%", "torchvision": "100%", "diffusers": "80%"}


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def run(model, call):
    with torch.no_grad():
        outputs = list(tensors_in(model(*copy.deepcopy(call.args), **copy.deepcopy(call.kwargs))))
    if not all(tensor.isfinite().all() for tensor in outputs):
        raise ValueError("An output is not finite.")
    return outputs


def change(before, after):
    """The largest difference in any output, against that output's size."""
    if [tensor.shape for tensor in before] != [tensor.shape for tensor in after]:
        return 1.0
    pairs = [(old.double(), new.double()) for old, new in zip(before, after, strict=True)]
    return max(float((old - new).abs().max() / (old.square().mean().sqrt() + 1e-12)) for old, new in pairs)


def measure(library, name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text(NAMED[library].script(name, catalogue.models(library)[name]))
        started = time.process_time()
        seed_all(0)
        subject = Script(folder, ModelSource(ModelKind.SCRIPT, "model.py")).run()
        seconds = time.process_time() - started
    example, [other] = subject.inputs(), subject.other_inputs()
    outputs = run(subject.model, example)
    if not outputs or not all(tensor.numel() for tensor in outputs):
        raise ValueError("An output of the example is empty.")
    run(subject.model, other)
    first, second = (next(tensors_in([call.args, call.kwargs])) for call in (example, other))
    if outputs[0].shape[:1] == first.shape[:1] and len(example.args) == 1 and not example.kwargs:
        # The rows of a batch of images are two inputs already.
        moved = change(*([tensor[row] for tensor in outputs] for row in (0, 1)))
    else:
        for tensor in tensors_in([example.args, example.kwargs]):
            if tensor.is_floating_point() and tensor.frac().any():
                tensor.copy_(tensor.flatten().flip(0).view_as(tensor))
        moved = change(outputs, run(subject.model, example))
    return {
        "seconds": seconds,
        "parameters": sum(weight.numel() for weight in subject.model.parameters()),
        "moved": moved,
        "resized": first.shape[1:] != second.shape[1:],
        "shapes": [list(tensor.shape) for tensor in outputs[:4]],
    }


def in_child(library, name, path):
    if (pid := os.fork()) == 0:
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_LIMIT, CPU_SECONDS_LIMIT))
        try:
            result = measure(library, name)
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/torch/" not in frame.filename]
            where = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}: {frames[-1].line}"
            result = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:200]} ({where[:160]})"}
        append(path, {"name": name, "cpu_seconds": time.process_time(), **result})
        os._exit(0)
    if status := os.waitpid(pid, 0)[1]:
        append(path, {"name": name, "error": f"the process died (wait status {status})"})


def is_done(result):
    return result.get("moved", 0) > NOTICEABLE


def report(results, target):
    built = report_coverage(results, target)
    if not built:
        return
    print(f"  other inputs move the output by under 1% in: {[each['name'] for each in built if not is_done(each)]}")
    print(f"  with a second resolution or length: {sum(result['resized'] for result in built)}")
    for key in ("seconds", "parameters"):
        most, median = max(built, key=lambda result: result[key]), statistics.median(each[key] for each in built)
        print(f"  {key} to build: median {median:,.2f}, most {most[key]:,.2f} in {most['name']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", choices=NAMED)
    parser.add_argument("names", nargs="*", help="run these, even if they have a result")
    parser.add_argument("--all", action="store_true", help="take the models outside the suite too")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one in N, by a hash of its name")
    parser.add_argument("--results", type=Path, help="a file of JSON lines")
    parser.add_argument("--retry", action="store_true", help="run again those that failed")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    package = importlib.import_module((NAMED[options.library].package or options.library).replace("-", "_"))
    every = [name for name in catalogue.models(options.library) if "." not in name]
    names = options.names or sorted(
        shuffled(every if options.all else catalogue.suite(options.library))[:: options.every]
    )
    print(f"torch {torch.__version__}, {options.library} {package.__version__}", flush=True)
    for name in names:
        # A library that imports its classes on demand does so once, before the forks.
        getattr(package, name, None)
    gc.freeze()
    with tempfile.TemporaryDirectory() as folder:
        path = (options.results or Path(folder, "results.jsonl")).absolute()
        known = read(path)
        for name in names:
            if options.names or name not in known or (options.retry and not is_done(known[name])):
                in_child(options.library, name, path)
        known = read(path)
    report([known[name] for name in names], TARGETS.get(options.library, "none"))


if __name__ == "__main__":
    main()
