"""Comparisons of eager's numbers in two environments, and the lanes that run them."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_WORD = sa.String(length=32)


def _refers(column: str, table: str, ondelete: str | None = None) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{table}.id"], name=f"fk_drift_checks_{column}", ondelete=ondelete)


def upgrade() -> None:
    op.add_column("lanes", sa.Column("before_id", _INTEGER, nullable=True))
    op.create_table(
        "drift_checks",
        sa.Column("id", _INTEGER, nullable=False),
        sa.Column("batch_id", _INTEGER, nullable=False),
        sa.Column("revision_id", _INTEGER, nullable=False),
        sa.Column("scenario", _WORD, nullable=False),
        sa.Column("device", _WORD, nullable=False),
        sa.Column("before_id", _INTEGER, nullable=False),
        sa.Column("after_id", _INTEGER, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finding", sa.JSON()),
        sa.Column("before_setup_id", _INTEGER),
        sa.Column("after_setup_id", _INTEGER),
        sa.Column("newest_result", _INTEGER),
        sa.PrimaryKeyConstraint("id", name="pk_drift_checks"),
        _refers("batch_id", "batches", "CASCADE"),
        _refers("revision_id", "revisions", "CASCADE"),
        _refers("before_id", "environments"),
        _refers("after_id", "environments"),
        _refers("before_setup_id", "setups"),
        _refers("after_setup_id", "setups"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_drift_checks_batch_id", "drift_checks", ["batch_id"])
    op.create_index("ix_drift_checks_revision_id", "drift_checks", ["revision_id"])
    op.create_index("ix_drift_checks_of_pair", "drift_checks", ["before_id", "after_id", "revision_id"])
