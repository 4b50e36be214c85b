"""Jobs, the leased batches that they are split into, and their cells."""

from datetime import datetime
from enum import IntEnum, StrEnum

from sqlalchemy import JSON, ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from canitrace.app.store.tables.base import NEVER_REUSE_IDS, Base, now
from canitrace.probe.contract import Device, Scenario, Verdict


class BatchState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"


class Priority(IntEnum):
    """Lower goes first."""

    INTERACTIVE = 0
    LARGE = 1
    SWEEP = 2


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str]
    # Identifies the request, so that an interrupted `check` or demo can be taken up again.
    request_digest: Mapped[str] = mapped_column(index=True)
    # None for the command line, which acts as an admin.
    submitter_id: Mapped[int | None] = mapped_column(ForeignKey("tokens.id"), index=True)
    by_admin: Mapped[bool]
    backends: Mapped[list[str]]
    scenarios: Mapped[list[str]]
    timeout_seconds: Mapped[float]
    fresh: Mapped[bool]
    diagnose: Mapped[bool] = mapped_column(default=False)
    # A brand-new process for every cell.
    cold: Mapped[bool] = mapped_column(default=False)
    # The file of each program that was judged is wanted.
    keep: Mapped[bool] = mapped_column(default=False, server_default=false())
    # Its cells are those of earlier results, and are held to what those were held to.
    repeats: Mapped[bool] = mapped_column(default=False, server_default=false())
    # Each cell that agrees with eager is timed.
    measure: Mapped[bool] = mapped_column(default=False, server_default=false())
    created_at: Mapped[datetime] = mapped_column(default=now)
    # Only if the whole of it was cancelled, and not just the cells of something that was removed.
    cancelled_at: Mapped[datetime | None]
    # Why some of its cells will never be run.
    problem: Mapped[str | None]


class Lane(Base):
    """A job's batches that need the same packages and device. Workers choose among lanes, however long they are."""

    __tablename__ = "lanes"
    __table_args__ = (Index(None, "open", "device"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    track_id: Mapped[int] = mapped_column(ForeignKey("tracks.id", ondelete="CASCADE"), index=True)
    environment_id: Mapped[int] = mapped_column(ForeignKey("environments.id"), index=True)
    requirements: Mapped[list[str]]
    device: Mapped[Device]
    # Whether it holds code that no admin has both sent and asked to run.
    needs_sandbox: Mapped[bool] = mapped_column(default=False)
    priority: Mapped[int]
    # False once none of its batches is queued or running.
    open: Mapped[bool] = mapped_column(default=True)
    # Whether stored results have been looked up for its cells.
    screened: Mapped[bool] = mapped_column(default=False)
    # Of a job's lanes that have one, each waits until those with a lower (turn, id) have ended.
    turn: Mapped[int | None]
    # Set if its batches have no cells, and compare eager's numbers with those in this environment.
    before_id: Mapped[int | None]

    job: Mapped[Job] = relationship(lazy="joined", innerjoin=True)


class Batch(Base):
    """The cells of one model in one lane."""

    __tablename__ = "batches"
    __table_args__ = (Index(None, "lane_id", "state", "id"), Index(None, "state", "lease_until"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    lane_id: Mapped[int] = mapped_column(ForeignKey("lanes.id", ondelete="CASCADE"))
    # None stands for every architecture, until a worker has listed them.
    revision_id: Mapped[int | None] = mapped_column(ForeignKey("revisions.id", ondelete="CASCADE"), index=True)
    state: Mapped[BatchState] = mapped_column(default=BatchState.QUEUED)
    # Goes up with every claim, and fences off whoever held the batch before.
    attempt: Mapped[int] = mapped_column(default=0)
    # Leases lost in a row with no result recorded.
    losses: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease_until: Mapped[datetime | None]


class Cell(Base):
    __tablename__ = "cells"
    __table_args__ = (Index(None, "job_id", "id"), Index(None, "job_id", "result_id"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id", ondelete="CASCADE"), index=True)
    backend: Mapped[str]
    scenario: Mapped[Scenario]
    result_id: Mapped[int | None] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), index=True)
    reused: Mapped[bool] = mapped_column(default=False)


class PastCell(Base):
    """What a job keeps of a cell whose model or result has been deleted, so that it goes on saying the same."""

    __tablename__ = "past_cells"
    __table_args__ = (Index(None, "job_id", "id"),)

    # The one that it had as a cell.
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    model: Mapped[str]
    environment: Mapped[str]
    backend: Mapped[str]
    scenario: Mapped[Scenario]
    device: Mapped[Device]
    # None if it was never run.
    verdict: Mapped[Verdict | None]
    summary: Mapped[str | None]
    caveats: Mapped[list[dict[str, str]] | None] = mapped_column(JSON(none_as_null=True))
    seconds: Mapped[float | None]
    reused: Mapped[bool]
    why: Mapped[str]
