"""The default fit on raw logs: CDNOW against its specialists, and ten million rows."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sparsetd
from benchmarks.measure import duration, header, peak_memory, race, race_header, row, timed
from benchmarks.peers.outside import run_peer
from benchmarks.values import purchases
from tests.support.server import Server

_REPEATS = 5
_MAX_RMSE_SHARE = 0.8
"""Of the RMSE of the best constant. Every racer must do better."""

_N_COLUMNS = 20
_N_STEPS = 40
_EPISODES_PER_GROUP = 10_000
_PERSISTENCE = 0.8
_HAZARD = 0.03
_GAMMA = 0.95
_MAX_FIT_OVER_UPLOAD = 5
_MAX_BYTES = 2e9


def purchase_race(folder):
    """Each racer is timed in a warm process, from the file to every customer's value."""
    path = Path(folder, "purchases.csv")
    purchases.purchases()[0].to_csv(path, index=False)
    horizon = purchases.HORIZON
    peers = run_peer(
        "purchase_race",
        path=str(path),
        last_day=purchases.LAST_DAY,
        horizon=horizon,
        repeats=_REPEATS,
    )
    scores = {name: purchases.score_values(peers[name]) for name in ("lifetimes", "lightgbm")}

    def in_library():
        return sparsetd.fit(path, **purchases.READING, horizon=horizon).predict()

    def by_client():
        return client.fit(client.upload(path, **purchases.READING), horizon=horizon).predict()

    race_header()
    with Server(Path(folder, "store")) as server, sparsetd.Client(server.url) as client:
        for interface, job in ("library", in_library), ("client", by_client):
            seconds, predictions = timed(job, _REPEATS)
            scores[f"sparsetd, {interface}"] = purchases.score_predictions(predictions.to_pandas())
            work = f"CDNOW, from the file to every customer's value, {interface}"
            race(work, "`lifetimes`", peers["lifetimes_seconds"].item(), seconds, 1)
            race(work, "LightGBM", peers["lightgbm_seconds"].item(), seconds, 2)
    print()
    header("CDNOW", "RMSE over that of a constant")
    for name, (share, _) in scores.items():
        assert share < _MAX_RMSE_SHARE
        row(name, f"{share:.3f}")


def _episodes(rng, first):
    """Columns that drift, a reward that bends and multiplies them, and a hidden level of each."""
    shape = (_EPISODES_PER_GROUP, _N_STEPS)
    x = rng.standard_normal((_N_COLUMNS, *shape))
    for step in range(1, _N_STEPS):
        x[..., step] = _PERSISTENCE * x[..., step - 1] + np.sqrt(1 - _PERSISTENCE**2) * x[..., step]
    levels = rng.standard_normal((_EPISODES_PER_GROUP, 1))
    rewards = x[0] + np.abs(x[1]) + 0.5 * x[2] * x[3] + levels + rng.standard_normal(shape)
    lengths = rng.geometric(_HAZARD, (_EPISODES_PER_GROUP, 1))
    episode, step = np.indices(shape)
    columns = {
        "episode": first + episode,
        "step": step,
        **{f"x{j}": column for j, column in enumerate(x)},
        "reward": rewards,
        "terminated": step == lengths - 1,
    }
    is_logged = step < lengths
    return pa.table({name: column[is_logged] for name, column in columns.items()})


def write_long_log(path, n_rows):
    rng = np.random.default_rng(0)
    table = _episodes(rng, 0)
    n_groups = 1
    with pq.ParquetWriter(path, table.schema) as writer:
        while len(table) < n_rows:
            writer.write_table(table)
            n_rows -= len(table)
            table = _episodes(rng, n_groups * _EPISODES_PER_GROUP)
            n_groups += 1
        writer.write_table(table[:n_rows])


def long_log(folder, n_rows):
    path = Path(folder, "log.parquet")
    write_long_log(path, n_rows)
    with Server(Path(folder, "store")) as server, sparsetd.Client(server.url) as client:
        upload, dataset = timed(lambda: client.upload(path), 1)
        with peak_memory(server.process.pid) as peak:
            fit, model = timed(lambda: client.fit(dataset, gamma=_GAMMA), 1)
        value = model.policy_value.estimate
    # Only |x1| pays on average, and each step is reached with the chance 1 − hazard.
    truth = np.sqrt(2 / np.pi) / (1 - _GAMMA * (1 - _HAZARD))
    np.testing.assert_allclose(value, truth, rtol=0.03)

    header("Over HTTP", "Upload", "Default fit", "Fit over upload", "Peak memory", "Target")
    is_met = fit <= _MAX_FIT_OVER_UPLOAD * upload and peak[0] < _MAX_BYTES
    row(
        f"A log of {n_rows:,} × {_N_COLUMNS}, Parquet",
        duration(upload),
        duration(fit),
        f"{fit / upload:.2g}×",
        f"{peak[0] / 1e9:.2f} GB",
        f"{_MAX_FIT_OVER_UPLOAD}× and {_MAX_BYTES / 1e9:g} GB" + ("" if is_met else ", missed"),
    )


def run(n_rows=10_000_000):
    if purchases.FILE.exists():
        with tempfile.TemporaryDirectory() as folder:
            purchase_race(folder)
    else:
        print(f"Skipped: {purchases.FILE.name} is not in the outside data.")
    print()
    with tempfile.TemporaryDirectory() as folder:
        long_log(folder, n_rows)
