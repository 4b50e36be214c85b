"""Writes, beside each outcome, the source of a stand-alone script that shows it. None of this may change a verdict."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from ...backends import strategy_of
from ...contract import CellRequest, ModelKind, Outcome, Repro, Scenario
from ...judge.true_eager import TURNED_OFF
from ...judge.verdict import Evidence
from ...models.copies import Copies, Copy
from ...models.script import imported_first, module_name
from ...models.subject import Call, Subject
from ...tracebacks import trace_of
from ...weightless import WITH_FAKE_TENSORS
from . import brief, check_plans
from .check_plans import Depth
from .checks import CheckWriter
from .model_code import ModelCode, ModelWatcher, before_any_model


@contextlib.contextmanager
def harmless() -> Iterator[None]:
    """A repro that cannot be written leaves a note in the log, and a plainer one stands."""
    try:
        yield
    except Exception as error:
        print(f"The repro could not be written in full:\n{trace_of(error)}")


class NotingCopies(Copies):
    """Notes the model's code from the first copy."""

    def __init__(self, request: CellRequest, adapt: Callable[[Any, Call], list[str]]) -> None:
        super().__init__(request, adapt)
        self.code: ModelCode | None = None
        self.written: list[str] = []
        self._watcher: ModelWatcher | None = None
        self._is_first = True

    def build(self) -> Subject:
        subject = super().build()
        if self._is_first:
            # A script's own subject is kept for later copies, so only a copy of it is watched.
            subject = dataclasses.replace(subject)
            with harmless():
                self._watcher = ModelWatcher(self.request, subject, self._script.modules() if self._script else [])
        return subject

    def fresh(self, *, move: bool = True) -> Copy:
        made = super().fresh(move=move)
        watcher, self._watcher, self._is_first = self._watcher, None, False
        if watcher:
            with harmless():
                self.code = watcher.code(made, self.generation.way if self.generation else None)
        return made

    def for_backend(self) -> Copy:
        if self.code:
            with harmless():
                self.written, self.code.watched = self.code.written_to(), {}
        return super().for_backend()


def write(
    request: CellRequest,
    copies: NotingCopies | None,
    evidence: Evidence | None,
    outcome: Outcome | None,
    *,
    input_gradients: bool,
) -> Repro | None:
    """With no outcome, the repro is for the case that the process now dies or passes a limit."""
    with harmless():
        code = (copies and copies.code) or before_any_model(request)
        plan = check_plans.for_outcome(outcome, evidence) if outcome else check_plans.if_killed(evidence)
        if request.scenario is Scenario.FULL_SIZE and plan.depth not in (Depth.EAGER, Depth.CAPTURE):
            plan = check_plans.CheckPlan(Depth.CAPTURE)
        if request.model.kind is not ModelKind.SCRIPT:
            plan.loading = None
        plan.is_compiled = copies is not None and TURNED_OFF in copies.adaptations
        writer = CheckWriter(code, plan, strategy_of(request.backend).traits, request.scenario, input_gradients)
        writer.written = copies.written if copies else []
        if outcome and WITH_FAKE_TENSORS in outcome.adaptations:
            writer.fake_device = request.device.value
        written = _with_script(request, code, writer.text(), compares=plan.depth is Depth.COMPARE)
        if request.experiment.brief:
            written.brief = brief.lines(writer, evidence)
        return written
    return None


def _with_script(request: CellRequest, code: ModelCode, check: str, *, compares: bool) -> Repro:
    setup = "\n".join(code.setup)
    if request.model.kind is ModelKind.SCRIPT:
        place = request.folder, request.model.entry or ""
        return Repro(check, setup=setup, module=module_name(*place), imported_first=imported_first(*place))
    if not code.script:
        return Repro(check)
    from .architecture import STRONGER_WEIGHTS, without_unused_inputs

    if compares and not request.model.real_weights:
        setup = f"{STRONGER_WEIGHTS}\n{setup}".strip()
    return Repro(check, without_unused_inputs(code.script, check), setup)
