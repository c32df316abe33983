"""Sparse, very wide and very long data: time, memory, and queries meanwhile."""

import functools
import multiprocessing
import tempfile

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import sparsetd
from benchmarks.measure import duration, header, peak_memory, race, race_header, row, timed
from benchmarks.wire import Wire, load
from tests.support.problems import Problem, linear_system, one_hot_walk
from tests.support.reference import kkt_residual
from tests.support.server import Server, npz_bytes


def scipy_lstd(phi, phi_next, rewards, method):
    matrix = sp.csr_array(phi.T @ (phi - 0.9 * phi_next))
    jacobi = sp.diags_array(1 / np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    return method(matrix, phi.T @ rewards, rtol=1e-9, M=jacobi)[0]


def sparse_race(walk):
    race_header()
    methods = sla.bicgstab, sla.gmres, sla.lgmres, sla.gcrotmk, sla.tfqmr, sla.cgs
    ours, model = timed(lambda: sparsetd.fit(*walk, gamma=0.9, method="lstd"))
    runs = [
        (*timed(functools.partial(scipy_lstd, *walk, each), 5), each.__name__) for each in methods
    ]
    theirs, name = min(
        (seconds, name) for seconds, w, name in runs if np.allclose(w, model.weights, atol=1e-6)
    )
    solve, path = timed(lambda: sparsetd.td_path(*walk, gamma=0.9, alpha=1, lambdas=[0]))
    np.testing.assert_allclose(path.weights[0], model.weights, atol=1e-8)
    peer = f"SciPy's {name}, Jacobi"
    race("One-hot 1,000,000 × 50,000, certified LSTD by `td_path`", peer, theirs, solve, 1)
    race("The same by `fit`, with interval, bounds and diagnostics", peer, theirs, ours, 1)
    print()


def served_fits(label, p, settings):
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        wire = Wire(server.url)
        dataset = wire.upload(
            npz_bytes({"phi": p.phi, "phi_next": p.phi_next, "rewards": p.rewards})
        )
        for method, lam in settings:
            options = {"gamma": p.gamma, "method": method, "lambda": lam, "standardize": False}
            with peak_memory(server.process.pid) as peak:
                seconds, model = timed(functools.partial(wire.fit, dataset, **options), 1)
            weights = server.weights({"id": model})
            assert kkt_residual(p, weights, lam, 1 if method == "lasso_td" else 0.5) <= 1e-9
            work = f"{label}, {method}, {np.count_nonzero(weights):,} selected"
            row(work, duration(seconds), f"{peak[0] / 1e6:.0f} MB")


def long_dataset():
    p = linear_system(250_000, 100)
    body = npz_bytes({"phi": p.phi, "phi_next": p.phi_next, "rewards": p.rewards})
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        wire, weights = Wire(server.url), []

        def upload_and_fit(n_batches, dataset=None):
            for _ in range(n_batches):
                dataset = wire.upload(body, to=dataset)
            seconds, model = timed(lambda: wire.fit(dataset, gamma=0.9, method="lstd"), 1)
            weights.append(server.weights({"id": model}))
            return dataset, seconds

        dataset = None
        for label, n_batches, append in (
            ("0.8 GB", 2, False),
            ("8 GB", 20, False),
            ("0.4 GB more", 1, True),
        ):
            with peak_memory(server.process.pid) as peak:
                job = functools.partial(upload_and_fit, n_batches, dataset if append else None)
                total, (dataset, fit) = timed(job, 1)
            times = f"{duration(total - fit - 0.3)} + {duration(fit)}"
            row(
                f"Upload + LSTD, {label}, in batches of 250,000 × 100",
                times,
                f"{peak[0] / 1e6:.0f} MB",
            )
        np.testing.assert_allclose(weights[1:], [weights[0]] * 2, atol=1e-10)


def keep_busy(url, work, started):
    wire, p = Wire(url), linear_system(*((250_000, 100) if work == "uploads" else (4000, 4000)))
    body = npz_bytes(p.arrays())
    dataset = wire.upload(body)
    started.set()
    for _ in range(8):
        if work == "uploads":
            wire.upload(body)
        else:
            wire.fit(dataset, gamma=0.9, **{"lambda": 50})


def latency():
    header(
        "One value query at a time",
        "Median",
        "99th percentile",
        "Over the idle median (target 10×)",
    )
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        model = server.fit(server.upload(linear_system(200, 100).arrays()), gamma=0.9, lambda_=1)
        path = f"/models/{model['id']}/value?phi=" + ",".join(["0.25"] * 100)
        samples, spawn = (
            {"Idle": load(server.url, path, 1, 2)},
            multiprocessing.get_context("spawn"),
        )
        for work in ("fits", "uploads"):
            started = spawn.Event()
            other = spawn.Process(target=keep_busy, args=(server.url, work, started))
            other.start()
            started.wait(120)
            samples[f"During large {work}"] = load(
                server.url, path, 1, 60, lambda p=other: not p.is_alive()
            )
            other.join()
            assert other.exitcode == 0
    for name, latencies in samples.items():
        median, tail = np.percentile(latencies, [50, 99])
        row(name, duration(median), duration(tail), f"{tail / np.median(samples['Idle']):.1f}×")


def run():
    walk = one_hot_walk(1_000_000, 50_000)
    sparse_race(walk)
    header("Over HTTP", "Time", "Peak memory of server and workers")
    p = Problem(*walk, np.zeros(1_000_000, bool), None, 0.9)
    served_fits(
        "One-hot 1,000,000 × 50,000", p, [("lstd", 0), ("lasso_td", 0.2), ("elastic_net_td", 0.2)]
    )
    p = linear_system(1000, 100_000)
    served_fits(
        "Dense 1,000 × 100,000", p, [("lstd", 0), ("lasso_td", 100), ("elastic_net_td", 200)]
    )
    long_dataset()
    print()
    latency()
