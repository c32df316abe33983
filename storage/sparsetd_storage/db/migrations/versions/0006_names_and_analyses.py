"""Models get names and revisions, and their calibrations become rows of a table of analyses."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def _escape_stored_text() -> None:
    """On PostgreSQL, U+FDD0 now starts an escape, so text that holds one must have it escaped."""
    connection = op.get_bind()
    if connection.dialect.name != "postgresql":
        return
    if connection.scalar(sa.text("SHOW server_encoding")) != "UTF8":
        return
    for table, column in ("datasets", "name"), ("models", "error"), ("selected_features", "name"):
        op.execute(
            f"UPDATE {table} SET {column} = replace({column}, chr(64976), chr(64976) || '1') "
            f"WHERE strpos({column}, chr(64976)) > 0"
        )


def upgrade() -> None:
    _escape_stored_text()
    op.add_column("models", sa.Column("name", sa.Text(), nullable=True))
    op.add_column("models", sa.Column("dataset_name", sa.Text(), nullable=True))
    op.add_column("models", sa.Column("revision", sa.Integer(), nullable=False, server_default="0"))
    op.create_index(op.f("ix_models_name"), "models", ["name"])
    op.execute(
        "UPDATE models SET dataset_name = "
        "(SELECT datasets.name FROM datasets WHERE datasets.id = models.dataset_id)"
    )

    op.create_table(
        "analyses",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("model_id", sa.String(length=40), nullable=False),
        sa.Column("dataset_id", sa.String(length=40), nullable=False),
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("parameters", sa.JSON(), nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("result", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("lease", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name=op.f("fk_analyses_model_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_analyses")),
    )
    op.create_index(op.f("ix_analyses_model_id"), "analyses", ["model_id"])
    op.create_index(op.f("ix_analyses_status"), "analyses", ["status"])
    op.execute(
        "INSERT INTO analyses "
        "(id, model_id, dataset_id, kind, parameters, key, status, progress, created_at, result) "
        "SELECT 'a' || substr(id, 2), id, dataset_id, 'calibration', '{}', '{}', 'succeeded', 1, "
        "created_at, calibration FROM models WHERE calibration IS NOT NULL"
    )
    op.drop_column("models", "calibration")
