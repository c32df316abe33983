"""The default fit on features at γ = 0, beside scikit-learn's cross-validated elastic net."""

import tempfile
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV

import sparsetd
from benchmarks.measure import duration, header, race, race_header, row, timed
from tests.support.problems import linear_system
from tests.support.server import Server

SIZES = (
    # Rows, columns, target, and the repeats of the peer and of sparsetd.
    (200, 10, 2, 21, 21),
    (5000, 50, 2, 21, 21),
    (20_000, 700, 3, 3, 3),
    (100_000, 80, 10, 3, 5),
    (300, 5000, 25, 1, 5),
)

MAX_ERROR_RATIO = 1.05
"""The most that our error on new rewards may exceed the peer's, as a ratio."""


def elastic_net_cv(p):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return ElasticNetCV(l1_ratio=[0.5, 1], cv=5, alphas=30, eps=0.01).fit(p.phi, p.rewards)


def held_out_error(p, predictions):
    """The root mean square error on new rewards, whose noise has variance 1."""
    return float(((predictions - p.test_values) ** 2).mean() + 1) ** 0.5


def compare(client, n, k, target, peer_repeats, repeats):
    """Race in the library, and return the cells of this size's row in the second table."""
    p = linear_system(n, k, gamma=0)
    arrays = (p.phi, p.phi_next, p.rewards)
    theirs, peer = timed(lambda: elastic_net_cv(p), peer_repeats)
    ours, model = timed(lambda: sparsetd.fit(*arrays, gamma=0), repeats)
    remotely, remote = timed(lambda: client.fit(client.upload(*arrays), gamma=0), min(repeats, 3))

    peer_error = held_out_error(p, peer.predict(p.test_phi))
    error = held_out_error(p, p.test_phi @ model.weights)
    assert error <= MAX_ERROR_RATIO * peer_error
    assert abs(remote.download().weights - model.weights).max() < 1e-8

    size = f"{n:,} × {k:,}"
    race(f"Default fit, {size}", "ElasticNetCV", theirs, ours, target)
    speed_up = f"{theirs / remotely:.3g}×"
    return size, duration(remotely), speed_up, f"{error:.3f}", f"{peer_error:.3f}"


def run(sizes=SIZES):
    race_header()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(Path(scratch, "store")) as server,
        sparsetd.Client(server.url) as client,
    ):
        rows = [compare(client, *size) for size in sizes]
    print()
    header("Size", "Upload and fit by the client", "Speed-up", "Held-out error", "The peer's")
    for cells in rows:
        row(*cells)
