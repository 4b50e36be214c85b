"""Shrunk scripts."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "shrinks",
        sa.Column("id", _INTEGER, nullable=False),
        sa.Column("result_id", _INTEGER, nullable=False),
        sa.Column("job_id", _INTEGER),
        sa.Column("budget_seconds", sa.Double(), nullable=False),
        sa.Column("stop_asked", sa.Boolean(), nullable=False),
        sa.Column("ended", sa.Boolean(), nullable=False),
        sa.Column("progress", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_shrinks"),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name="fk_shrinks_result_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_shrinks_job_id", ondelete="SET NULL"),
    )
    for column in ("result_id", "job_id"):
        op.create_index(f"ix_shrinks_{column}", "shrinks", [column])
