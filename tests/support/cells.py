"""Runs single cells through the real supervisor and probe, with no database or queue."""

import dataclasses
import json
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from canitrace.app.rules.endings import would_repeat
from canitrace.app.settings import Settings
from canitrace.probe.contract import Device, ModelKind, ModelSource, Scenario
from canitrace.workers import machine
from canitrace.workers.interpreter import Interpreter
from canitrace.workers.kernels.cache import KernelCache
from canitrace.workers.probing.batch import AS_IT_IS, BatchPlan
from canitrace.workers.probing.launching import ProbeSpec
from canitrace.workers.probing.limits import Limits
from canitrace.workers.probing.runner import CellRunner, ProbePool
from canitrace.workers.probing.sandbox import find_isolation

_PREFIXES = "import json, sys; print(json.dumps([sys.prefix, sys.base_prefix]))"


class CellBench:
    """Holds one warm probe. `last_log` is what the last cell printed."""

    def __init__(
        self,
        python=sys.executable,
        *,
        release=None,
        sandbox="auto",
        hub_cache=None,
        max_graph_bytes=64 << 20,
        overlay=None,
        keeps_kernels=True,
    ):
        self.python = Path(python)
        self.release = release
        self.last_log = ""
        self._folder = tempfile.TemporaryDirectory(prefix="canitrace-bench-")
        home = Path(self._folder.name)
        prefixes = json.loads(subprocess.run([python, "-c", _PREFIXES], capture_output=True, check=True).stdout)
        self.spec = ProbeSpec(
            Interpreter(self.python, "bench", tuple(map(Path, prefixes)), overlay),
            find_isolation(Settings(home=home, sandbox=sandbox)).sandbox,
            scratch_parent=home / "scratch",
            tenant="tests",
            hub_cache=hub_cache or home / "hub",
            max_graph_bytes=max_graph_bytes,
            gpu=next(iter(machine.gpus()), None),
        )
        self.kernels = KernelCache.of(Settings(home=home)) if keeps_kernels else None
        self.pool = ProbePool(max_idle=1)
        self._runner = self._runner_key = None

    def run(
        self,
        model,
        backend,
        scenario="default",
        *,
        timeout=300,
        memory_mb=6000,
        files=None,
        device="cpu",
        cold=False,
        attempts=2,
        as_a_step=False,
        repositories=(),
        variation=None,
    ):
        """`model` is a script's text, bytes or path, or a ModelSource. Cells of one model in a row share a batch."""
        model, files = source_and_files(model, files)
        key = (model, files, device, timeout, memory_mb, cold, repositories, self.spec, self.kernels)
        if key != self._runner_key:
            self.end_batch()
            plan = BatchPlan(model, files, [backend], Device(device), Limits(timeout, memory_mb << 20), repositories)
            plan = dataclasses.replace(plan, kernels=self.kernels)
            self._runner, self._runner_key = CellRunner(self.pool, self.spec, plan, cold, lambda: False), key
        cell = backend, Scenario(scenario)
        if as_a_step or variation:
            run = self._runner.vary(*cell, variation or AS_IT_IS)
        else:
            run = self._runner.run(*cell) if attempts > 1 else self._runner._attempt(*cell, cold)
        self.last_log, self.last_is_reusable = run.log, run.steady and would_repeat(run.outcome)
        return run.outcome

    def end_batch(self):
        if self._runner:
            self._runner.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end_batch()
        self.pool.close()
        self._folder.cleanup()


def source_and_files(model, files=None):
    files = {name: _as_bytes(content) for name, content in (files or {}).items()}
    if isinstance(model, ModelSource):
        return model, files
    entry = model.name if isinstance(model, Path) else "script.py"
    return ModelSource(ModelKind.SCRIPT, entry=entry), files | {entry: _as_bytes(model)}


def _as_bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return content if isinstance(content, bytes) else textwrap.dedent(content).encode()
