"""Follows one cell's events. This is the one place where the probe's output is validated and cleaned."""

import dataclasses
import math
import re
from typing import Any

from canitrace.app.rules.adapters import adapter_of
from canitrace.app.rules.text import clean, one_line
from canitrace.probe.contract import Caveat, Extract, Graph, LeftFile, Outcome, Repro, Stage, Survey, Verdict
from canitrace.probe.contract.insights import Insight
from canitrace.workers.probing.process import Event

MAX_TEXT = 40_000
MAX_LIST = 1_000
MAX_GRAPHS = 500
_MAX_SURVEY_TEXT = 4_000
_MAX_EXTRACT_TEXT = 400_000
MAX_CAVEATS = 20
MAX_CAPTURES = 100
# It goes into paths, headers and archives.
_FILE_NAME = re.compile(r"\w[\w.+:-]{0,199}", re.ASCII)


class Intake:
    def __init__(self, max_graph_bytes: int) -> None:
        self.stage = Stage.SETUP
        self.outcome: Outcome | None = None
        self.if_killed: Outcome | None = None
        # For an outcome that the process does not live to give.
        self.repro: Repro | None = None
        self.survey: Survey | None = None
        self.insight = Insight()
        self.extract: Extract | None = None
        # Whether the model has loaded at least once.
        self.loaded = False
        self.asks_to_run_once = False
        self.cublas: str | None = None
        self._max_graph_bytes = max_graph_bytes
        self._graph_bytes = 0

    def take(self, event: Event) -> None:
        try:
            if event["event"] == "stage":
                self.stage = Stage(event["stage"])
                self.if_killed = self._start_outcome(event) if "outcome" in event else None
                self.loaded |= self.stage is Stage.EAGER
            elif event["event"] == "run_once":
                self.asks_to_run_once = True
            elif event["event"] == "cublas":
                self.cublas = clean(str(event["version"]), 20)
            elif event["event"] == "outcome":
                self.outcome = self._start_outcome(event)
            elif event["event"] == "repro" and event["repro"] is not None:
                repro = adapter_of(Repro).validate_python(_cleaned(event["repro"], MAX_TEXT, MAX_LIST))
                self.repro = _whole(repro) or self.repro
            elif event["event"] == "survey":
                self.survey = adapter_of(Survey).validate_python(_cleaned(event["survey"], _MAX_SURVEY_TEXT, MAX_LIST))
            elif event["event"] == "insight":
                self.insight = adapter_of(Insight).validate_python(
                    _cleaned(event["insight"], _MAX_SURVEY_TEXT, MAX_LIST)
                )
            elif event["event"] == "extract":
                self.extract = adapter_of(Extract).validate_python(
                    _cleaned(event["extract"], _MAX_EXTRACT_TEXT, MAX_LIST)
                )
            elif event["event"] in ("graph", "oversize"):
                self._add_graph(event)
        except (KeyError, ValueError, RecursionError) as error:
            summary = one_line(f"The cell's process sent an answer that cannot be read: {error}")
            self.outcome = Outcome(Verdict.ERROR, summary)

    def _start_outcome(self, event: Event) -> Outcome:
        self._graph_bytes = 0
        outcome = adapter_of(Outcome).validate_python(_cleaned(event["outcome"], MAX_TEXT, MAX_LIST))
        _bound_caveats(outcome)
        _bound_captures(outcome)
        _check_files(outcome.files)
        return dataclasses.replace(
            outcome,
            summary=one_line(outcome.summary),
            graphs=[],
            repro=_whole(outcome.repro),
            time_limit=None,
            reference=None,
        )

    def _add_graph(self, event: Event) -> None:
        outcome = self.outcome or self.if_killed
        if outcome is None:
            return
        self._graph_bytes += event["size"]
        if self._graph_bytes <= self._max_graph_bytes and len(outcome.graphs) < MAX_GRAPHS and "graph" in event:
            outcome.graphs.append(
                adapter_of(Graph).validate_python(_cleaned(event["graph"], event["size"], event["size"]))
            )
            return
        warning = (
            f"A graph was not stored: a result keeps at most {MAX_GRAPHS} graphs and "
            f"{self._max_graph_bytes / 1e6:g} MB of them (CANITRACE_MAX_GRAPH_MB)."
        )
        if warning not in outcome.warnings:
            outcome.warnings.insert(0, warning)


def _bound_caveats(outcome: Outcome) -> None:
    """Lists and the matrix carry them. A comparison goes by their kinds, so one of each is kept before any second."""
    found = [Caveat(one_line(each.kind, 60) or "other", one_line(each.text, 600)) for each in outcome.caveats]
    firsts = {each.kind: each for each in reversed(found)}
    kept = sorted(dict.fromkeys(found), key=lambda each: firsts[each.kind] != each)[:MAX_CAVEATS]
    outcome.caveats = sorted(kept, key=found.index)


def _bound_captures(outcome: Outcome) -> None:
    found = outcome.captures
    kept = sorted(range(len(found)), key=lambda index: found[index].verdict is Verdict.PASS)[:MAX_CAPTURES]
    outcome.captures = [found[index] for index in sorted(kept)]
    if found[MAX_CAPTURES:]:
        outcome.adaptations.append(f"Only {MAX_CAPTURES} of its captures are listed, and those that pass give way.")
    for each in outcome.captures:
        each.function, each.options, each.summary = map(one_line, (each.function, each.options, each.summary))


def _check_files(files: list[LeftFile]) -> None:
    for file in files:
        if not (_FILE_NAME.fullmatch(file.name) and re.fullmatch("[0-9a-f]{64}", file.sha256) and file.size >= 0):
            raise ValueError(f"it left a file as {file.name[:100]!r}")
    if len({file.name.lower() for file in files}) < len(files):
        raise ValueError("it left two files of one name")


def _whole(repro: Repro | None) -> Repro | None:
    """Source that was cut to the size limit is of no use. The limits are ours to set."""
    if repro is None or max(map(len, (repro.check, repro.model, repro.setup))) >= MAX_TEXT - 1:
        return None
    return dataclasses.replace(repro, seconds=None, memory_bytes=None)


def _cleaned(value: Any, max_text: int, max_list: int) -> Any:
    if isinstance(value, str):
        return clean(value, max_text)
    if isinstance(value, list):
        return [_cleaned(item, max_text, max_list) for item in value[:max_list]]
    if isinstance(value, dict):
        items = list(value.items())[:max_list]
        return {clean(key, 100): _cleaned(item, max_text, max_list) for key, item in items}
    # Postgres refuses NaN in JSON.
    return None if isinstance(value, float) and not math.isfinite(value) else value
