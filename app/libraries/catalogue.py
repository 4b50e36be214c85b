"""The names of each library's models, which canitrace ships because it never imports a library itself."""

import json
from functools import cache
from pathlib import Path

from canitrace.app.libraries.base import Facts

FOLDER = Path(__file__).with_name("names")


@cache
def _shipped(library: str) -> tuple[str, dict[str, Facts]]:
    content = json.loads((FOLDER / f"{library}.json").read_text(encoding="utf-8"))
    return content["version"], content["models"]


def version(library: str) -> str:
    return _shipped(library)[0]


@cache
def models(library: str) -> dict[str, Facts]:
    plain = _shipped(library)[1]
    return plain | {f"{name}.{tag}": facts for name, facts in plain.items() for tag in facts.get("tags", ())}


def suite(library: str) -> list[str]:
    return [name for name, facts in _shipped(library)[1].items() if facts.get("suite")]
