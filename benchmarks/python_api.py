"""How long the Python API takes: its import, a first check of a small model, and later ones of other weights.

The model has two layers, and new weights at each call. Later checks are the median of five.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch

import canitrace

_IMPORT = "import time; began = time.perf_counter(); import canitrace; print(time.perf_counter() - began)"


def seconds_for(backend: str) -> float:
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 10))
    began = time.perf_counter()
    report = canitrace.assert_captures(model, (torch.randn(8, 64),), backends=backend)
    assert not report.results[0].reused
    return time.perf_counter() - began


def main() -> None:
    imports = [float(subprocess.check_output([sys.executable, "-c", _IMPORT])) for _ in range(5)]
    print(f"import canitrace: {statistics.median(imports):.3f} s (target 0.2)")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ.update(CANITRACE_HOME=home, CANITRACE_KEEP_WARM_SECONDS="0")
        print(f"first check, export: {seconds_for('export'):.1f} s")
        for backend in ("export", "dynamo", "fx"):
            later = statistics.median(seconds_for(backend) for _ in range(5))
            print(f"later checks, {backend}: {later:.2f} s (target about 1)")


if __name__ == "__main__":
    main()
