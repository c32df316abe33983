"""How many (problem, λ) pairs are certified where A + Aᵀ is indefinite."""

import itertools
import time

import numpy as np

import sparsetd
from benchmarks.measure import duration, header, row
from tests.support.problems import linear_system
from tests.support.reference import kkt_residual, lambda_grid

SEEDS, GRID, DEPTH = range(10), 20, 0.15


def solve(n, k, length, gamma, alpha, seed):
    """The share of the grid that is solved, and the seconds that the path or a failed fit took."""
    p = linear_system(n, k, gamma=gamma, episode_length=length, seed=seed)
    lambdas, start = lambda_grid(p, alpha, DEPTH, GRID), time.perf_counter()
    path = sparsetd.td_path(p.phi, p.phi_next, p.rewards, gamma=gamma, alpha=alpha, lambdas=lambdas)
    seconds = time.perf_counter() - start
    for lam, weights in zip(path.lambdas, path.weights, strict=True):
        assert kkt_residual(p, weights, lam, alpha) <= 1e-9
    return len(path.weights) / GRID, seconds


def run():
    header("n × k", "Episode length", "Certified", "Slowest path")
    results = {}
    for (n, k), length in itertools.product([(200, 1000), (400, 200), (1000, 200)], [1, 5, 20]):
        cases = itertools.product([0.9, 0.99], [0.5, 1], SEEDS)
        shares, seconds = zip(*(solve(n, k, length, *case) for case in cases), strict=True)
        results[n, length] = np.mean(shares)
        row(f"{n:,} × {k:,}", length, f"{np.mean(shares):.1%}", duration(max(seconds)))
    row("All (target 96%)", "", f"{np.mean(list(results.values())):.2%}", "")
    del results[200, 1]
    row("All but the first row (target 99%)", "", f"{np.mean(list(results.values())):.2%}", "")
