"""Builds every model type that AutoModel knows, and runs it eagerly.

Run it with the interpreter of the environment to measure:

    ENV/bin/python -m benchmarks.architectures [TYPE[:HEAD]...] [--every 10] [--results FILE] [--scenario decode]

With no names it takes every type, and the `popular` suite. Each gets a forked process with one thread. With --results,
a later run goes on from where the last one stopped.

It installs nothing, so give ENV timm and torchaudio, which some types need.
"""

import argparse
import gc
import os
import resource
import signal
import statistics
import tempfile
import time
import warnings
from pathlib import Path

os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", TRANSFORMERS_VERBOSITY="critical")

import torch
import transformers

from benchmarks.architecture_results import append, popular, read, report_coverage, source_of
from canitrace.probe.contract import CellRequest, Device, Scenario
from canitrace.probe.models import hf
from canitrace.probe.models.hf.proving import run, tensors_in

MEMORY_LIMIT = 3 << 30
CPU_SECONDS_LIMIT = 60
# Images, videos, sounds and series must move the output, or their path is not really exercised.
MEDIA = ("pixel_values", "image_pixel_values", "flattened_patches", "input_features", "input_values", "past_values")
NOTICEABLE = 0.01


def build(name, scenario):
    return hf.build(CellRequest(source_of(name), "", "export", scenario, Device.CPU, MEMORY_LIMIT))


def measure(name, scenario):
    hf.preload(source_of(name), "")
    wall, cpu = time.perf_counter(), time.process_time()
    subject = build(name, scenario)
    result = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    result.update(call=subject.recipe.call, other_inputs=len(subject.other_inputs()))
    result["parameters"] = sum(parameter.numel() for parameter in subject.model.parameters())
    if not subject.weightless:
        inputs = subject.inputs().kwargs
        outputs = list(tensors_in(run(subject.model, inputs)))
        media = [key for key, value in inputs.items() if key.startswith(MEDIA) and is_float_tensor(value)]
        result["felt"] = {key: moves(subject, key, outputs) for key in media}
    return result


def is_float_tensor(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def moves(subject, name, outputs):
    """Whether other values for one input change some output by 1% of its size."""
    inputs = subject.inputs().kwargs
    inputs[name] = inputs[name].square()
    for before, after in zip(outputs, tensors_in(run(subject.model, inputs)), strict=True):
        if before.shape != after.shape:
            return True
        before, after = (tensor.double().nan_to_num(0, 0, 0) for tensor in (before, after))
        if before.numel() and (before - after).abs().max() > NOTICEABLE * before.square().mean().sqrt():
            return True
    return False


def in_child(name, scenario, path):
    if (pid := os.fork()) == 0:
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_LIMIT, CPU_SECONDS_LIMIT))
        try:
            result = measure(name, scenario)
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {error}"}
        append(path, {"name": name, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, **result})
        os._exit(0)
    if problem := supervise(pid):
        append(path, {"name": name, "error": problem})


def supervise(pid):
    while (ended := os.waitpid(pid, os.WNOHANG))[0] == 0:
        if int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() > MEMORY_LIMIT:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            return "over 3 GB"
        time.sleep(0.03)
    return f"the process died (wait status {ended[1]})" if ended[1] else None


def report(title, results, target):
    built = report_coverage(results, target, f"\n{title}: ")
    if not built:
        return
    with_media = [result for result in built if result.get("felt")]
    numb = [result["name"] for result in with_media if not all(result["felt"].values())]
    print(f"  with an image, video, sound or series: {len(with_media)}; one does not move the output in: {numb}")
    print(f"  with a second input of another size: {sum(bool(result['other_inputs']) for result in built)}")
    targets = {"seconds": "median under 1", "cpu_seconds": "none", "peak_mb": "most under 3,072", "parameters": "none"}
    for key, wanted in targets.items():
        most = max(built, key=lambda result: result[key])
        median = statistics.median(result[key] for result in built)
        print(f"  {key}: median {median:,.2f}, most {most[key]:,.2f} in {most['name']} (target {wanted})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="run these, even if they have a result")
    parser.add_argument("--results", type=Path, help="a file of JSON lines")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth type")
    parser.add_argument("--start", type=int, default=0, metavar="I", help="with --every, begin at the Ith type")
    parser.add_argument("--retry", action="store_true", help="run again the types that failed")
    parser.add_argument("--scenario", type=Scenario, default=Scenario.DEFAULT)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # What every model needs is imported once, before the forks.
    build("gpt2", Scenario.DEFAULT)
    gc.freeze()
    groups = [("named", options.names, "100%")]
    if not options.names:
        share = slice(options.start, None, options.every)
        groups = [("popular", popular()[share], "100%"), ("AutoModel", hf.list_architectures()[share], "98%")]
    print(f"torch {torch.__version__}, transformers {transformers.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = options.results or Path(folder, "results.jsonl")
        for title, names, target in groups:
            known = read(path)
            for name in names:
                if options.names or name not in known or (options.retry and "error" in known[name]):
                    in_child(name, options.scenario, path)
            known = read(path)
            report(title, [known[name] for name in names], target)


if __name__ == "__main__":
    main()
