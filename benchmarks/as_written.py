"""What an `as_written` cell costs beside its two runs made by hand, and its memory as the calls grow in number.

The cell runs in a warm probe. By hand, most of a short script's time is importing torch, which that probe has done.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from canitrace.probe.contract import ModelKind, ModelSource
from tests.support.cases import CASES
from tests.support.cells import CellBench

# Each only compiles, so that TORCHDYNAMO_DISABLE gives its twin.
COMPILING = [
    "duck_typed_input",
    "training_loop_with_timing",
    "generate_with_compiled_forward",
    "unit_gain_returns_input",
]
LOOP = """\
import torch

net = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4)))
optimiser, run = torch.optim.SGD(net.parameters(), 1e-3), torch.compile(net, backend="aot_eager")
for _ in range(STEPS):
    optimiser.zero_grad()
    run(torch.randn(256, 1024)).square().mean().backward()
    optimiser.step()
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    python = parser.parse_args().python
    scripts = {name: (CASES / "as_written" / f"{name}.py").read_text() for name in COMPILING}
    scripts["20 steps on 16 MB of weights"] = LOOP.replace("STEPS", "20")
    with CellBench(python) as bench:
        cell(bench, scripts["unit_gain_returns_input"])
        for name, text in scripts.items():
            by_hand = plainly(python, text, TORCHDYNAMO_DISABLE="1") + plainly(python, text)
            verdict, seconds, _ = cell(bench, text)
            print(
                f"{name}: {verdict} in {seconds:.1f} s, by hand {by_hand:.1f} s: {seconds / by_hand:.2f} (target 1.3)"
            )
        for steps in (5, 40):
            verdict, _, peak = cell(bench, LOOP.replace("STEPS", str(steps)), max_calls=steps)
            print(f"{steps} steps: {verdict}, largest process {peak / 2**20:.0f} MiB")


def plainly(python: str, text: str, **variables: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "report.py").write_text(text)
        variables = {**os.environ, "OMP_NUM_THREADS": "1", "TORCHINDUCTOR_CACHE_DIR": folder, **variables}
        started = time.monotonic()
        subprocess.run([python, "report.py"], cwd=folder, env=variables, check=True, capture_output=True)
        return time.monotonic() - started


def cell(bench: CellBench, text: str, max_calls: int = 20) -> tuple[str, float, int]:
    source = ModelSource(ModelKind.SCRIPT, entry="report.py", as_written=True, max_calls=max_calls)
    done, sizes = threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.2):
            with contextlib.suppress(psutil.Error):
                sizes.extend(child.memory_info().rss for child in psutil.Process().children(recursive=True))

    watcher, started = threading.Thread(target=watch), time.monotonic()
    watcher.start()
    outcome = bench.run(source, "as_written", files={"report.py": text})
    seconds = time.monotonic() - started
    done.set()
    watcher.join()
    return str(outcome.verdict), seconds, max(sizes)


if __name__ == "__main__":
    main()
