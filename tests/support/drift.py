"""Compares eager's numbers through the real worker's code and probe, with no database or queue."""

import textwrap
from contextlib import closing
from dataclasses import replace
from functools import partial

from canitrace.probe.contract import Device, Scenario
from canitrace.workers.drifting import compare_numbers
from canitrace.workers.probing.batch import BatchPlan
from canitrace.workers.probing.limits import Limits
from canitrace.workers.probing.runner import CellRunner
from tests.support.cells import source_and_files

_HEAD = "import random\nimport numpy\nimport torch\nfrom torch import nn\n"


def drift_between(before, after, scenario="default", device="cpu", **source):
    """Each side is a CellBench and a model."""

    def opening(bench, model):
        described, files = source_and_files(model)
        plan = BatchPlan(replace(described, **source), files, [], Device(device), Limits(300, 6000 << 20))
        return closing(CellRunner(bench.pool, bench.spec, plan, False, lambda: False))

    sides = partial(opening, *before), partial(opening, *after)
    return compare_numbers(*sides, Scenario(scenario), before[0].spec.scratch_parent)


def drift_of(bench, script, *arguments, **options):
    """One torch stands for two. The script sees NEW on the second side, where equal seeds also give other numbers."""
    sides = (f"{_HEAD}NEW = {new}\ntorch.rand(1 + NEW)\n{textwrap.dedent(script)}" for new in (False, True))
    return drift_between(*((bench, text) for text in sides), *arguments, **options)
