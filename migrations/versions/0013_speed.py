"""Jobs that measure, and the speed of a result."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("measure", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("results", sa.Column("speed", sa.JSON(), nullable=True))
