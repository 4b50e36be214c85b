"""Large files: uploads, and what a revision has beside its stored files."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("revisions", sa.Column("outside", sa.JSON(), nullable=True))
    op.create_table(
        "uploads",
        sa.Column("id", _INTEGER, nullable=False),
        sa.Column("digest", sa.Text()),
        sa.Column("size", _INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_uploads"),
        sa.UniqueConstraint("digest", name="uq_uploads_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "upload_parts",
        sa.Column("upload_id", _INTEGER, nullable=False),
        sa.Column("position", _INTEGER, nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("upload_id", "position", name="pk_upload_parts"),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"], name="fk_upload_parts_upload_id", ondelete="CASCADE"),
    )
    op.create_table(
        "upload_senders",
        sa.Column("upload_id", _INTEGER, nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("used_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("upload_id", "sender", name="pk_upload_senders"),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"], name="fk_upload_senders_upload_id", ondelete="CASCADE"),
    )
