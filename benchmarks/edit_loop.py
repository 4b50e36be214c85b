"""How soon `check` gives its verdict after a one-line edit, as separate commands with the default settings."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from canitrace.app.settings import Settings
from tests.support.processes import canitrace, keepers_of, results_of

SMALL = """
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))

    def forward(self, x):
        return self.layers(x) * SCALE


model = Net()


def inputs():
    return (torch.randn(8, 16),), {}
"""
LLAMA = """
import torch
from transformers import LlamaConfig, LlamaForCausalLM


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4, "vocab_size": 1000}
        self.llama = LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, use_cache=False, **sizes))

    def forward(self, ids):
        return self.llama(ids).logits * SCALE


model = Net()


def inputs():
    return (torch.randint(0, 1000, (2, 16)),), {}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default=sys.executable, help="the path of a Python with torch and transformers")
    parser.add_argument("--only", choices=["export", "compile"])
    parser.add_argument("--repeats", type=int, default=7, help="of the small script; the Llama is edited twice")
    options = parser.parse_args()
    # An installed canitrace has its bytecode, as torch does.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if options.only != "compile":
        against_importing_torch(options.env, options.repeats)
    if options.only != "export":
        against_the_first_verdict(options.env)


def against_importing_torch(python: str, repeats: int) -> None:
    checks, imports = [], []
    with new_folder() as folder:
        first = check(folder, python, SMALL, "export", edit=0)
        for edit in range(1, repeats + 1):
            started = time.monotonic()
            subprocess.run([python, "-c", "import torch"], check=True)
            imports.append(time.monotonic() - started)
            checks.append(check(folder, python, SMALL, "export", edit))
    ratios = [ours / theirs for ours, theirs in zip(checks, imports, strict=True)]
    print(
        f"a small script through export: {first:.1f} s at first, {statistics.median(checks):.2f} s after an edit; "
        f"import torch {statistics.median(imports):.2f} s\n"
        f"  {statistics.median(ratios):.2f} of that time, from {min(ratios):.2f} to {max(ratios):.2f} (target: below 1)"
    )


def against_the_first_verdict(python: str) -> None:
    with new_folder() as folder:
        first, *later = (check(folder, python, LLAMA, "compile", edit) for edit in range(3))
    print(
        f"a Llama through compile: {first:.1f} s at first, {later[0]:.1f} s and {later[1]:.1f} s after edits\n"
        f"  {first / statistics.mean(later):.1f} times sooner (target: 2.5)"
    )


def check(folder: Path, python: str, script: str, backend: str, edit: int) -> float:
    """The edit changes the graph, and so a kernel. A comment would be too easy."""
    (folder / "net.py").write_text(script.replace("SCALE", str(edit + 1.5)))
    seconds = Settings.model_fields["keep_warm_seconds"].default
    arguments = ["check", "net.py", "--env", python, "--backend", backend, "--json"]
    started = time.monotonic()
    finished = canitrace(*arguments, home=folder / ".home", cwd=folder, keep_warm_seconds=seconds)
    took = time.monotonic() - started
    (result,) = results_of(finished)
    if result["verdict"] != "pass" or result["reused"]:
        sys.exit(f"Expected a pass that was run just now: {result}")
    return took


@contextmanager
def new_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield Path(folder)
        finally:
            for keeper in keepers_of(folder):
                keeper.kill()


if __name__ == "__main__":
    main()
