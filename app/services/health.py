"""Whether the database answers, and Prometheus figures. Those are read from it, so every web process gives the same."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from threading import Lock, Thread

from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from canitrace.app.errors import DatabaseUnavailableError
from canitrace.app.services import queue, workers
from canitrace.app.services.workers import WorkerView
from canitrace.app.store.database import Database
from canitrace.app.store.tables.base import now
from canitrace.app.store.tables.jobs import Batch, BatchState, Job, Lane
from canitrace.app.store.tables.results import Latest, Result
from canitrace.probe.contract import Device, Verdict

_ANSWER_SECONDS = 2.5


class DatabaseCheck:
    """Asks from another thread, as a frozen server accepts a query and then says nothing, for ever."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._asking: Future[None] | None = None
        self._deadline = 0.0
        self._lock = Lock()

    def require_answer(self) -> None:
        """Callers share one question. Once that is overdue they are refused at once, and so tie up no threads."""
        with self._lock:
            if self._asking is None or self._asking.done():
                self._asking, self._deadline = Future(), time.monotonic() + _ANSWER_SECONDS
                Thread(target=self._ask, args=[self._asking], name="database-check", daemon=True).start()
            asking, deadline = self._asking, self._deadline
        try:
            asking.result(max(deadline - time.monotonic(), 0))
        except TimeoutError as error:
            message = f"The database is not available: no answer in {_ANSWER_SECONDS} s."
            raise DatabaseUnavailableError(message) from error

    def _ask(self, answer: Future[None]) -> None:
        try:
            with self._database.read() as session:
                session.execute(select(1))
            answer.set_result(None)
        except Exception as error:
            answer.set_exception(error)


def metrics(session: Session) -> Iterator[Metric]:
    alive = [worker for worker in workers.list_workers(session) if worker.alive]
    yield from _queue(session, alive)
    yield from _workers(alive)
    verdicts = dict(session.execute(select(Latest.verdict, func.count()).group_by(Latest.verdict)).all())
    latest = GaugeMetricFamily("canitrace_latest_results", "Latest results, by verdict.", labels=["verdict"])
    for verdict in Verdict:
        latest.add_metric([verdict.value], verdicts.get(verdict, 0))
    yield latest
    last_id = session.scalar(select(func.max(Result.id))) or 0
    yield GaugeMetricFamily("canitrace_last_result_id", "Grows by one for each cell that is run.", value=last_id)


def _queue(session: Session, alive: Sequence[WorkerView]) -> Iterator[Metric]:
    counting = select(Lane.device, Batch.state, func.count()).join(Batch).where(Lane.open, queue.UNFINISHED)
    counts = {(device, state): n for device, state, n in session.execute(counting.group_by(Lane.device, Batch.state))}
    batches = GaugeMetricFamily(
        "canitrace_batches",
        "Unfinished batches, each the cells of one model in one environment.",
        labels=["device", "state"],
    )
    for device in Device:
        for state in (BatchState.QUEUED, BatchState.RUNNING):
            batches.add_metric([device.value, state.value], counts.get((device, state), 0))
    yield batches
    oldest = session.scalar(select(Job.created_at).join(Lane).where(Lane.open).order_by(Job.id).limit(1))
    age = (now() - oldest).total_seconds() if oldest else 0
    yield GaugeMetricFamily("canitrace_oldest_job_seconds", "Age of the oldest unfinished job.", value=age)
    waiting = [lane for device in Device for lane in queue.waiting_lanes(session, device)]
    stuck = {lane.job_id for lane in waiting if not any(worker.can_take(lane) for worker in alive)}
    yield GaugeMetricFamily("canitrace_stuck_jobs", "Jobs with cells that no worker can take.", value=len(stuck))


def _workers(alive: Sequence[WorkerView]) -> Iterator[Metric]:
    count = GaugeMetricFamily("canitrace_workers", "Workers with a recent heartbeat.", labels=["device"])
    slots = GaugeMetricFamily("canitrace_slots", "Slots of those workers.", labels=["device", "state"])
    for device in Device:
        these = [worker for worker in alive if worker.device is device]
        count.add_metric([device.value], len(these))
        slots.add_metric([device.value, "busy"], sum(worker.busy for worker in these))
        slots.add_metric([device.value, "free"], sum(worker.slots - worker.busy for worker in these))
    disk = GaugeMetricFamily("canitrace_free_disk_bytes", "Free space for environments.", labels=["host"])
    for host, free_bytes in {worker.host: worker.free_disk_bytes for worker in alive}.items():
        disk.add_metric([host], free_bytes)
    yield from (count, slots, disk)
    bare = sum(not worker.sandboxed for worker in alive)
    yield GaugeMetricFamily("canitrace_workers_without_sandbox", "Live workers that have no sandbox.", value=bare)
