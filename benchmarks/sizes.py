"""One fit from small to large, through each interface, on shapes that were not tuned on."""

import functools
import tempfile

import numpy as np

import sparsetd
from benchmarks.measure import duration, header, row, timed
from benchmarks.wire import Wire
from tests.support.problems import complete_episodes
from tests.support.reference import closed_form, lambda_grid
from tests.support.server import Server, npz_bytes


def run():
    header("n × k", "Method", "NumPy's LSTD", "Library", "Upload and fit", "Another fit")
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for n, k in (200, 10), (5000, 50), (300_000, 80), (20_000, 700), (300, 5000):
            compare(server, complete_episodes(n, k, seed=7))


def compare(server, p):
    wire, body, (n, k) = Wire(server.url), npz_bytes(p.arrays()), p.phi.shape
    script = duration(timed(functools.partial(closed_form, p), 3)[0]) if k < n else "singular"
    lam = float(lambda_grid(p, 0.5, 0.1)[-1])
    for options in {"method": "lstd"}, {"lambda": lam}, {}:
        method, options["gamma"] = (
            options.get("method", "given λ" if options else "chosen λ"),
            p.gamma,
        )
        library, model = timed(functools.partial(sparsetd.fit, **p.arrays(), **options), 3)
        first = timed(lambda options=options: wire.fit(wire.upload(body), **options), 3)[0]
        again, served = timed(functools.partial(wire.fit, wire.upload(body), **options), 5)
        np.testing.assert_allclose(server.weights({"id": served}), model.weights, atol=1e-8)
        row(f"{n:,} × {k:,}", method, script, *map(duration, (library, first, again)))
