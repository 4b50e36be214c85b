"""How many copies of a model a cell holds at its peak, and whether it falls back when fp64 does not fit or run.

python -m benchmarks.judge_memory [--megabytes 200]

The peak is the kernel's high-water mark, less that of the same cell on a 4 MiB model.
"""

import argparse
import re
import sys
import threading
from pathlib import Path

import psutil

from canitrace.probe.contract import Outcome
from tests.support.cells import CellBench

MOST_COPIES = 3
# Backend, scenario, the script's options, the memory limit in copies, the verdict, and what is said of fp64.
CASES: list[tuple[str, str, dict[str, bool], float | None, str, str]] = [
    ("fx", "default", {}, None, "pass", ""),
    ("dynamo", "default", {}, None, "pass", ""),
    ("jit_trace", "default", {}, None, "pass", ""),
    ("export", "default", {}, None, "pass", ""),
    ("dynamo", "default", {"wrong": True}, None, "wrong", "measured against fp64"),
    ("export", "default", {"wrong": True}, None, "wrong", "measured against fp64"),
    ("fx", "default", {"wrong": True}, 2.5, "wrong", "an fp64 copy needs"),
    ("fx", "default", {"wrong": True, "refuses_fp64": True}, None, "wrong", "does not run in fp64"),
    ("fx", "train", {"wrong": True}, None, "wrong", "measured against fp64"),
]
_PLENTY_MB = 16_000
_LAYER_MEGABYTES = 4
# The error is a real one, so that the judge calls every witness that it has before it says `wrong`.
_SCRIPT = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(1024, 1024, bias=False) for _ in range({layers}))

    def forward(self, x):
        eager = not (isinstance(x, torch.fx.Proxy) or torch.compiler.is_compiling() or torch.jit.is_tracing())
        if eager and {refuses_fp64}:
            assert x.element_size() < 8, "no kernel for fp64"
        y = sum(layer(x) for layer in self.layers)
        return y if eager else y * {factor}

model = Model().eval()

def inputs():
    return (torch.randn(2, 1024),), {{}}
"""


def script(megabytes: int, *, wrong: bool = False, refuses_fp64: bool = False) -> str:
    return _SCRIPT.format(layers=megabytes // _LAYER_MEGABYTES, factor=1.5 if wrong else 1, refuses_fp64=refuses_fp64)


def peak_of(bench: CellBench, source: str, backend: str, scenario: str, memory_mb: int) -> tuple[Outcome, float]:
    """The kernel's high-water mark of the largest process that the cell started, in MiB."""
    peak, finished = 0.0, threading.Event()
    before = set(psutil.Process().children(recursive=True))

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.05):
            started = set(psutil.Process().children(recursive=True)) - before
            peak = max([peak, *map(high_water_mark, started)])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return bench.run(source, backend, scenario, memory_mb=memory_mb), peak
    finally:
        finished.set()
        watcher.join()


def high_water_mark(process: psutil.Process) -> float:
    try:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) / 1024 if found else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200, help="the size of the model's fp32 weights")
    size = parser.parse_args().megabytes
    met = True
    print(f"A model of {size} MiB. Target: at most {MOST_COPIES} copies. In training, a copy includes its gradients.")
    with CellBench() as bench:
        bench.run(script(_LAYER_MEGABYTES), "fx")
        for backend, scenario, options, room, verdict, fp64 in CASES:
            _, base = peak_of(bench, script(_LAYER_MEGABYTES, **options), backend, scenario, _PLENTY_MB)
            limit = int(base + room * size) if room else _PLENTY_MB
            outcome, peak = peak_of(bench, script(size, **options), backend, scenario, limit)
            copies = (peak - base) / (size - _LAYER_MEGABYTES) / (2 if scenario == "train" else 1)
            said = next((check.detail for check in outcome.checks if check.name == "fp64 reference"), "")
            good = copies <= MOST_COPIES and outcome.verdict == verdict and fp64 in said
            met &= good
            mark = "ok" if good else "MISSED"
            print(f"{mark:6} {backend:10} {scenario:8} {outcome.verdict:6} {copies:.2f} copies {said}")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
