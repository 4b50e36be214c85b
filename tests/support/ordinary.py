"""Runs the ordinary models, whose names are read from their source so that torch is not imported here."""

import re
from pathlib import Path

_SOURCE = Path(__file__).parents[1] / "probe" / "scripts" / "ordinary_models.py"
ORDINARY_MODELS = re.findall(r'^    "(\w+)": lambda', _SOURCE.read_text(), re.MULTILINE)


def run_ordinary(bench, names, backend, scenario):
    """Several models run side by side in one cell, each on its own input and with its own outputs."""
    script = f"from ordinary_models import build\nmodel, inputs = build({names!r})\n"
    return bench.run(script, backend, scenario, files={_SOURCE.name: _SOURCE}, timeout=1800)
