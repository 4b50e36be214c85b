"""Gives another backend the model of a script that has no `model` and `inputs()`, by putting `lender.py` before it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..contract import LENDER, CellRequest, Fault, Outcome, Progress, Repro, Stage, Verdict
from ..diagnosis import experiments
from ..models.script import module_name
from . import excuses


class Lending:
    def __init__(self, request: CellRequest) -> None:
        source = Path(__file__).with_name("lender.py").read_text()
        source = source.replace('SCRIPT = "script.py"', f"SCRIPT = {request.model.entry!r}", 1)
        self._source = source.replace("MOST_CALLS = 20", f"MOST_CALLS = {request.model.max_calls}", 1)
        Path(request.folder, LENDER).write_text(self._source)
        self._request = replace(request, model=replace(request.model, entry=LENDER))
        self._name = module_name(request.folder, LENDER)

    def run(self, progress: Progress, send: Callable[..., None]) -> Outcome:
        def announce(stage: Stage, if_killed: Outcome | None = None) -> None:
            progress(stage, if_killed and self._explained(if_killed))

        def send_with_lender(event: str, **fields: Any) -> None:
            send(event, **({"repro": self._carried(fields["repro"])} if event == "repro" else fields))

        return self._explained(experiments.run(self._request, announce, send_with_lender))

    def _carried(self, repro: Repro | None) -> Repro | None:
        return repro and replace(repro, model=self._source)

    def _explained(self, outcome: Outcome) -> Outcome:
        lender = getattr(sys.modules.get(self._name), "__dict__", {})
        if outcome.error and outcome.error.type == "NothingToLendError":
            return Outcome(Verdict.UNAVAILABLE, outcome.error.message, fault=Fault.MODEL)
        if lender.get("error") and (excuse := excuses.of_script(lender["error"], self._request.device)):
            outcome = replace(excuse, repro=outcome.repro)
        if taken := lender.get("taken"):
            others = len(lender["calls"]) - 1
            taken = f"taken from the script: {taken}" + f", and {others} later call{'s' * (others != 1)}" * bool(others)
            outcome.adaptations = list(dict.fromkeys([taken, *outcome.adaptations]))
        outcome.repro = self._carried(outcome.repro)
        return outcome
