"""Appends and fits over HTTP after 1,000 batches, beside the same with few batches."""

import io
import json
import statistics
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import duration, header, row
from benchmarks.wire import Wire
from tests.support.server import Server, npz_bytes

N_BATCHES = 1000
N_ROWS = 200
N_FEW = 4
"""The batches that hold the same rows, for comparison."""
N_TIMED_APPENDS = 24
N_TIMED_FITS = 5
FITS = {"default fit": {}, "LSTD": {"method": "lstd"}}
FIRST_DAY = np.datetime64("2020-01-01")


def arrays(rng):
    """Each batch has 20 whole episodes of its own."""
    for day in range(N_BATCHES):
        phi = rng.normal(size=(N_ROWS + 1, 10))
        yield {
            "phi": phi[:-1],
            "phi_next": phi[1:],
            "rewards": phi[:-1, 0] + rng.normal(size=N_ROWS),
            "terminated": np.arange(N_ROWS) % 10 == 9,
            "episode": (day * N_ROWS + np.arange(N_ROWS)) // 10,
        }


def log(rng, presence=1.0):
    """Customers have a row a day with the chance `presence`. Each who leaves is replaced."""
    n = round(N_ROWS / presence)
    customers = np.arange(n)
    usage = rng.normal(size=n)
    for day in range(N_BATCHES):
        active = np.sort(rng.choice(n, N_ROWS, replace=False))
        usage[active] = 0.8 * usage[active] + 0.6 * rng.normal(size=N_ROWS)
        leaves = rng.random(N_ROWS) < 0.02
        yield {
            "episode": customers[active],
            "time": np.full(N_ROWS, FIRST_DAY + np.timedelta64(day, "D")),
            "usage": usage[active].round(3),
            "tickets": rng.poisson(1, N_ROWS),
            "reward": (5 + usage[active] + rng.normal(size=N_ROWS)).round(2),
            "terminated": leaves,
        }
        customers[active[leaves]] = customers.max() + 1 + np.arange(leaves.sum())


def request(batches, by_period):
    """The query, the body and its type, for an upload of all these batches as one."""
    columns = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    if "phi" in columns:
        return "", npz_bytes(columns), "application/x-npz"
    body = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(columns), body)
    query = f"?period=day&until={columns['time'].max()}" if by_period else ""
    return query, body.getvalue(), "text/csv"


def feed(wire, groups, by_period):
    """Upload each group of batches. Returns the dataset and the seconds of each append."""
    path, seconds = "/datasets", []
    for group in groups:
        query, body, content_type = request(group, by_period)
        start = time.perf_counter()
        answer = wire.send("POST", path + query, body, content_type)
        seconds.append(time.perf_counter() - start)
        dataset = json.loads(answer)["id"]
        path = f"/datasets/{dataset}/batches"
    return dataset, seconds[1:]


def fit_seconds(wire, datasets, options):
    """The median for each dataset. Every fit has a new γ, so that none finds its basis cached."""
    seconds = {dataset: [] for dataset in datasets}
    for repeat in range(N_TIMED_FITS):
        for dataset in datasets:
            start = time.perf_counter()
            model = wire.fit(dataset, gamma=0.9 + repeat / 1000, **options)
            seconds[dataset].append(time.perf_counter() - start)
            assert wire.get(f"/models/{model}")["status"] == "succeeded"
    return map(statistics.median, seconds.values())


def compare(name, work, few, many):
    verdict = "2×" + ("" if many <= 2 * few else ", missed")
    row(name, work, duration(few), duration(many), f"{many / few:.2f}×", verdict)


def run():
    rng = np.random.default_rng(0)
    feeds = {
        "Arrays": (arrays(rng), False),
        "Log": (log(rng), False),
        "Log with a period and until": (log(rng, presence=0.8), True),
    }
    header("Feed", "Work", "Few batches", f"{N_BATCHES:,} batches", "Ratio", "Limit")
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=1) as server:
        wire = Wire(server.url)
        for name, (batches, by_period) in feeds.items():
            batches = list(batches)
            daily = [batches[:2], *([batch] for batch in batches[2:])]
            many, seconds = feed(wire, daily, by_period)
            _, early_seconds = feed(wire, daily[:8], by_period)
            late = statistics.mean(seconds[-N_TIMED_APPENDS:])  # With the appends that merge.
            compare(name, f"append of {N_ROWS} rows", statistics.median(early_seconds), late)
            size = N_BATCHES // N_FEW
            groups = [batches[start : start + size] for start in range(0, N_BATCHES, size)]
            few, _ = feed(wire, groups, by_period)
            for work, options in FITS.items():
                compare(name, work, *fit_seconds(wire, [few, many], options))
