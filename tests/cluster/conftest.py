import functools
import uuid
from types import SimpleNamespace

import psycopg
import pytest

from sparsetd_storage.store import Store
from tests.support import cluster


@pytest.fixture(scope="session")
def engines():
    with (
        cluster.postgres() as database,
        cluster.s3() as s3,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in s3.address.items():
            patch.setenv(name, value)
        yield SimpleNamespace(database=database, s3=s3)


@pytest.fixture(scope="session")
def new_urls(engines):
    """Makes an empty database and an empty place in the bucket."""

    url = engines.database.address

    def make():
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return {"database_url": f"{url}/{name}", "array_url": f"s3://sparsetd/{name}"}

    return make


@pytest.fixture(params=["s3", "shared folder"])
def open_store(request, new_urls, tmp_path):
    folder = {} if request.param == "s3" else {"array_url": str(tmp_path / "shared")}
    return functools.partial(Store, tmp_path / "own", **new_urls() | folder)
