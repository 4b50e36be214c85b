"""The gate for CI: judges a job's results, against a baseline if there is one, and writes the files asked for."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from canitrace.app.errors import BadInputError
from canitrace.app.rules import all_clear, baselines
from canitrace.app.rules.all_clear import Gap, Reading
from canitrace.app.rules.baselines import Entry, Standing
from canitrace.app.rules.changes import ChangeKind
from canitrace.app.services.gate import reports
from canitrace.app.services.gate.reports import Case, Report
from canitrace.app.services.projects import read_file
from canitrace.app.services.results import ResultView
from canitrace.probe.contract import Verdict

Confirm = Callable[[list[int]], Sequence[ResultView]]


@dataclass(frozen=True)
class GateFiles:
    baseline: Path | None
    update: bool
    junit: Path | None
    summary: Path | None
    # What the baseline calls an interpreter, where that is not its path from the working folder.
    environment_names: Mapping[str, str] = field(default_factory=dict)


class Gate:
    def __init__(self, files: GateFiles, backends_named: bool = True) -> None:
        """Made before anything runs, so that a bad file costs no time."""
        self.files, self._backends_named = files, backends_named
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

    def judge(self, results: Sequence[ResultView], not_run: Sequence[Gap], confirm: Confirm) -> Report:
        """`not_run` holds the job's cells that have no result. Regressions are run again through `confirm`."""
        if self.files.baseline:
            cells = self._held_to_baseline(results, confirm)
        else:
            cells = [(Standing(None, self._entry(result), None), result) for result in results]
        readings = [(result.model, self._reading(standing)) for standing, result in cells]
        readings += [(gap.model or "", all_clear.NOT_RUN) for gap in not_run]
        columns = [*(result.environment for _, result in cells), *(gap.environment for gap in not_run)]
        numbered = ((model, index, reading) for index, (model, reading) in enumerate(readings))
        found = all_clear.judge(numbered, column_of=columns.__getitem__)
        against = set(found.against)
        cases = [Case(*cell, index in against, found.gaps.get(index)) for index, cell in enumerate(cells)]
        return Report(found.answer, cases, not_run, against_baseline=self.files.baseline is not None)

    def _held_to_baseline(self, results: Sequence[ResultView], confirm: Confirm) -> list[tuple[Standing, ResultView]]:
        now = [self._entry(result) for result in results]
        found = baselines.standings(self._baseline, now)
        if now and not self.files.update and not any(each.before for each in found):
            raise BadInputError(
                f"None of these cells is in {self.files.baseline}, so nothing would be checked. "
                "Give the models, --env and --backend that it was made with, or add --update-baseline."
            )
        regressed = [r.id for r, each in zip(results, found, strict=True) if each.kind is ChangeKind.REGRESSED]
        again = {self._entry(result).key: result for result in (confirm(regressed) if regressed else ())}
        found = baselines.standings(self._baseline, now, [self._entry(result) for result in again.values()])
        return [(each, again.get(each.after.key, result)) for each, result in zip(found, results, strict=True)]

    def _entry(self, result: ResultView) -> Entry:
        return _entry_of(result, self.files.environment_names)

    def _reading(self, standing: Standing) -> Reading:
        after, known = standing.after, standing.before.side if standing.before else None
        if self.files.baseline is None:
            return all_clear.is_right(after.side, after.scenario, self._backends_named)
        if self.files.update and after.side.is_answer:
            # An update accepts what it finds, so it is judged as the next run with the same results would be.
            known = after.side
        return all_clear.has_held(known, after.side, after.scenario, self._backends_named)

    def write(self, report: Report) -> None:
        files = self.files
        if files.baseline and self.updates(report):
            text = baselines.write(baselines.updated(self._baseline, [case.standing.after for case in report.cases]))
            # Through a second file, so that a full disk leaves the old baseline whole.
            target = files.baseline.resolve()
            _write(target.with_name(f".{target.name}.new"), text).replace(target)
        if files.junit:
            _write(files.junit, reports.junit(report))
        if files.summary:
            _write(files.summary, reports.markdown(report))

    def updates(self, report: Report) -> bool:
        """Whether `write` writes the baseline."""
        return self.files.update and any(case.standing.after.side.is_answer for case in report.cases)


def _entry_of(result: ResultView, names: Mapping[str, str]) -> Entry:
    raised = result.verdict in (Verdict.FAIL, Verdict.BROKEN)
    return Entry(
        **result.model_dump(include={"model", "backend", "scenario", "device", "verdict", "torch", "transformers"}),
        environment=names.get(result.environment or "") or _as_in_any_checkout(result.environment or ""),
        fault=result.fault,
        is_reference=result.reference is not None and result.reference.result_id is None,
        error=result.summary if raised else None,
        breaks=len(result.breaks) if result.verdict is Verdict.PARTIAL else 0,
    )


def _as_in_any_checkout(environment: str) -> str:
    return environment.removeprefix(f"{Path.cwd()}{os.sep}")


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")
    return path
