"""A PostgreSQL database of release 0.2.0 reads the same after its upgrade."""

from contextlib import closing

from alembic import command
from sqlalchemy import select, text

from sparsetd_storage.db.postgres import Postgres
from sparsetd_storage.db.tables import datasets

NAMES = ["plain", "\ufdd0", "\ufdd00 \ufdd01", None]
INSERT = text(
    "insert into datasets (id, name, created_at, n_features, n_batches, n_transitions, n_episodes, "
    "n_terminated, digest) values (:id, :name, 0, 1, 1, 1, 1, 1, '')"
)


def test_a_stored_name_is_not_taken_for_an_escape(new_urls, monkeypatch):
    upgrade = command.upgrade
    with closing(Postgres(new_urls()["database_url"])) as database:
        with monkeypatch.context() as patch:
            patch.setattr(command, "upgrade", lambda config, _: upgrade(config, "0005"))
            database.migrate(lambda is_new: None)
        with database.write() as connection:
            connection.execute(INSERT, [{"id": str(i), "name": x} for i, x in enumerate(NAMES)])
        database.migrate(lambda is_new: None)
        with database.read() as connection:
            assert list(connection.scalars(select(datasets.c.name).order_by("id"))) == NAMES
