import os

import pytest
from hypothesis import settings

from tests.support import icu
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("store")) as running:
        yield running


@pytest.fixture(scope="session")
def icu_sepsis():
    if not icu.FILE.exists() and "REQUIRE_OUTSIDE_DATA" not in os.environ:
        pytest.skip("the ICU-Sepsis data is absent; see docs/contributing.md")
    return icu.icu_sepsis
