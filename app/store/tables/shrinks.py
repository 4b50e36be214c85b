"""Each time that a result's script was shrunk. It stands beside the result, which it never changes."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from canitrace.app.store.tables.base import Base, now


class Shrink(Base):
    __tablename__ = "shrinks"

    id: Mapped[int] = mapped_column(primary_key=True)
    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), index=True)
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    budget_seconds: Mapped[float]
    stop_asked: Mapped[bool] = mapped_column(default=False)
    # Stays false if its job is cancelled.
    ended: Mapped[bool] = mapped_column(default=False)
    # An app.rules.shrinking.findings.Shrunk.
    progress: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=now)
