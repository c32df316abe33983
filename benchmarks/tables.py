"""Logs through each interface, from the file to LSTD's weights, beside a pandas script."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

import sparsetd
from benchmarks.measure import duration, header, peak_memory, race, race_header, row, timed
from benchmarks.peers import log_script
from tests.support.server import COMMAND, Server

WRITERS = {"parquet": pq.write_table, "csv": arrow_csv.write_csv}
TARGETS = {"library": 1.5, "client": 1, "command line": 1}


def make_log(n, k, shuffled=False):
    rng, rows = np.random.default_rng(0), np.arange(n)
    columns = {f"x{j}": rng.normal(size=n).round(5) for j in range(k)}
    roles = {"episode": rows // 20, "time": rows % 20, "terminated": rows % 40 == 19}
    table = pa.table(roles | {"reward": (columns["x0"] + rng.normal(size=n)).round(4)} | columns)
    return table.take(rng.permutation(n)) if shuffled else table


def run(n=1_000_000):
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch, "store")) as server:
        client = sparsetd.Client(server.url)
        uploads = []
        race_header()
        log = make_log(n, 50, shuffled=True)
        for kind, write in WRITERS.items():
            path = Path(scratch, f"log.{kind}")
            write(log, path)
            size = f"{n:,} × 50 {kind}, shuffled"
            _fits(server, client, path, n, size, repeats=3)
            uploads.append((size, *_upload(server, client, path)))
        small = Path(scratch, "small.csv")
        arrow_csv.write_csv(make_log(5000, 10), small)
        _fits(server, client, small, 5000, "5,000 × 10 csv", repeats=9)
        wide = Path(scratch, "wide.parquet")
        pq.write_table(make_log(n, 200), wide)
        uploads.append((f"{n:,} × 200 parquet", *_upload(server, client, wide)))
        print()
        header("Upload", "Time", "Server's peak memory, mapped files aside")
        for size, seconds, peak in uploads:
            row(size, duration(seconds), f"{peak / 1e6:.0f} MB")


def _upload(server, client, path):
    """The seconds that one upload takes, and the server's peak bytes."""
    for dataset in client.datasets():
        client.delete(dataset)
    with peak_memory(server.process.pid) as peak:
        seconds, _ = timed(lambda: client.upload(path), 1)
    return seconds, peak[0]


def _fits(server, client, path, n, size, repeats):
    """From the file to LSTD's weights."""
    options = {"gamma": 0.9, "method": "lstd"}
    theirs, expected = timed(lambda: log_script.fit(path), repeats)
    for interface, fit in (
        ("library", lambda: sparsetd.fit(sparsetd.read_table(path), **options)),
        ("client", lambda: client.fit(client.upload(path), **options)),
    ):
        ours, weights = timed(lambda fit=fit: fit().weights, repeats)
        # The two impute open steps differently. That is small beside a weight's standard error.
        np.testing.assert_allclose(weights, expected, atol=5 / n**0.5)
        race(f"Fit {size}, {interface}", "pandas script", theirs, ours, TARGETS[interface])
    commands = (
        [sys.executable, log_script.__file__, path],
        [COMMAND, "fit", path, "--url", server.url, "--gamma", "0.9", "--method", "lstd"],
    )
    times = [timed(lambda c=c: subprocess.check_output(c), repeats)[0] for c in commands]
    peer = "pandas script, as a command"
    race(f"Fit {size}, command line", peer, *times, TARGETS["command line"])
