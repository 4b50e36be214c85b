"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "blobs",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("compressed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_blobs")),
    )
    op.create_table(
        "cause_notes",
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("link", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("cause", name=op.f("pk_cause_notes")),
    )
    op.create_table(
        "environments",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("requirements", sa.JSON(), nullable=False),
        sa.Column("interpreter", sa.Text(), nullable=True),
        sa.Column("torch", sa.Text(), nullable=True),
        sa.Column("transformers", sa.Text(), nullable=True),
        sa.Column("removed", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_environments")),
        sa.UniqueConstraint("digest", name=op.f("uq_environments_digest")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "graphs",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("node_count", INTEGER, nullable=False),
        sa.Column("compressed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_graphs")),
        sa.UniqueConstraint("digest", name=op.f("uq_graphs_digest")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "setups",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("python", sa.Text(), nullable=False),
        sa.Column("platform", sa.Text(), nullable=False),
        sa.Column("torch", sa.Text(), nullable=True),
        sa.Column("transformers", sa.Text(), nullable=True),
        sa.Column("device", sa.String(length=32), nullable=False),
        sa.Column("gpu", sa.Text(), nullable=True),
        sa.Column("driver", sa.Text(), nullable=True),
        sa.Column("compiler", sa.Text(), nullable=True),
        sa.Column("sandboxed", sa.Boolean(), nullable=False),
        sa.Column("probe", sa.Text(), nullable=False),
        sa.Column("packages", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_setups")),
        sa.UniqueConstraint("digest", name=op.f("uq_setups_digest")),
    )
    op.create_table(
        "shipped_sweeps",
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_shipped_sweeps")),
    )
    op.create_table(
        "tokens",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.String(length=32), nullable=False),
        sa.Column("secret_hash", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("secret_hash", name=op.f("uq_tokens_secret_hash")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("device", sa.String(length=32), nullable=False),
        sa.Column("gpus", sa.JSON(), nullable=False),
        sa.Column("slots", INTEGER, nullable=False),
        sa.Column("busy", INTEGER, nullable=False),
        sa.Column("free_disk_bytes", INTEGER, nullable=False),
        sa.Column("sandboxed", sa.Boolean(), nullable=False),
        sa.Column("isolation", sa.Text(), nullable=False),
        sa.Column("runs_any_code", sa.Boolean(), nullable=False),
        sa.Column("lacks", sa.JSON(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("heartbeat_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_workers")),
    )
    op.create_table(
        "browser_sessions",
        sa.Column("secret_hash", sa.Text(), nullable=False),
        sa.Column("token_id", INTEGER, nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["token_id"], ["tokens.id"], name=op.f("fk_browser_sessions_token_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("secret_hash", name=op.f("pk_browser_sessions")),
    )
    op.create_table(
        "installations",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("environment_id", INTEGER, nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("extras", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(length=32), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("size_bytes", INTEGER, nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["environment_id"], ["environments.id"], name=op.f("fk_installations_environment_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_installations")),
        sa.UniqueConstraint(
            "host", "folder", "environment_id", name=op.f("uq_installations_host_folder_environment_id")
        ),
    )
    op.create_index(op.f("ix_installations_environment_id"), "installations", ["environment_id"], unique=False)
    op.create_table(
        "jobs",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("submitter_id", INTEGER, nullable=True),
        sa.Column("by_admin", sa.Boolean(), nullable=False),
        sa.Column("backends", sa.JSON(), nullable=False),
        sa.Column("scenarios", sa.JSON(), nullable=False),
        sa.Column("timeout_seconds", sa.Double(), nullable=False),
        sa.Column("fresh", sa.Boolean(), nullable=False),
        sa.Column("diagnose", sa.Boolean(), nullable=False),
        sa.Column("cold", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("cancelled_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["submitter_id"], ["tokens.id"], name=op.f("fk_jobs_submitter_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_jobs")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_jobs_request_digest"), "jobs", ["request_digest"], unique=False)
    op.create_index(op.f("ix_jobs_submitter_id"), "jobs", ["submitter_id"], unique=False)
    op.create_table(
        "models",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("current_digest", sa.Text(), nullable=False),
        sa.Column("owner_id", INTEGER, nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["owner_id"], ["tokens.id"], name=op.f("fk_models_owner_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_models")),
        sa.UniqueConstraint("name", name=op.f("uq_models_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "pins",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("environment_id", INTEGER, nullable=False),
        sa.Column("variant", sa.Text(), nullable=False),
        sa.Column("python", sa.Text(), nullable=False),
        sa.Column("packages", sa.JSON(), nullable=False),
        sa.Column("sizes", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["environment_id"], ["environments.id"], name=op.f("fk_pins_environment_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_pins")),
        sa.UniqueConstraint("environment_id", "variant", name=op.f("uq_pins_environment_id_variant")),
    )
    op.create_table(
        "suites",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("owner_id", INTEGER, nullable=True),
        sa.ForeignKeyConstraint(["owner_id"], ["tokens.id"], name=op.f("fk_suites_owner_id")),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_suites")),
    )
    op.create_table(
        "sweeps",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("cron", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("job", sa.JSON(), nullable=False),
        sa.Column("sample", INTEGER, nullable=False),
        sa.Column("webhook", sa.Text(), nullable=True),
        sa.Column("webhook_secret", sa.Text(), nullable=False),
        sa.Column("owner_id", INTEGER, nullable=True),
        sa.Column("next_due", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["owner_id"], ["tokens.id"], name=op.f("fk_sweeps_owner_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sweeps")),
        sa.UniqueConstraint("name", name=op.f("uq_sweeps_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tracks",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("environment_id", INTEGER, nullable=False),
        sa.Column("resolved_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("listed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["environment_id"], ["environments.id"], name=op.f("fk_tracks_environment_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tracks")),
        sa.UniqueConstraint("name", name=op.f("uq_tracks_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "job_tallies",
        sa.Column("job_id", INTEGER, nullable=False),
        sa.Column("last_cell_id", INTEGER, nullable=False),
        sa.Column("total", INTEGER, nullable=False),
        sa.Column("reused", INTEGER, nullable=False),
        sa.Column("verdicts", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_job_tallies_job_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", name=op.f("pk_job_tallies")),
    )
    op.create_table(
        "lanes",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("job_id", INTEGER, nullable=False),
        sa.Column("track_id", INTEGER, nullable=False),
        sa.Column("environment_id", INTEGER, nullable=False),
        sa.Column("requirements", sa.JSON(), nullable=False),
        sa.Column("device", sa.String(length=32), nullable=False),
        sa.Column("needs_sandbox", sa.Boolean(), nullable=False),
        sa.Column("priority", INTEGER, nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("screened", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["environment_id"], ["environments.id"], name=op.f("fk_lanes_environment_id")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_lanes_job_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["track_id"], ["tracks.id"], name=op.f("fk_lanes_track_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_lanes")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_lanes_environment_id"), "lanes", ["environment_id"], unique=False)
    op.create_index(op.f("ix_lanes_job_id"), "lanes", ["job_id"], unique=False)
    op.create_index(op.f("ix_lanes_open_device"), "lanes", ["open", "device"], unique=False)
    op.create_index(op.f("ix_lanes_track_id"), "lanes", ["track_id"], unique=False)
    op.create_table(
        "revisions",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("model_id", INTEGER, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("source", sa.JSON(), nullable=False),
        sa.Column("files", sa.JSON(), nullable=False),
        sa.Column("requirements", sa.JSON(), nullable=False),
        sa.Column("repositories", sa.JSON(), nullable=False),
        sa.Column("from_admin", sa.Boolean(), nullable=False),
        sa.Column("sender_id", INTEGER, nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_revisions_model_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["sender_id"], ["tokens.id"], name=op.f("fk_revisions_sender_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_revisions")),
        sa.UniqueConstraint("model_id", "digest", name=op.f("uq_revisions_model_id_digest")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "suite_members",
        sa.Column("suite", sa.Text(), nullable=False),
        sa.Column("model_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name=op.f("fk_suite_members_model_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["suite"], ["suites.name"], name=op.f("fk_suite_members_suite"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("suite", "model_id", name=op.f("pk_suite_members")),
    )
    op.create_index(op.f("ix_suite_members_model_id"), "suite_members", ["model_id"], unique=False)
    op.create_table(
        "sweep_runs",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("sweep_id", INTEGER, nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("state", sa.String(length=32), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("job_id", INTEGER, nullable=True),
        sa.Column("recheck_job_id", INTEGER, nullable=True),
        sa.Column("confirm_job_id", INTEGER, nullable=True),
        sa.Column("diagnosis_job_id", INTEGER, nullable=True),
        sa.Column("steps", INTEGER, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["confirm_job_id"], ["jobs.id"], name=op.f("fk_sweep_runs_confirm_job_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["diagnosis_job_id"], ["jobs.id"], name=op.f("fk_sweep_runs_diagnosis_job_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_sweep_runs_job_id"), ondelete="SET NULL"),
        sa.ForeignKeyConstraint(
            ["recheck_job_id"], ["jobs.id"], name=op.f("fk_sweep_runs_recheck_job_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name=op.f("fk_sweep_runs_sweep_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sweep_runs")),
        sa.UniqueConstraint("sweep_id", "due_at", name=op.f("uq_sweep_runs_sweep_id_due_at")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_sweep_runs_job_id"), "sweep_runs", ["job_id"], unique=False)
    op.create_index(op.f("ix_sweep_runs_state"), "sweep_runs", ["state"], unique=False)
    op.create_table(
        "batches",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("lane_id", INTEGER, nullable=False),
        sa.Column("revision_id", INTEGER, nullable=True),
        sa.Column("state", sa.String(length=32), nullable=False),
        sa.Column("attempt", INTEGER, nullable=False),
        sa.Column("losses", INTEGER, nullable=False),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("lease_until", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["lane_id"], ["lanes.id"], name=op.f("fk_batches_lane_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["revision_id"], ["revisions.id"], name=op.f("fk_batches_revision_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_batches")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_batches_lane_id_state_id"), "batches", ["lane_id", "state", "id"], unique=False)
    op.create_index(op.f("ix_batches_revision_id"), "batches", ["revision_id"], unique=False)
    op.create_index(op.f("ix_batches_state_lease_until"), "batches", ["state", "lease_until"], unique=False)
    op.create_table(
        "bisects",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("job_id", INTEGER, nullable=False),
        sa.Column("revision_id", INTEGER, nullable=False),
        sa.Column("backend", sa.String(length=32), nullable=False),
        sa.Column("scenario", sa.String(length=32), nullable=False),
        sa.Column("device", sa.String(length=32), nullable=False),
        sa.Column("package", sa.Text(), nullable=False),
        sa.Column("plan", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(length=32), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_bisects_job_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["revision_id"], ["revisions.id"], name=op.f("fk_bisects_revision_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_bisects")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_bisects_state"), "bisects", ["state"], unique=False)
    op.create_table(
        "deliveries",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("sweep_id", INTEGER, nullable=False),
        sa.Column("run_id", INTEGER, nullable=True),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("attempts", INTEGER, nullable=False),
        sa.Column("next_attempt_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("delivered_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["sweep_runs.id"], name=op.f("fk_deliveries_run_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name=op.f("fk_deliveries_sweep_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_deliveries_next_attempt_at"), "deliveries", ["next_attempt_at"], unique=False)
    op.create_index(op.f("ix_deliveries_run_id"), "deliveries", ["run_id"], unique=False)
    op.create_index(op.f("ix_deliveries_sweep_id"), "deliveries", ["sweep_id"], unique=False)
    op.create_table(
        "results",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("revision_id", INTEGER, nullable=False),
        sa.Column("environment_id", INTEGER, nullable=False),
        sa.Column("setup_id", INTEGER, nullable=False),
        sa.Column("backend", sa.String(length=32), nullable=False),
        sa.Column("scenario", sa.String(length=32), nullable=False),
        sa.Column("verdict", sa.String(length=32), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.Column("reusable", sa.Boolean(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.Column("log", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["environment_id"], ["environments.id"], name=op.f("fk_results_environment_id")),
        sa.ForeignKeyConstraint(
            ["revision_id"], ["revisions.id"], name=op.f("fk_results_revision_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["setup_id"], ["setups.id"], name=op.f("fk_results_setup_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_results")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_results_environment_id"), "results", ["environment_id"], unique=False)
    op.create_index(
        "ix_results_for_reuse", "results", ["revision_id", "setup_id", "backend", "scenario", "id"], unique=False
    )
    op.create_index("ix_results_of_cell", "results", ["revision_id", "backend", "scenario", "id"], unique=False)
    op.create_index("ix_results_of_revision", "results", ["revision_id", "id"], unique=False)
    op.create_table(
        "bisect_steps",
        sa.Column("bisect_id", INTEGER, nullable=False),
        sa.Column("release", sa.Text(), nullable=False),
        sa.Column("other", sa.Text(), nullable=False),
        sa.Column("environment_id", INTEGER, nullable=True),
        sa.Column("result_id", INTEGER, nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["bisect_id"], ["bisects.id"], name=op.f("fk_bisect_steps_bisect_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["environment_id"], ["environments.id"], name=op.f("fk_bisect_steps_environment_id")),
        sa.ForeignKeyConstraint(
            ["result_id"], ["results.id"], name=op.f("fk_bisect_steps_result_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("bisect_id", "release", "other", name=op.f("pk_bisect_steps")),
    )
    op.create_index(op.f("ix_bisect_steps_result_id"), "bisect_steps", ["result_id"], unique=False)
    op.create_table(
        "cells",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("job_id", INTEGER, nullable=False),
        sa.Column("batch_id", INTEGER, nullable=False),
        sa.Column("backend", sa.String(length=32), nullable=False),
        sa.Column("scenario", sa.String(length=32), nullable=False),
        sa.Column("result_id", INTEGER, nullable=True),
        sa.Column("reused", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("fk_cells_batch_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_cells_job_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=op.f("fk_cells_result_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cells")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_cells_batch_id"), "cells", ["batch_id"], unique=False)
    op.create_index(op.f("ix_cells_job_id_id"), "cells", ["job_id", "id"], unique=False)
    op.create_index(op.f("ix_cells_job_id_result_id"), "cells", ["job_id", "result_id"], unique=False)
    op.create_index(op.f("ix_cells_result_id"), "cells", ["result_id"], unique=False)
    op.create_table(
        "changes",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("run_id", INTEGER, nullable=False),
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("before_track", sa.Text(), nullable=False),
        sa.Column("after_track", sa.Text(), nullable=False),
        sa.Column("before_id", INTEGER, nullable=False),
        sa.Column("after_id", INTEGER, nullable=False),
        sa.Column("rerun_id", INTEGER, nullable=True),
        sa.ForeignKeyConstraint(["after_id"], ["results.id"], name=op.f("fk_changes_after_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["before_id"], ["results.id"], name=op.f("fk_changes_before_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["rerun_id"], ["results.id"], name=op.f("fk_changes_rerun_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_id"], ["sweep_runs.id"], name=op.f("fk_changes_run_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_changes")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_changes_after_id"), "changes", ["after_id"], unique=False)
    op.create_index(op.f("ix_changes_before_id"), "changes", ["before_id"], unique=False)
    op.create_index(op.f("ix_changes_rerun_id"), "changes", ["rerun_id"], unique=False)
    op.create_index(op.f("ix_changes_run_id"), "changes", ["run_id"], unique=False)
    op.create_table(
        "diagnoses",
        sa.Column("result_id", INTEGER, nullable=False),
        sa.Column("job_id", INTEGER, nullable=True),
        sa.Column("passes_with", sa.Text(), nullable=True),
        sa.Column("finished", sa.Boolean(), nullable=False),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_diagnoses_job_id"), ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=op.f("fk_diagnoses_result_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_diagnoses")),
    )
    op.create_index(op.f("ix_diagnoses_job_id"), "diagnoses", ["job_id"], unique=False)
    op.create_table(
        "latest",
        sa.Column("revision_id", INTEGER, nullable=False),
        sa.Column("scenario", sa.String(length=32), nullable=False),
        sa.Column("device", sa.String(length=32), nullable=False),
        sa.Column("track_id", INTEGER, nullable=False),
        sa.Column("backend", sa.String(length=32), nullable=False),
        sa.Column("environment_id", INTEGER, nullable=False),
        sa.Column("result_id", INTEGER, nullable=False),
        sa.Column("setup_id", INTEGER, nullable=False),
        sa.Column("verdict", sa.String(length=32), nullable=False),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["environment_id"], ["environments.id"], name=op.f("fk_latest_environment_id")),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=op.f("fk_latest_result_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["revision_id"], ["revisions.id"], name=op.f("fk_latest_revision_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["setup_id"], ["setups.id"], name=op.f("fk_latest_setup_id")),
        sa.ForeignKeyConstraint(["track_id"], ["tracks.id"], name=op.f("fk_latest_track_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("revision_id", "scenario", "device", "track_id", "backend", name=op.f("pk_latest")),
    )
    op.create_index(
        "ix_latest_by_cause",
        "latest",
        ["cause", "revision_id", "track_id", "environment_id", "backend", "verdict", "scenario", "device", "result_id"],
        unique=False,
    )
    op.create_index(
        "ix_latest_by_column",
        "latest",
        ["track_id", "scenario", "device", "backend", "environment_id", "setup_id", "verdict", "revision_id"],
        unique=False,
    )
    op.create_index(op.f("ix_latest_result_id"), "latest", ["result_id"], unique=False)
    op.create_table(
        "result_graphs",
        sa.Column("result_id", INTEGER, nullable=False),
        sa.Column("position", INTEGER, nullable=False),
        sa.Column("graph_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["graph_id"], ["graphs.id"], name=op.f("fk_result_graphs_graph_id")),
        sa.ForeignKeyConstraint(
            ["result_id"], ["results.id"], name=op.f("fk_result_graphs_result_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("result_id", "position", name=op.f("pk_result_graphs")),
    )
    op.create_index(op.f("ix_result_graphs_graph_id"), "result_graphs", ["graph_id"], unique=False)
    op.create_table(
        "sweep_answers",
        sa.Column("sweep_id", INTEGER, nullable=False),
        sa.Column("model_id", INTEGER, nullable=False),
        sa.Column("track_id", INTEGER, nullable=False),
        sa.Column("backend", sa.String(length=32), nullable=False),
        sa.Column("scenario", sa.String(length=32), nullable=False),
        sa.Column("device", sa.String(length=32), nullable=False),
        sa.Column("environment_id", INTEGER, nullable=False),
        sa.Column("result_id", INTEGER, nullable=False),
        sa.Column("unconfirmed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["environment_id"], ["environments.id"], name=op.f("fk_sweep_answers_environment_id")),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name=op.f("fk_sweep_answers_model_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["result_id"], ["results.id"], name=op.f("fk_sweep_answers_result_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["sweep_id"], ["sweeps.id"], name=op.f("fk_sweep_answers_sweep_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["track_id"], ["tracks.id"], name=op.f("fk_sweep_answers_track_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint(
            "sweep_id", "model_id", "track_id", "backend", "scenario", "device", name=op.f("pk_sweep_answers")
        ),
    )
    op.create_index(op.f("ix_sweep_answers_result_id"), "sweep_answers", ["result_id"], unique=False)
    op.create_table(
        "diagnosis_graphs",
        sa.Column("result_id", INTEGER, nullable=False),
        sa.Column("position", INTEGER, nullable=False),
        sa.Column("graph_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["graph_id"], ["graphs.id"], name=op.f("fk_diagnosis_graphs_graph_id")),
        sa.ForeignKeyConstraint(
            ["result_id"], ["diagnoses.result_id"], name=op.f("fk_diagnosis_graphs_result_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("result_id", "position", name=op.f("pk_diagnosis_graphs")),
    )
    op.create_index(op.f("ix_diagnosis_graphs_graph_id"), "diagnosis_graphs", ["graph_id"], unique=False)
