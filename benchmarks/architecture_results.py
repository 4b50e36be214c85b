"""What the two benchmarks of architectures share: names, and a file of results that a later run goes on from."""

import json
from pathlib import Path

from probe.contract import ModelKind, ModelSource


def popular():
    lines = (Path(__file__).parents[1] / "app" / "suites" / "popular.txt").read_text().splitlines()
    return [name for line in lines if (name := line.partition("#")[0].strip())]


def source_of(name):
    architecture, _, head = name.partition(":")
    return ModelSource(ModelKind.ARCHITECTURE, architecture=architecture, head=head or None)


def append(path, result):
    with path.open("a") as file:
        print(json.dumps(result), file=file)


def read(path):
    """The latest result under each name."""
    results = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    return {result["name"]: result for result in results}
