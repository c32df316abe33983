"""The tables as they are today. A change here needs a migration in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

from sparsetd_storage.db.text import ANY_TEXT

UNFINISHED = ("queued", "running")
"""The values of `models.status` and `analyses.status` that can still change."""

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _parent_key(name: str, parent_column: str) -> Column[str]:
    """The first part of a primary key: the id of a parent, whose deletion takes the row along."""
    return Column(name, String(40), ForeignKey(parent_column, ondelete="CASCADE"), primary_key=True)


datasets = Table(
    "datasets",
    metadata,
    Column("sequence", Integer, primary_key=True),
    Column("id", String(40), nullable=False, unique=True),
    Column("name", ANY_TEXT),
    Column("created_at", Double, nullable=False),
    Column("n_features", Integer, nullable=False),
    Column("n_batches", Integer, nullable=False),
    Column("n_transitions", BigInteger, nullable=False),
    Column("n_episodes", BigInteger, nullable=False),
    Column("n_terminated", BigInteger, nullable=False),
    Column("digest", String(32), nullable=False),
    Column("feature_names", JSON(none_as_null=True)),
    Column("layout", JSON(none_as_null=True)),
    Column("findings", JSON(none_as_null=True)),
    sqlite_autoincrement=True,
)

batches = Table(
    "batches",
    metadata,
    _parent_key("dataset_id", "datasets.id"),
    Column("position", Integer, primary_key=True),
    Column("file", String(64), nullable=False),
    Column("digest", String(32), nullable=False),
    Column("n_transitions", BigInteger, nullable=False),
    Column("n_terminated", BigInteger, nullable=False),
)

request_keys = Table(
    "request_keys",
    metadata,
    Column("key", String(255), primary_key=True),
    Column("fingerprint", String(32), nullable=False),
    # No foreign key: a late retry must not bring back what has been deleted since.
    Column("resource_id", String(40), nullable=False),
    Column("created_at", Double, nullable=False, index=True),
)

models = Table(
    "models",
    metadata,
    Column("sequence", Integer, primary_key=True),
    Column("id", String(40), nullable=False, unique=True),
    # No foreign key: a model outlives its dataset.
    Column("dataset_id", String(40), nullable=False, index=True),
    Column("status", String(16), nullable=False, index=True),
    Column("progress", Double, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("interruptions", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("settings", JSON, nullable=False),
    Column("error", ANY_TEXT),
    Column("n_selected", Integer),
    Column("kkt_residual", Double),
    Column("policy_value", JSON(none_as_null=True)),
    Column("diagnostics", JSON, nullable=False),
    # Until when a running fit is known to have a live server, by the database's clock.
    Column("lease", Double),
    Column("name", ANY_TEXT, index=True),
    # A copy, since a model outlives its dataset.
    Column("dataset_name", ANY_TEXT),
    # Raised when arrays are added, so that other servers drop their cached value function.
    Column("revision", Integer, nullable=False, server_default="0"),
    sqlite_autoincrement=True,
)

analyses = Table(
    "analyses",
    metadata,
    Column("id", String(40), primary_key=True),
    Column(
        "model_id",
        String(40),
        ForeignKey("models.id", ondelete="CASCADE"),
        nullable=False,
        index=True,
    ),
    # No foreign key: a result outlives its dataset.
    Column("dataset_id", String(40), nullable=False),
    Column("kind", String(32), nullable=False),
    Column("parameters", JSON, nullable=False),
    Column("key", ANY_TEXT),
    Column("status", String(16), nullable=False, index=True),
    Column("progress", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("result", JSON(none_as_null=True)),
    Column("error", ANY_TEXT),
    Column("lease", Double),
)

model_arrays = Table(
    "model_arrays",
    metadata,
    _parent_key("model_id", "models.id"),
    Column("name", String(64), primary_key=True),
    Column("npy", LargeBinary, nullable=False),
)

selected_features = Table(
    "selected_features",
    metadata,
    _parent_key("model_id", "models.id"),
    Column("rank", Integer, primary_key=True),
    Column("index", Integer, nullable=False),
    Column("name", ANY_TEXT, nullable=False),
    Column("weight", Double, nullable=False),
    Column("importance", Double, nullable=False),
    Column("stability", Double),
    # The label as JSON, which keeps 1 and "1" apart.
    Column("action", Text),
)

path_points = Table(
    "path_points",
    metadata,
    _parent_key("model_id", "models.id"),
    Column("position", Integer, primary_key=True),
    Column("lambda", Double, nullable=False),
    Column("alpha", Double, nullable=False),
    Column("relax", Double, nullable=False),
    Column("n_selected", Integer, nullable=False),
    Column("degrees_of_freedom", Double, nullable=False),
    Column("score", Double),
    Column("chosen", Boolean, nullable=False),
    Column("indices", LargeBinary, nullable=False),
    Column("weights", LargeBinary, nullable=False),
)

bounds = Table(
    "bounds",
    metadata,
    _parent_key("model_id", "models.id"),
    Column("kind", String(16), primary_key=True),
    Column("delta", Double, nullable=False),
    Column("estimation_error", Double),
    Column("vacuous", Boolean),
    Column("ingredients", JSON, nullable=False),
)
