"""Rewrites the shipped names of libraries' models: `PYTHONPATH=src PYTHON -m tools.list_libraries LIBRARY...`.

PYTHON has the newest release of each library named.
"""

import importlib.metadata
import json
import sys

from canitrace.app.libraries import NAMED, catalogue


def main(names: list[str]) -> None:
    for name in names:
        list_models = NAMED[name].list_models
        assert list_models is not None
        lines = [f"{json.dumps(model)}: {json.dumps(facts)}" for model, facts in sorted(list_models().items())]
        version = json.dumps(importlib.metadata.version(NAMED[name].package or name))
        text = f'{{"version": {version}, "models": {{\n' + ",\n".join(lines) + "\n}}\n"
        (catalogue.FOLDER / f"{name}.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
