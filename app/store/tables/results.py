"""Immutable results, what they ran on, their graphs, and the latest result of each place in the matrix."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, false, func
from sqlalchemy.orm import Mapped, column_property, mapped_column, relationship

from canitrace.app.store.tables.base import NEVER_REUSE_IDS, Base, now
from canitrace.app.store.tables.models import Revision
from canitrace.probe.contract import Device, Fault, Scenario, Verdict


class Setup(Base):
    """Everything beside the model that can change a verdict. A result is reused only on the same setup."""

    __tablename__ = "setups"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    python: Mapped[str]
    platform: Mapped[str]
    torch: Mapped[str | None]
    transformers: Mapped[str | None]
    device: Mapped[Device]
    gpu: Mapped[str | None]
    driver: Mapped[str | None]
    compiler: Mapped[str | None]
    sandboxed: Mapped[bool]
    probe: Mapped[str]
    packages: Mapped[dict[str, str]] = mapped_column(deferred=True)


class StoredGraph(Base):
    __tablename__ = "graphs"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    node_count: Mapped[int]
    compressed: Mapped[bytes] = mapped_column(deferred=True)


class ResultGraph(Base):
    __tablename__ = "result_graphs"

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    graph_id: Mapped[int] = mapped_column(ForeignKey("graphs.id"), index=True)

    graph: Mapped[StoredGraph] = relationship(lazy="joined", innerjoin=True)


class Result(Base):
    __tablename__ = "results"
    __table_args__ = (
        Index("ix_results_for_reuse", "revision_id", "setup_id", "backend", "scenario", "id"),
        Index("ix_results_of_revision", "revision_id", "id"),
        Index("ix_results_of_cell", "revision_id", "backend", "scenario", "id"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    revision_id: Mapped[int] = mapped_column(ForeignKey("revisions.id", ondelete="CASCADE"))
    environment_id: Mapped[int] = mapped_column(ForeignKey("environments.id"), index=True)
    setup_id: Mapped[int] = mapped_column(ForeignKey("setups.id"))
    backend: Mapped[str]
    scenario: Mapped[Scenario]
    verdict: Mapped[Verdict]
    summary: Mapped[str]
    # For a finding, its key from app.rules.causes.
    cause: Mapped[str | None]
    # None for `pass` and `partial`.
    fault: Mapped[Fault | None]
    # In seconds, if a limit below the server's decided it. It then belongs to its job alone.
    tight_limit: Mapped[float | None]
    reusable: Mapped[bool]
    seconds: Mapped[float]
    worker: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    # Each has a `kind` and a `text`. None for a result from before there were any: it is not known to have had none.
    caveats: Mapped[list[dict[str, str]] | None] = mapped_column(JSON(none_as_null=True))
    # An app.rules.speed.Speed, if it was measured.
    speed: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    # The fields of probe.contract.Outcome that have no column or table of their own.
    details: Mapped[dict[str, Any]]
    # The longest comes last, as SQLite reads through a value to reach the columns after it.
    log: Mapped[str] = mapped_column(deferred=True)
    has_caveats: Mapped[bool] = column_property(func.coalesce(func.json_array_length(caveats), 0) > 0, deferred=True)

    revision: Mapped[Revision] = relationship(lazy="joined", innerjoin=True)
    setup: Mapped[Setup] = relationship(lazy="joined", innerjoin=True)
    graphs: Mapped[list[ResultGraph]] = relationship(
        lazy="selectin", order_by=ResultGraph.position, passive_deletes=True
    )


class ResultFile(Base):
    __tablename__ = "result_files"

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    # None once it is no longer kept.
    upload_id: Mapped[int | None] = mapped_column(ForeignKey("uploads.id", ondelete="SET NULL"), index=True)


class ResultArtifact(Base):
    """What came of asking for the file of a result's program. A workaround may give one later."""

    __tablename__ = "artifacts"

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), primary_key=True)
    has_file: Mapped[bool]
    description: Mapped[dict[str, Any]]


class Latest(Base):
    """Kept up as results arrive, so that the matrix costs the same however long the history is."""

    __tablename__ = "latest"
    # Each holds all that is read through it: by the matrix's census, and by the ranking of causes.
    __table_args__ = (
        Index(
            "ix_latest_by_column",
            *("track_id", "scenario", "device", "backend", "environment_id", "setup_id", "verdict", "fault"),
            *("has_caveats", "revision_id"),
        ),
        Index(
            "ix_latest_by_cause",
            *("cause", "revision_id", "track_id", "environment_id", "backend", "verdict"),
            *("scenario", "device", "result_id"),
        ),
    )

    revision_id: Mapped[int] = mapped_column(ForeignKey("revisions.id", ondelete="CASCADE"), primary_key=True)
    scenario: Mapped[Scenario] = mapped_column(primary_key=True)
    device: Mapped[Device] = mapped_column(primary_key=True)
    track_id: Mapped[int] = mapped_column(ForeignKey("tracks.id", ondelete="CASCADE"), primary_key=True)
    backend: Mapped[str] = mapped_column(primary_key=True)
    # What the track pointed at. Once the track moves on, the matrix shows this place as not run.
    environment_id: Mapped[int] = mapped_column(ForeignKey("environments.id"))
    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), index=True)
    # Copied from the result, which never changes.
    setup_id: Mapped[int] = mapped_column(ForeignKey("setups.id"))
    verdict: Mapped[Verdict]
    cause: Mapped[str | None]
    fault: Mapped[Fault | None]
    has_caveats: Mapped[bool] = mapped_column(server_default=false())


class JobTally(Base):
    """The verdicts of a large job that has ended, so that a list of such jobs does not count them all again."""

    __tablename__ = "job_tallies"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    # It no longer holds once the job has a newer cell than this.
    last_cell_id: Mapped[int]
    total: Mapped[int]
    reused: Mapped[int]
    verdicts: Mapped[dict[str, Any]]
