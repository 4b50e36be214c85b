"""Waits for a job, and tells a callback how it goes."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from canitrace.app.services.jobs import JobView
from canitrace.probe.contract import DIAGNOSED

# A worker that has only just started has not reported yet.
_WAITING_GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class Progress:
    job: JobView
    # Since the wait for this job began.
    seconds: float

    @property
    def delay(self) -> str:
        """What holds the job up, if anything does."""
        waiting = self.job.waiting if self.seconds > _WAITING_GRACE_SECONDS else None
        return waiting or "; ".join(self.job.building)

    @property
    def note(self) -> str:
        job = self.job
        has_findings = any(verdict in DIAGNOSED for verdict in job.verdicts)
        is_diagnosing = job.diagnose and has_findings and job.done == job.total
        return self.delay or "diagnosing" * is_diagnosing


# Takes each look at a job, the one that finds it finished included, and sentences about the steps between jobs.
Tell = Callable[[Progress | str], None]


def wait_for(view: Callable[[], JobView], tell: Tell) -> JobView:
    started = time.monotonic()
    while True:
        progress = Progress(view(), time.monotonic() - started)
        tell(progress)
        if progress.job.finished:
            return progress.job
        time.sleep(min(0.03 + progress.seconds / 20, 0.5))
