"""Comparisons of one model's eager numbers in two environments."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from canitrace.app.store.tables.base import NEVER_REUSE_IDS, Base, now
from canitrace.probe.contract import Device, Scenario


class DriftCheck(Base):
    """The work of a batch that has no cells. It never changes once it has a finding."""

    __tablename__ = "drift_checks"
    __table_args__ = (Index("ix_drift_checks_of_pair", "before_id", "after_id", "revision_id"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id", ondelete="CASCADE"), index=True)
    revision_id: Mapped[int] = mapped_column(ForeignKey("revisions.id", ondelete="CASCADE"), index=True)
    scenario: Mapped[Scenario]
    device: Mapped[Device]
    before_id: Mapped[int] = mapped_column(ForeignKey("environments.id"))
    after_id: Mapped[int] = mapped_column(ForeignKey("environments.id"))
    created_at: Mapped[datetime] = mapped_column(default=now)
    # An app.rules.drift.Finding. The columns below are set with it.
    finding: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    before_setup_id: Mapped[int | None] = mapped_column(ForeignKey("setups.id"))
    after_setup_id: Mapped[int | None] = mapped_column(ForeignKey("setups.id"))
    # The highest id of any result at that moment. A later result may have run beside other code.
    newest_result: Mapped[int | None]
