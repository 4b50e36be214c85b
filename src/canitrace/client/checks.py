"""A check: a job, and the gate's judgement of its results."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from canitrace.app.rules.all_clear import Gap
from canitrace.app.rules.text import counted
from canitrace.app.services.gate import Gate
from canitrace.app.services.gate.reports import Report
from canitrace.app.services.jobs import JobView
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.results import ResultView
from canitrace.app.settings import Settings
from canitrace.client import saving
from canitrace.client.local import local_job
from canitrace.client.progress import Tell, wait_for
from canitrace.client.saving import Saved
from canitrace.probe.contract import LeftFile


class RunningJob(Protocol):
    @property
    def id(self) -> int: ...

    @property
    def if_interrupted(self) -> str: ...

    def view(self) -> JobView: ...

    def results(self) -> list[ResultView]: ...

    def not_run(self) -> list[Gap]: ...

    def fetch(self, result_id: int, file: LeftFile) -> Iterator[bytes]: ...

    def confirm(self, result_ids: list[int]) -> AbstractContextManager["RunningJob"]: ...


@dataclass(frozen=True)
class Checked:
    job: JobView
    results: list[ResultView]
    report: Report
    # One for each result, if files were asked for.
    saved: Sequence[Saved] = ()


def run_check(
    settings: Settings, request: JobRequest, gate: Gate, server: str | None, tell: Tell, save: Path | None = None
) -> Checked:
    """Also writes the gate's files, and those of the results into `save`."""
    if save:
        saving.prepare(save)
    with _start(settings, server, request) as job:
        view, results = _finished(job, tell), job.results()
        # Asked last, so that a model which is removed in between is not missed by both.
        report = gate.judge(results, job.not_run(), partial(_confirm, job, tell))
        saved = saving.save(results, save, job.fetch) if save else []
    report = saving.with_gaps(report, saved)
    gate.write(report)
    return Checked(view, results, report, saved)


def _start(settings: Settings, server: str | None, request: JobRequest) -> AbstractContextManager[RunningJob]:
    if server is None:
        return local_job(settings, request)
    # Imported here, so that a local check does not wait for httpx.
    from canitrace.client.remote import remote_job

    return remote_job(settings, server, request)


def _finished(job: RunningJob, tell: Tell) -> JobView:
    try:
        return wait_for(job.view, tell)
    except KeyboardInterrupt:
        tell(f"Job {job.id} is not finished. {job.if_interrupted}")
        raise


def _confirm(job: RunningJob, tell: Tell, result_ids: list[int]) -> list[ResultView]:
    tell(f"Running {counted(len(result_ids), 'regression')} again, each in a new process.")
    with job.confirm(result_ids) as again:
        _finished(again, tell)
        return again.results()
