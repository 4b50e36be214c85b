"""Holds a job's results to a baseline, and writes the files that were asked for."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.errors import BadInputError
from app.rules import baselines
from app.rules.baselines import Entry, Standing
from app.rules.changes import WORKING, ChangeKind
from app.services.results import ResultView
from cli.gate import reports
from cli.gate.reports import Case
from cli.local import console
from cli.project_files import read_file
from probe.contract import FINDINGS, Verdict

Confirm = Callable[[list[int]], Sequence[ResultView]]


@dataclass(frozen=True)
class GateFiles:
    baseline: Path | None
    update: bool
    junit: Path | None
    summary: Path | None


class Gate:
    def __init__(self, files: GateFiles) -> None:
        """Made before anything runs, so that a bad file costs no time."""
        self._files = files
        self._baseline: list[Entry] = []
        if files.update and files.baseline is None:
            raise BadInputError("--update-baseline needs --baseline FILE.")
        paths = [path for path in (files.baseline, files.junit, files.summary) if path]
        if len({path.resolve() for path in paths}) < len(paths):
            raise BadInputError("--baseline, --junit and --summary each need a file of their own.")
        for path in paths:
            if path.is_dir():
                raise BadInputError(f"{path} is a folder. Name a file.")
        if files.baseline and files.baseline.exists():
            self._baseline = baselines.parse(read_file(files.baseline), str(files.baseline))
        elif files.baseline and not files.update:
            raise BadInputError(f"There is no baseline {files.baseline}. Make it with --update-baseline.")

    def judge(self, results: Sequence[ResultView], confirm: Confirm) -> list[Case]:
        """Runs regressions again through `confirm`. Without a baseline, every finding fails."""
        files, now = self._files, [_entry(result) for result in results]
        if files.baseline is None:
            return [Case(Standing(None, e, None), r, r.verdict in FINDINGS) for e, r in zip(now, results, strict=True)]
        found = baselines.standings(self._baseline, now)
        if now and not files.update and not any(each.before for each in found):
            raise BadInputError(
                f"None of these cells is in {files.baseline}, so nothing would be checked. "
                "Give the models, --env and --backend that it was made with, or add --update-baseline."
            )
        regressed = [r.id for r, each in zip(results, found, strict=True) if each.kind is ChangeKind.REGRESSED]
        again = {_entry(result).key: result for result in (confirm(regressed) if regressed else ())}
        found = baselines.standings(self._baseline, now, [_entry(result) for result in again.values()])
        pairs = zip(found, results, strict=True)
        return [self._case(each, again.get(each.after.key, result)) for each, result in pairs]

    def _case(self, standing: Standing, result: ResultView) -> Case:
        if self._files.update:
            return Case(standing, result, fails=False)
        worked = standing.before is not None and standing.before.verdict in WORKING
        unchecked = worked and standing.kind is ChangeKind.REMOVED and not result.reusable
        return Case(standing, result, standing.kind is ChangeKind.REGRESSED, unchecked)

    def write(self, cases: Sequence[Case]) -> None:
        files = self._files
        if files.baseline and self._updates(cases):
            text = baselines.write(baselines.updated(self._baseline, [case.standing.after for case in cases]))
            # Through a second file, so that a full disk leaves the old baseline whole.
            target = files.baseline.resolve()
            _write(target.with_name(f".{target.name}.new"), text).replace(target)
        if files.junit:
            _write(files.junit, reports.junit(cases))
        if files.summary:
            _write(files.summary, reports.markdown(cases, against_baseline=files.baseline is not None))

    def as_json(self, cases: Sequence[Case]) -> dict[str, Any]:
        return {"changes": reports.as_json(cases)} if self._files.baseline else {}

    def print(self, cases: Sequence[Case]) -> None:
        if self._files.baseline is None:
            return
        out = console()
        out.print(f"\nAgainst {self._files.baseline}: {reports.headline(cases, True)}.", soft_wrap=True)
        for case in reports.notable(cases):
            if case.standing.before:
                heading = f"{case.label}  {case.result.model}, {case.name}: {case.verdicts}"
                out.print(heading, style="bold red" if case.fails else "", soft_wrap=True)
                out.print(f"    {case.explanation}", soft_wrap=True)
        if self._updates(cases):
            out.print(f"Wrote {self._files.baseline}.", soft_wrap=True)

    def _updates(self, cases: Sequence[Case]) -> bool:
        return self._files.update and any(case.standing.after.side.is_answer for case in cases)


def _entry(result: ResultView) -> Entry:
    raised = result.verdict in (Verdict.FAIL, Verdict.BROKEN)
    return Entry(
        **result.model_dump(include={"model", "backend", "scenario", "device", "verdict", "torch", "transformers"}),
        environment=_as_in_any_checkout(result.environment or ""),
        error=result.summary if raised else None,
        breaks=len(result.breaks) if result.verdict is Verdict.PARTIAL else 0,
    )


def _as_in_any_checkout(environment: str) -> str:
    return environment.removeprefix(f"{Path.cwd()}{os.sep}")


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")
    return path
