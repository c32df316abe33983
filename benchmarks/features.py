"""What a user does with a log, through each interface, at a usual size and at ten times that.

Each is timed once, on a model of its own, since the server keeps the answers of analyses.
"""

import json
import subprocess
import tempfile
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

import sparsetd
from benchmarks.measure import duration, header, row
from tests.support.server import COMMAND, Server

N_MEMBERS = 3000, 30_000
N_MONTHS = 18
STATE = {"plan": "plus", "visits": 4, "age": 40}
VALUES = "From the file to the default model"
POLICY = "To a learned policy"
FITS = {
    VALUES: {"gamma": 0.9},
    "With a horizon": {"horizon": 12},
    "To a given policy's value": {"gamma": 0.9, "policy": {"action": "call"}},
    POLICY: {"gamma": 0.9, "policy": "optimal"},
}


def members(n, seed=0):
    """A gym's months. Members differ in a hidden habit, and a call helps those who stay away."""
    rng = np.random.default_rng(seed)
    who = np.arange(n)
    habit = rng.gamma(3, 1.5, n)
    plan = rng.integers(3, size=n)
    age = rng.integers(18, 70, n)
    joined = rng.integers(N_MONTHS - 3, size=n)
    months = []
    for step in range(N_MONTHS):
        visits = rng.poisson(habit[who])
        is_called = rng.random(len(who)) < np.where(visits < 3, 0.5, 0.2)
        leaves = rng.random(len(who)) < 0.02 + (0.25 - 0.15 * is_called) * 0.6**visits
        month = {
            "episode": who,
            "time": joined[who] + step,
            "plan": np.array(["basic", "plus", "pro"])[plan[who]],
            "visits": visits,
            "age": age[who],
            "action": np.where(is_called, "call", "none"),
            "reward": 20 + 10 * plan[who] + visits - 4 * is_called,
            "terminated": leaves,
        }
        months.append(pa.table(month))
        who = who[~leaves & (month["time"] < N_MONTHS - 1)]
    return pa.concat_tables(months)


def _in_python(fit, scratch):
    """The jobs by name, in the order in which they must run. `fit` takes the options of a fit."""
    models = {}

    def keep(work):
        models[work] = fit(**FITS[work])
        return models[work].policy_value.estimate

    jobs = {work: partial(keep, work) for work in FITS}
    questions = {
        "Predictions to CSV": lambda model: model.predict(to=scratch / "scores.csv"),
        "Effects": lambda model: model.effects,
        "One explanation": lambda model: model.explain(observations=STATE),
        "Segments": lambda model: model.segments("plan"),
        "Backtest": lambda model: model.backtest(),
        "Calibration": lambda model: model.calibration(),
    }
    for work, ask in questions.items():
        jobs[work] = lambda ask=ask: ask(models[VALUES])
    jobs["A policy's rule"] = lambda: models[POLICY].rule
    return jobs


def _as_commands(log, url, scratch):
    names = {VALUES: "values", POLICY: "policy"}

    def command(*arguments):
        return subprocess.check_output([COMMAND, *arguments, "--url", url], stderr=subprocess.PIPE)

    def fit(work):
        options = FITS[work] | {"name": names.get(work, "other")}
        flags = [f"--{name}={_flag(value)}" for name, value in options.items()]
        answer = json.loads(command("fit", log, "--json", *flags))
        return answer["model"]["policy_value"]["estimate"]

    return {work: partial(fit, work) for work in FITS} | {
        "Predictions to CSV": partial(command, "predict", "values", "-o", scratch / "scores.csv"),
        "Effects": partial(command, "effects", "values"),
        "One explanation": partial(command, "explain", "values", json.dumps(STATE)),
        "Segments": partial(command, "segments", "values", "--by", "plan"),
        "Backtest": partial(command, "backtest", "values"),
        "A policy's rule": partial(command, "rule", "policy"),
    }


def _flag(value):
    return json.dumps(value) if isinstance(value, dict) else value


def _time_interfaces(log, server, scratch, times):
    client = sparsetd.Client(server.url)
    interfaces = (
        _in_python(partial(sparsetd.fit, log), scratch),
        _in_python(lambda **options: client.fit(client.upload(log), **options), scratch),
        _as_commands(log, server.url, scratch),
    )
    for work in interfaces[0]:
        answers = []
        for jobs in interfaces:
            start = time.perf_counter()
            answers.append(jobs[work]() if work in jobs else None)
            times[work].append(duration(time.perf_counter() - start) if work in jobs else "")
        if work in FITS:
            np.testing.assert_allclose(answers, answers[0], rtol=1e-6)


def run():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "store")) as server:
        log = Path(folder, "members.csv")
        arrow_csv.write_csv(members(200), log)
        _time_interfaces(log, server, Path(folder), defaultdict(list))  # This pays for the imports.
        times = defaultdict(list)
        columns = []
        for n in N_MEMBERS:
            table = members(n)
            arrow_csv.write_csv(table, log)
            _time_interfaces(log, server, Path(folder), times)
            columns += [f"{len(table):,} rows: library", "client", "command"]
    header("Work", *columns)
    for work, cells in times.items():
        row(work, *cells)
