"""A result's caveats. Those of earlier results stay null, as nothing looked for any."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    _add_to_results(sa.Column("caveats", sa.JSON(), nullable=True))
    op.add_column("past_cells", sa.Column("caveats", sa.JSON(), nullable=True))
    op.add_column("latest", sa.Column("has_caveats", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.drop_index("ix_latest_by_column", "latest")
    place = ["track_id", "scenario", "device", "backend", "environment_id", "setup_id"]
    op.create_index("ix_latest_by_column", "latest", [*place, "verdict", "fault", "has_caveats", "revision_id"])


def _add_to_results(column: sa.Column[object]) -> None:
    connection = op.get_bind()
    if connection.dialect.name != "sqlite":
        op.add_column("results", column)
        return
    # The table is copied, to keep the long columns last. The copy would forget the ids of results that were removed.
    last_id = connection.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'results'"))
    with op.batch_alter_table("results", recreate="always", table_kwargs={"sqlite_autoincrement": True}) as table:
        table.add_column(column, insert_before="details")
    if last_id is not None:
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'results'")
        connection.execute(sa.text("INSERT INTO sqlite_sequence VALUES ('results', :id)"), {"id": last_id})
