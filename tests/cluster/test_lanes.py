"""The express lanes of two servers that share a queue."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support.fits import LONG, start_long_fit
from tests.support.problems import complete_episodes
from tests.support.reference import closed_form
from tests.support.server import Server, expect


def test_small_fits_pass_the_long_ones_of_every_server(new_urls, tmp_path):
    problem = complete_episodes(1000, 20)
    shared = new_urls() | {"array_url": tmp_path / "arrays", "workers": 1}
    with Server(tmp_path / "one", **shared) as one, Server(tmp_path / "two", **shared) as two:
        dataset, first = start_long_fit(one)
        _, second = start_long_fit(one)
        for server in one, two:
            min(server.workers(), key=lambda each: each.create_time()).suspend()
        queued = expect(202, two.ask_fit(dataset, wait=0, **LONG))
        small = one.upload(problem.arrays())
        with ThreadPoolExecutor() as pool:
            fits = pool.map(lambda at: at.fit(small, gamma=0.9, method="lstd"), [one, two] * 4)
        for model in fits:
            np.testing.assert_allclose(two.weights(model), closed_form(problem), atol=1e-8)
        statuses = [one.query(each, "")["status"] for each in (first, second, queued)]
        assert statuses == ["running", "running", "queued"]
