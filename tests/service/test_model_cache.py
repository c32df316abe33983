"""The cache of value functions counts all that they hold."""

import asyncio
import gc
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import sparsetd
from sparsetd_service import model_cache

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
LOG = {
    "observations": RNG.normal(size=(600, 200)),
    "next_observations": RNG.normal(size=(600, 200)),
    "rewards": RNG.normal(size=600),
}
RBF = {"gamma": 0.5, "lambda_": 1.0, "basis": {"kind": "rbf", "centers": 500}}


@pytest.fixture(scope="module")
def load(server, tmp_path_factory):
    path = tmp_path_factory.mktemp("rbf") / "model.npz"
    model = server.fit(server.upload(LOG), **RBF)
    path.write_bytes(server.get(f"/models/{model['id']}/download").content)
    return lambda *_: sparsetd.load(path).function


def test_the_cache_stops_growing_at_its_capacity(load, monkeypatch):
    monkeypatch.setattr(model_cache, "_CAPACITY_BYTES", 16_000_000)
    models = SimpleNamespace(function=load, revisions=lambda ids: {})

    async def fill():
        cache = model_cache.FunctionCache(models)
        for number in range(8):
            await cache.get(str(number))
        assert "7" in cache
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    load().prepare()
    tracemalloc.start()
    try:
        allocated = asyncio.run(fill())
    finally:
        tracemalloc.stop()
    # Each function holds about 4.5 MB, nearly all of it in its basis.
    assert 10_000_000 < allocated < 17_000_000
