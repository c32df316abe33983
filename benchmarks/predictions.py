"""Scoring 1,000,000 episodes through each interface, beside uploading them."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

import sparsetd
from benchmarks.measure import duration, header, peak_memory, row, timed
from tests.support.server import COMMAND, Server

N_EPISODES = 1_000_000


def customers(n, seed):
    """Up to eight months of each. They pay at a hidden rate, so that the model needs history."""
    rng = np.random.default_rng(seed)
    lengths = np.minimum(rng.geometric(0.1, n), rng.integers(1, 9, n))
    who = np.repeat(np.arange(n), lengths)
    month = np.arange(len(who)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    plan = rng.integers(3, size=n)[who]
    pays = rng.random(len(who)) < rng.beta(2, 3, n)[who]
    return pa.table(
        {
            "episode": np.strings.add("c", who.astype(str)),
            "time": month,
            "plan": np.array(["basic", "plus", "pro"])[plan],
            "usage": rng.normal(size=len(who)).round(3),
            "tickets": rng.poisson(2, len(who)),
            "reward": pays * (10 + 5 * plan),
            "terminated": (month == lengths[who] - 1) & (rng.random(n) < 0.3)[who],
        }
    )


def run():
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch, "store")) as server:
        log, scores, saved = (Path(scratch, name) for name in ("log.csv", "out.csv", "model.npz"))
        arrow_csv.write_csv(customers(N_EPISODES, seed=1), log)
        client = sparsetd.Client(server.url)
        model = client.fit(client.upload(customers(20_000, seed=0)), gamma=0.9)
        local = model.download()
        local.save(saved)
        assert local.function.basis.history

        uploads = []
        with peak_memory(server.process.pid) as peak:
            upload_time, _ = timed(lambda: uploads.append(client.upload(log)), 3)
        header("Work", "Time", "Against the upload", "Server's peak memory")
        row("Upload", duration(upload_time), "", f"{peak[0] / 1e6:.0f} MB")
        command = [COMMAND, "predict", saved, log, "-o", scores]
        works = {
            "A stored dataset, by the client": lambda: model.predict(
                dataset=uploads.pop(), to=scores
            ),
            "The file, by the client": lambda: model.predict(log, to=scores),
            "The file, by a saved model": lambda: local.predict(log, to=scores),
            "The same as a command": lambda: subprocess.run(command, check=True),
        }
        for work, score in works.items():
            scores.unlink(missing_ok=True)
            with peak_memory(server.process.pid) as peak:
                seconds, _ = timed(score, 3)
            assert len(arrow_csv.read_csv(scores)) == N_EPISODES
            memory = f"{peak[0] / 1e6:.0f} MB" if "client" in work else ""
            row(work, duration(seconds), f"{seconds / upload_time:.2f}×", memory)
