"""The files that results keep, jobs that ask for them, and lanes that take turns."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for name in ("keep", "repeats"):
        op.add_column("jobs", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("lanes", sa.Column("turn", _INTEGER, nullable=True))
    op.create_table(
        "result_files",
        sa.Column("result_id", _INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("upload_id", _INTEGER),
        sa.PrimaryKeyConstraint("result_id", "name", name="pk_result_files"),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name="fk_result_files_result_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"], name="fk_result_files_upload_id", ondelete="SET NULL"),
    )
    op.create_index("ix_result_files_upload_id", "result_files", ["upload_id"])
    op.create_table(
        "artifacts",
        sa.Column("result_id", _INTEGER, nullable=False),
        sa.Column("has_file", sa.Boolean(), nullable=False),
        sa.Column("description", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("result_id", name="pk_artifacts"),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name="fk_artifacts_result_id", ondelete="CASCADE"),
    )
