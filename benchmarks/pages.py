"""Pages of a model with 100,000 features, on a server that holds 10,000 models."""

import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import sparsetd
from benchmarks.measure import duration, header, row, timed
from sparsetd_storage.store import Store
from tests.support.problems import complete_episodes
from tests.support.server import Server


def run():
    with tempfile.TemporaryDirectory() as scratch:
        rng, small = np.random.default_rng(0), complete_episodes(100, 10).arrays()
        states, now = sp.eye_array(100_000, format="csr"), rng.integers(100_000, size=(2, 500_000))
        wide = {"phi": states[now[0]], "phi_next": states[now[1]], "rewards": np.sin(now[0])}
        with Server(scratch) as server:
            dataset, many = server.upload(wide), server.upload(small)
            one, other = (server.fit(dataset, gamma=g, method="lstd")["id"] for g in (0.5, 0.9))
        with closing(Store(Path(scratch))) as store:
            model = sparsetd.fit(**small, gamma=0.9, method="lstd")
            for _ in range(10_000):
                store.queue.add(many["id"], model.settings)
                store.queue.succeed(store.queue.claim(), model)
        header("Page", "First time", "Again", "Size")
        with Server(scratch) as server:
            for name, path in (
                ("Home", "/"),
                ("The dataset with 10,000 models", f"/ui/datasets/{many['id']}"),
                ("The dataset with 100,000 features", f"/ui/datasets/{dataset['id']}"),
                ("Its model", f"/ui/models/{one}"),
                ("Its report, with all analyses", f"/models/{one}/report"),
                ("Two such models compared", f"/ui/compare?model={one}&model={other}"),
                ("Its features as CSV", f"/models/{one}/features.csv"),
            ):
                first, again = (
                    timed(lambda x=path: server.get(x).raise_for_status(), n) for n in (1, 5)
                )
                row(
                    name,
                    duration(first[0]),
                    duration(again[0]),
                    f"{len(again[1].content) / 1000:,.0f} kB",
                )
