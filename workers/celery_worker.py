"""Runs a worker under Celery. A task carries no work: it only says that the database has some."""

import signal
from typing import Any

from celery import signals

from app.services.wakeups import TASK, celery_app
from probe.contract import Device
from workers.worker import Worker


def run_under_celery(worker: Worker, broker_url: str, device: Device) -> None:
    """Returns after SIGTERM or SIGINT, once unfinished work has been handed back."""
    app = celery_app(broker_url)
    app.conf.update(
        # A busy worker then leaves wake-ups in Redis for an idle one.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 5, "visibility_timeout": 600},
    )
    app.task(name=TASK)(lambda: worker.drain())

    def stop(*_arguments: Any, **_options: Any) -> None:
        worker.ask_to_stop()

    def stop_before_celery_is_up(*_arguments: Any) -> None:
        raise SystemExit(0)

    signal.signal(signal.SIGTERM, stop_before_celery_is_up)
    signals.worker_shutting_down.connect(stop, weak=False)
    # With a receiver here, Celery leaves our logging as it is.
    signals.setup_logging.connect(lambda **_options: None, weak=False)
    try:
        worker.start()
        # Threads, because limits and cancelling are our supervisor's job, and prefork would orphan its probes.
        app.Worker(
            hostname=f"canitrace@{worker.name}",
            queues=[device.value],
            pool="threads",
            concurrency=worker.slot_count,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
            quiet=True,
            redirect_stdouts=False,
        ).start()
    finally:
        worker.stop()
