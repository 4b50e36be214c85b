"""The baseline file of a CI gate, and how a run stands against it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from canitrace.app.errors import BadInputError
from canitrace.app.rules import invalid_fields
from canitrace.app.rules.causes import cause_key
from canitrace.app.rules.changes import ChangeKind, Difference, Side, compare_rerun
from canitrace.app.rules.saved_text import parse_json
from canitrace.probe.contract import Device, Fault, Scenario, Symptom, SymptomKind, Verdict
from canitrace.probe.contract.backends import LOAD

Key = tuple[str, str, str, str, str]
# Part of the file's format: an `error` may open by naming the call that raised it.
_LATER_CALL = re.compile(r"^raises on .*?: (?=[A-Z_a-z][\w.]*(?:[:(].*)?$)")
_NEW = Difference(ChangeKind.NOT_COMPARABLE, "It is not in the baseline.")


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str
    environment: str
    backend: str
    scenario: Scenario = Scenario.DEFAULT
    device: Device = Device.CPU
    verdict: Verdict
    # Only of what raised: other summaries hold numbers that move from run to run.
    error: str | None = None
    breaks: int = Field(default=0, ge=0)
    torch: str | None = None
    transformers: str | None = None
    # Of a result in hand. The file holds real answers only.
    fault: Fault | None = Field(default=None, exclude=True)
    is_reference: bool = Field(default=False, exclude=True)

    @property
    def key(self) -> Key:
        return self.model, self.environment, self.backend, self.scenario, self.device

    @property
    def anywhere(self) -> tuple[str, ...]:
        """Its key without the environment."""
        return self.model, self.backend, self.scenario, self.device

    @property
    def side(self) -> Side:
        symptom = Symptom(SymptomKind.RAISES, _LATER_CALL.sub("", self.error)) if self.error else None
        cause, loads = cause_key(self.verdict, self.backend, symptom), self.backend == LOAD
        return Side(self.verdict, cause, self.breaks, fault=self.fault, loads=loads, is_reference=self.is_reference)


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1]
    cells: list[Entry]


@dataclass(frozen=True)
class Standing:
    before: Entry | None
    after: Entry
    difference: Difference | None

    @property
    def kind(self) -> ChangeKind | None:
        return self.difference.kind if self.difference else None


def parse(content: bytes, name: str) -> list[Entry]:
    fields = parse_json(content, name)
    if not isinstance(fields, dict):
        raise BadInputError(f"{name} is not a baseline: it must be a JSON object with `format` and `cells`.")
    with invalid_fields.refused(invalid_fields.naming(_field_at), name):
        cells = _File.model_validate(fields).cells
    for key, times in Counter(cell.key for cell in cells).items():
        if times > 1:
            raise BadInputError(f"{name} has {times} cells for {', '.join(key)}. Keep one.")
    return cells


def write(entries: Iterable[Entry]) -> str:
    """A line for each cell, in a fixed order, so that a diff shows just what changed."""
    cells = (each.model_dump(mode="json", exclude_defaults=True) for each in sorted(entries, key=lambda each: each.key))
    lines = ",\n".join(f"    {json.dumps(cell, ensure_ascii=False)}" for cell in cells)
    return f'{{\n  "format": 1,\n  "cells": [\n{lines}\n  ]\n}}\n'


def _earlier(baseline: Sequence[Entry], now: Sequence[Entry]) -> dict[Key, Entry]:
    """A cell that the file lacks in one environment, as after an upgrade, is held to the newest that was not run."""
    found, run = {each.key: each for each in baseline}, {each.environment for each in now}
    oldest_first = sorted(
        baseline, key=lambda each: [int(part) for part in re.findall(r"[0-9]{1,9}", each.torch or "")]
    )
    replaced = {each.anywhere: each for each in oldest_first if each.environment not in run}
    lacking = [each for each in now if each.key not in found]
    times = Counter(each.anywhere for each in lacking)
    return found | {
        each.key: replaced[each.anywhere].model_copy(update={"environment": each.environment})
        for each in lacking
        if each.anywhere in replaced and times[each.anywhere] == 1
    }


def standings(baseline: Sequence[Entry], now: Sequence[Entry], again: Sequence[Entry] = ()) -> list[Standing]:
    """`again` holds the regressions, as they came out when run once more."""
    earlier, repeats = _earlier(baseline, now), {each.key: each for each in again}
    found = []
    for first in now:
        before, after = earlier.get(first.key), repeats.get(first.key, first)
        difference = compare_rerun(before.side, first.side, after.side) if before else _NEW
        found.append(Standing(before, after, difference))
    return found


def updated(baseline: Sequence[Entry], now: Sequence[Entry]) -> list[Entry]:
    """Cells that were not run, or gave no answer, stay as they were."""
    return list({each.key: each for each in [*baseline, *now] if each.side.is_answer}.values())


def _field_at(location: Sequence[int | str]) -> str:
    match location:
        case "cells", int(index), *rest:
            return ", ".join([f"cell {index + 1}", *map(str, rest)])
    return invalid_fields.dotted(location)
